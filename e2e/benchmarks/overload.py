"""Ten times a node's capacity for five minutes, with the agent under a memory cap."""

import argparse
import csv
import json
import os
import random
import re
import statistics
import subprocess
import sys
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from benchmarks.common import results, traces
from harness import tools
from harness.footprint import CGROUPS
from harness.node import CPUS, Node
from harness.resources import function, policy

DIRECTORY = results.DIRECTORY / "overload"
SECONDS = {"short": 0.01, "long": 0.25}
# The short calls' part of the capacity. The long ones offer the rest of the load.
SHORT_LOAD = 0.3
STAGES = 10
MIB = 1 << 20
LEAST_USEFUL = 0.9
# From the first half of the time with a full queue to the second.
MOST_GROWTH = 1.1


class Sample(NamedTuple):
    time: float
    resident: int


class Outcome(NamedTuple):
    function: str
    arrival: float
    finish: float
    failure: str


def write_trace(options: argparse.Namespace) -> None:
    rng, calls = random.Random(options.seed), []
    kinds = ("short", SHORT_LOAD, 1), ("long", options.load - SHORT_LOAD, options.payload)
    for name, load, kib in kinds:
        count = round(load * options.cores * options.seconds / SECONDS[name])
        arrivals = (rng.uniform(0, options.seconds) for _ in range(count))
        calls += [traces.Call(arrival, name, SECONDS[name], kib << 10) for arrival in arrivals]
    traces.write(sorted(calls), DIRECTORY / "trace.csv", DIRECTORY / "idle.csv")


@contextmanager
def memory_cgroup(limit: int) -> Iterator[Path]:
    own = re.search(r":memory:/(.*)", Path("/proc/self/cgroup").read_text())
    # On v2, only the root may hold processes and give its children a controller as well.
    parent = CGROUPS / "memory" / own[1] if own else CGROUPS
    cgroup = parent / f"overload-{os.getpid()}"
    cgroup.mkdir()
    try:
        (cgroup / ("memory.limit_in_bytes" if own else "memory.max")).write_text(str(limit))
        yield cgroup
    finally:
        cgroup.rmdir()


def resident(pid: int) -> int:
    found = re.search(r"VmRSS:\s*(\d+) kB", Path(f"/proc/{pid}/status").read_text())
    if not found:
        sys.exit("The agent has ended, most likely at its memory cap")
    return int(found[1]) << 10


def flood(node: Node, seconds: int) -> tuple[list[Sample], list[Outcome]]:
    """Times count from the first call."""
    assert node.process
    command = [str(tools.binary("corelane")), "bench", "--addr", node.address, "--quiet"]
    command += ["--trace", "trace.csv", "--idle", "idle.csv", "--route", "/spin?ms={duration_ms}"]
    command += ["--calls", "calls.csv", "--json", "run.json"]
    samples = []
    with subprocess.Popen(command, cwd=DIRECTORY, stdout=subprocess.DEVNULL) as bench:
        try:
            end = time.monotonic() + seconds + 3
            while time.monotonic() < end:
                samples.append(Sample(time.time(), resident(node.process.pid)))
                time.sleep(0.25)
            # What is still queued would take minutes, and no longer counts.
            node.apply()
            bench.wait(60)
        finally:
            bench.kill()
    began = json.loads((DIRECTORY / "run.json").read_text())["runs"][0]["started_unix_seconds"]
    rows = csv.DictReader((DIRECTORY / "calls.csv").read_text().splitlines())
    return [Sample(at - began, size) for at, size in samples], [
        Outcome(
            row["function"], float(row["arrival"]), float(row["finish"]), row.get("failure", "")
        )
        for row in rows
    ]


def peak(samples: Sequence[Sample], start: float, end: float) -> float:
    return max((it.resident for it in samples if start <= it.time < end), default=0) / MIB


def useful(calls: Sequence[Outcome], cores: int, start: float, end: float) -> float:
    """The CPU time of the calls that were answered meanwhile, as a share of the cores' time."""
    answered = (it for it in calls if not it.failure and start <= it.finish < end)
    return sum(SECONDS[it.function] for it in answered) / cores / (end - start)


def row(
    samples: Sequence[Sample], calls: Sequence[Outcome], cores: int, start: float, end: float
) -> list[str]:
    short = [it for it in calls if it.function == "short" and start <= it.arrival < end]
    times = [1000 * (it.finish - it.arrival) for it in short if not it.failure]
    percentiles = statistics.quantiles(times, n=100) if len(times) > 1 else [float("nan")] * 99
    return [
        f"{start:g} to {end:g}",
        f"{peak(samples, start, end):.0f}",
        f"{useful(calls, cores, start, end):.1%}",
        f"{len(times)} of {len(short)}",
        f"{percentiles[49]:.1f}",
        f"{percentiles[98]:.1f}",
    ]


def misses(
    samples: Sequence[Sample], calls: Sequence[Outcome], cores: int, end: int
) -> Iterator[str]:
    full = min((it.finish for it in calls if it.failure == "QueueFull"), default=end)
    middle = (full + end) / 2
    if full >= end:
        yield "the queue never filled"
    elif peak(samples, middle, end) > MOST_GROWTH * peak(samples, full, middle):
        yield "memory grew with the queue full"
    if useful(calls, cores, 0, end) <= LEAST_USEFUL:
        yield f"useful work was not over {LEAST_USEFUL:.0%}"
    if any(it.failure for it in calls if it.function == "short"):
        yield "short calls failed"


def run(arguments: list[str]) -> results.Report:
    parser = argparse.ArgumentParser(prog="overload", description=__doc__)
    add = parser.add_argument
    add("--seconds", type=int, default=300)
    add("--load", type=float, default=10, help="as a multiple of the capacity")
    add("--cores", type=int, default=min(2, len(CPUS)))
    add("--strategy", default="Adaptive")
    add("--cap", type=int, default=256, metavar="MIB", help="the agent's memory limit")
    add("--queue", type=int, default=128, metavar="MIB", help="queue.maxBytes")
    add("--payload", type=int, default=128, metavar="KIB", help="of each long call")
    add("--seed", type=int, default=1)
    options = parser.parse_args(arguments)
    cores, seconds = options.cores, options.seconds

    write_trace(options)
    resources = [
        policy(strategy=options.strategy, queue={"maxBytes": f"{options.queue}Mi"}),
        *(function(name, minWarm=cores, memory="64Mi") for name in SECONDS),
    ]
    with (
        memory_cgroup(options.cap * MIB) as cgroup,
        Node(DIRECTORY, *resources, cores=cores) as node,
    ):
        assert node.process
        (cgroup / "cgroup.procs").write_text(str(node.process.pid))
        samples, calls = flood(node, seconds)

    step = seconds / STAGES
    spans = [*((step * index, step * (index + 1)) for index in range(STAGES)), (0, seconds)]
    header = ["Seconds", "Agent's peak, MiB", "Useful work", "Short calls answered"]
    rows = (row(samples, calls, cores, *span) for span in spans)
    ends = Counter(it.failure or "answered" for it in calls if it.finish < seconds)
    missed = "; ".join(misses(samples, calls, cores, seconds))
    failure = f"Missed: {missed}." if missed else None
    blocks = [
        f"{options.strategy} on {cores} cores at {options.load:g}× load.",
        results.table([*header, "p50 ms", "p99 ms"], rows),
        f"Calls: {', '.join(f'{count} {end}' for end, count in ends.most_common())}.",
        failure or "Every goal is met.",
    ]
    return results.Report("Lasting overload", blocks, failure)
