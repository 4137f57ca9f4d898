"""Adaptive against its targets, in the simulator.

"The best other" is, for each metric, the best of the five policies and of Shared with free starts.
"""

import argparse
import csv
import json
import random
import statistics
import tempfile
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from benchmarks import ideals
from benchmarks.common import results, traces
from benchmarks.common.targets import Target, parse, verdicts
from benchmarks.common.traces import Call
from harness.cli import corelane
from harness.resources import STRATEGIES

OTHERS = [name for name in STRATEGIES if name != "Adaptive"]
# Intensity: the most that mean stretch and mean response may be, over the best other's.
BURST_TARGETS = {30: (1, 1.03), 60: (1 / 2, 0.8), 120: (1 / 3, 0.65)}
AZURE_WINDOW = 120


class Figures(NamedTuple):
    stretch: float
    response: float
    p99: float = 0
    makespan: float = 0


def simulate(strategy: str, *flags: object) -> str:
    free_starts = ("--cold-start", "0s") if strategy == "Shared" else ()
    return corelane("simulate", "--strategy", strategy, *free_starts, *flags)


def burst(strategy: str, cores: int, intensity: int, seeds: range) -> Figures:
    flags = ("--cores", cores, "--intensity", intensity, "--memory", "64Mi", "--json", "-")
    text = simulate(strategy, *flags, "--seed", seeds.start, "--repetitions", len(seeds))
    [run] = json.loads(text)["runs"]
    response, stretch = run["overall"]["response_seconds"], run["overall"]["stretch"]
    assert not run["failures"], run["failures"]
    return Figures(stretch["mean"], response["mean"], response["p99"], run["makespan_seconds"])


def clairvoyant(cores: int, intensity: int, seed: int) -> Figures:
    with tempfile.TemporaryDirectory() as folder:
        trace = Path(folder, "trace.csv")
        flags = ("--cores", cores, "--intensity", intensity, "--seed", seed)
        simulate("FIFO", *flags, "--save-trace", trace)
        rows = list(csv.DictReader(trace.read_text().splitlines()))
    calls = [(float(row["arrival"]), float(row["duration"]), float(row["cpu"])) for row in rows]
    return Figures(*ideals.fluid(calls, cores))


def replay(strategy: str, runs: Sequence[list[Call]], *flags: object) -> Figures:
    """Stretch is against the median of calls with the same function and payload size."""
    responses, stretches = [], []
    for calls in runs:
        with tempfile.TemporaryDirectory() as folder:
            trace = Path(folder, "trace.csv")
            traces.write(calls, trace, Path(folder, "idle.csv"))
            text = simulate(strategy, "--trace", trace, "--cores", 2, "--calls", "-", *flags)
        durations = defaultdict(list)
        for call in calls:
            durations[call.function, call.bytes].append(call.duration)
        idle = {kind: statistics.median(times) for kind, times in durations.items()}
        for call, row in zip(calls, csv.DictReader(text.splitlines()), strict=True):
            assert row["start"], f"{strategy} refused a call"
            response = float(row["finish"]) - float(row["arrival"])
            responses.append(response)
            stretches.append(
                response / max(idle[call.function, call.bytes], traces.SHORTEST_IDLE_TIME)
            )
    return Figures(statistics.mean(stretches), statistics.mean(responses))


def against_best(
    work: str, figures: dict[str, Figures], targets: tuple[float, float], **ideal: float
) -> Iterator[Target]:
    """`ideal` gives the mean stretches of schedulers that know more."""
    for index, measure in enumerate(["stretch", "response"]):
        ratio = figures["Adaptive"][index] / min(figures[other][index] for other in OTHERS)
        yield Target(work, f"mean {measure} / best other", ratio, targets[index])
    for name, stretch in ideal.items():
        ratio = stretch / min(figures[other].stretch for other in OTHERS)
        yield Target(work, f"{name}'s mean stretch / best other", ratio)


def compare(
    work: str,
    runs: Sequence[list[Call]],
    targets: tuple[float, float],
    *flags: object,
    **ideal: float,
) -> Iterator[Target]:
    figures = {name: replay(name, runs, *flags) for name in STRATEGIES}
    return against_best(work, figures, targets, **ideal)


def burst_rows(seeds: range) -> Iterator[Target]:
    for intensity, targets in BURST_TARGETS.items():
        work = f"burst mix, 2 cores, intensity {intensity}"
        figures = {name: burst(name, 2, intensity, seeds) for name in STRATEGIES}
        bound = statistics.mean(clairvoyant(2, intensity, seed).stretch for seed in seeds)
        yield from against_best(work, figures, targets, clairvoyant=bound)
    ours, shared = figures["Adaptive"], figures["Shared"]
    yield Target(work, "p99 response / Shared", ours.p99 / shared.p99, 1.15)
    yield Target(work, "length of the burst / Shared", ours.makespan / shared.makespan, 1.05)
    for cores in 10, 18:
        for intensity in 60, 120:
            work = f"burst mix, {cores} cores, intensity {intensity}"
            bound = statistics.mean(clairvoyant(cores, intensity, seed).response for seed in seeds)
            ratio = burst("Adaptive", cores, intensity, seeds).response / bound
            yield Target(work, "mean response / clairvoyant", ratio, 1.1)


def synthetic_rows(seeds: range) -> Iterator[Target]:
    runs = [traces.by_payload(1.5 * 2 * 60, 60, seed) for seed in seeds]
    flags = ("--warm", 2, "--memory", "1Mi")
    yield from compare("time follows payload size, 150% load", runs, (1 / 3, 0.7), *flags)
    for duration, load in (0.01, 0.8), (1, 1.5):
        count = round(load * 2 * 30 / duration)
        runs = [
            sorted(Call(rng.uniform(0, 30), "same", duration) for _ in range(count))
            for rng in map(random.Random, seeds[:3])
        ]
        ours, fifo = (replay(name, runs).response for name in ("Adaptive", "FIFO"))
        work = f"identical calls of {duration} s, {load:.0%} load"
        yield Target(work, "mean response / FIFO", ours / fifo, 1)


def ideal_stretch(scheduler: ideals.Scheduler, runs: Sequence[list[Call]]) -> float:
    stretches = []
    for calls in runs:
        idle = traces.idle_times(calls)
        responses = zip(calls, scheduler(calls, idle), strict=True)
        stretches += [response / idle[call.function] for call, response in responses]
    return statistics.mean(stretches)


def azure_rows(invocations: Path, seeds: range) -> Iterator[Target]:
    warmed, targets = ("--warm", 2, "--memory", "1Mi"), (0.6, 1)
    for load in 0.9, 1.3:
        work = load * 2 * AZURE_WINDOW
        runs = [traces.from_azure(invocations, work, AZURE_WINDOW, seed) for seed in seeds]
        name = f"Azure 2019, {load:.0%} load"
        ideal = {
            "Gittins": ideal_stretch(ideals.gittins, runs),
            "clairvoyant": ideal_stretch(ideals.clairvoyant, runs),
        }
        yield from compare(f"{name}, no history or costs", runs, targets, "--ideal", **ideal)
        yield from compare(f"{name}, warmed", runs, targets, *warmed, **ideal)
        runs = []
        for seed in seeds:
            with suppress(traces.TooLittleWork):
                runs.append(
                    traces.from_azure(invocations, work, AZURE_WINDOW, seed, with_busiest=False)
                )
        if runs:
            name += f", warmed, {len(runs)} without the busiest"
            yield from compare(name, runs, targets, *warmed)


def run(arguments: list[str]) -> results.Report:
    parser = argparse.ArgumentParser(prog="adaptive", description=__doc__)
    parser.add_argument("--azure", type=Path, metavar="FILE", help="an Azure 2019 trace")
    options, seeds = parse(parser, arguments)
    rows = [*burst_rows(seeds), *synthetic_rows(seeds)]
    if options.azure:
        rows += azure_rows(options.azure, seeds)
    caption = f"Pooled over seeds {seeds[0]} to {seeds[-1]}."
    return results.Report("`Adaptive` in the simulator", [caption, verdicts(rows)])
