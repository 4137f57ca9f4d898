"""Many nodes against their targets, in the simulator."""

import argparse
import json
from typing import Any, NamedTuple

from benchmarks.common.results import Report, table
from benchmarks.common.targets import Target, parse, verdicts
from harness.cli import corelane

# Intensity 30 on 4 nodes of 18 cores.
PAPER_CORES, PAPER_INTENSITY = 18, 30 * 4
# On 4 nodes, more than Shared ever runs of one function at once.
SHARED_WARM = 100
CLUSTER_CORES = 4
CLUSTER_SIZES = (10, 100, 1000)
# How much a node's messages may grow from the smallest cluster to the largest, and still be flat.
FLAT = 1.2
SPREAD = ["mean", "p75", "p95", "p99"]


class Result(NamedTuple):
    response: dict[str, float]
    stretch: dict[str, float]
    cold: int
    moved: float
    messages: float
    """For each node, in one burst."""
    most_messages: int


def simulate(strategy: str, nodes: int, cores: int, seeds: range, *flags: object) -> Result:
    if strategy == "Shared":
        flags += ("--warm", SHARED_WARM, "--cold-start", "0s", "--memory", "1Mi")
    flags += ("--seed", seeds.start, "--repetitions", len(seeds), "--json", "-")
    text = corelane("simulate", "--strategy", strategy, "--nodes", nodes, "--cores", cores, *flags)
    summary: dict[str, Any] = json.loads(text)["runs"][0]
    assert not summary["failures"], summary["failures"]
    overall = summary["overall"]
    return Result(
        overall["response_seconds"],
        overall["stretch"],
        overall["cold_starts"],
        summary.get("moved_calls", 0) / overall["calls"],
        summary.get("messages", 0) / nodes / len(seeds),
        summary.get("most_messages", 0),
    )


class Experiment(NamedTuple):
    title: str
    table: str
    targets: list[Target]


def tabulate(header: list[str], rows: list[list[object]], labels: int = 1) -> str:
    def figure(value: float) -> str:
        return f"{value:#.3g}".rstrip(".")

    cells = [[figure(cell) if isinstance(cell, float) else cell for cell in row] for row in rows]
    return table(header, cells, labels)


def pair(seeds: range) -> Experiment:
    flags = ("--intensity", 60, "--gateway", "one")
    rows: list[list[object]] = []
    ratios = {}
    for strategy in "Adaptive", "FC", "FIFO", "Shared":
        one = simulate(strategy, 1, 2, seeds, *flags).response["mean"]
        apart = simulate(strategy, 2, 1, seeds, *flags, "--no-spill-over").response["mean"]
        two = simulate(strategy, 2, 1, seeds, *flags)
        ratios[strategy] = two.response["mean"] / one
        rows.append([strategy, one, two.response["mean"], apart, f"{two.moved:.0%}"])
    header = ["Strategy", "One node", "Two nodes", "Without spill-over", "Moved"]
    measure = "mean response / one node of 2 cores"
    return Experiment(
        "Mean response on two cores, with every call sent to one node",
        tabulate(header, rows),
        [Target("2 nodes of 1 core", measure, ratios["Adaptive"], 1.15)],
    )


def paper(seeds: range) -> Experiment:
    results = {}
    for strategy in "Shared", "FC", "Adaptive":
        for nodes in 4, 3, 2, 1:
            for spills in ["on", "off"] if nodes > 1 else ["-"]:
                flags = ["--intensity", PAPER_INTENSITY / nodes]
                flags += ["--no-spill-over"] if spills == "off" else []
                results[strategy, nodes, spills] = simulate(
                    strategy, nodes, PAPER_CORES, seeds, *flags
                )
    header = ["Strategy", "Nodes", "Spill-over", *SPREAD, "Mean stretch", "p99 stretch", "Cold"]
    rows: list[list[object]] = [
        [*key, *(it.response[at] for at in SPREAD), it.stretch["mean"], it.stretch["p99"], it.cold]
        for key, it in results.items()
    ]
    ours, baselines = results["Adaptive", 2, "on"], [results["Shared", 4, s] for s in ("on", "off")]
    stretch = ours.stretch["mean"] / min(it.stretch["mean"] for it in baselines)
    p75 = ours.response["p75"] / min(it.response["p75"] for it in baselines)
    targets = [
        Target("2 nodes of 18 cores", "mean stretch / Shared on 4", stretch, 1.1),
        Target("2 nodes of 18 cores", "p75 response / Shared on 4", p75, 1.1),
    ]
    title = "Response to 2,376 calls on nodes of 18 cores"
    return Experiment(title, tabulate(header, rows, labels=3), targets)


def scale(seeds: range) -> Experiment:
    rows: list[list[object]] = []
    targets = []
    for strategy in "Adaptive", "FC":
        for intensity in 45, 60:
            flags = ("--intensity", intensity, "--gateway", "random")
            messages = []
            for nodes in CLUSTER_SIZES:
                # As many calls at each size.
                some = range(seeds.start, seeds.start + CLUSTER_SIZES[-1] // nodes)
                ours = simulate(strategy, nodes, CLUSTER_CORES, some, *flags, "--staleness", "1s")
                apart = simulate(strategy, nodes, CLUSTER_CORES, some, *flags, "--no-spill-over")
                one = simulate(strategy, 1, nodes * CLUSTER_CORES, some, *flags)
                stretches = [it.stretch["mean"] for it in (ours, one, apart)]
                responses = [it.response["mean"] for it in (ours, one, apart)]
                counts = [f"{ours.messages:.0f}", ours.most_messages]
                rows.append([strategy, intensity, nodes, *stretches, *responses, *counts])
                messages.append(ours.messages)
            work = f"1,000 nodes, {strategy}, intensity {intensity}"
            targets += [
                Target(work, "mean stretch / one queue", stretches[0] / stretches[1], 1.2),
                Target(work, "a node's messages / at 10 nodes", messages[-1] / messages[0], FLAT),
            ]
    others = ["one queue", "apart"]
    header = ["Strategy", "Intensity", "Nodes", "Stretch", *others, "Response", *others]
    header += ["Messages", "most"]
    title = "Means on nodes of 4 cores, with figures up to 1 s stale"
    return Experiment(title, tabulate(header, rows, labels=3), targets)


def run(arguments: list[str]) -> Report:
    _, seeds = parse(argparse.ArgumentParser(prog="many_nodes", description=__doc__), arguments)
    experiments = [pair(seeds), paper(seeds), scale(seeds)]
    blocks = [
        f"From seed {seeds.start}, with {len(seeds)} repetitions. Times are in seconds.",
        verdicts(target for experiment in experiments for target in experiment.targets),
    ]
    for experiment in experiments:
        blocks += [f"## {experiment.title}", experiment.table]
    return Report("Many nodes in the simulator", blocks)
