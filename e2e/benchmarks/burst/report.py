"""Tables and plots of the runs that are done, beside what the simulator predicts."""

import csv
import json
import statistics
from collections.abc import Callable, Iterator
from typing import Any

from benchmarks.burst.experiments import EXPERIMENTS, LABELS, OWN_STRETCH, Burst, Experiment, Target
from benchmarks.burst.plan import Run, Settings
from benchmarks.common import results
from benchmarks.common.traces import SHORTEST_IDLE_TIME
from functions.burst.mix import LONG, MIX
from harness.cli import corelane

# What `corelane report` says of each label's pooled runs.
Pooled = dict[str, Any]

STATISTICS = ["mean", "p50", "p75", "p95", "p99"]
FIGURES: dict[str, Callable[[Any], float]] = {
    "mean stretch": lambda one: one["overall"]["stretch"]["mean"],
    OWN_STRETCH: lambda one: one[OWN_STRETCH],
    "mean response": lambda one: one["overall"]["response_seconds"]["mean"],
    "p99 response": lambda one: one["overall"]["response_seconds"]["p99"],
    "length": lambda one: one["makespan_seconds"],
}


def blocks(settings: Settings, runs: list[Run]) -> list[str | results.Plot]:
    if not runs:
        raise SystemExit(f"{settings.directory} holds no finished run")
    seeds = ", ".join(map(str, sorted({run.seed for run in runs})))
    method = (
        f"A burst's calls arrive within {settings.window} s, on "
        f"{settings.cores} cores. The memory pool is {settings.pool_gib}Gi unless a heading says "
        f"otherwise. Times are in seconds unless marked. Seeds: {seeds}."
    )
    parts: list[str | results.Plot] = []
    verdicts = []
    if mix := [run for run in runs if not run.is_replay]:
        parts += ["## The functions", _functions(mix[0])]
    for experiment in EXPERIMENTS:
        if own := [run for run in runs if run.experiment is experiment]:
            pooled = _pool(own)
            parts += [f"## {experiment.title}", *_tables(experiment, pooled, own)]
            if isinstance(experiment.workload, Burst) and experiment.targets:
                parts += _plots(own[0])
            if "Adaptive" in pooled:
                verdicts += [[experiment.title, *_verdict(t, pooled)] for t in experiment.targets]
    if verdicts:
        header = ["Work", "Figure", "Best other", "Its", "Adaptive", "Ratio", "Target", "Met"]
        parts[:0] = ["## Adaptive over the best other", results.table(header, verdicts, labels=3)]
    return [method, *parts]


def _functions(run: Run) -> str:
    with run.idle_file.open() as file:
        idle = {row["function"]: f"{float(row['idle']) * 1000:.0f}" for row in csv.DictReader(file)}
    rows = [[m.name, f"{m.memory_mib}Mi", m.idle_ms, idle.get(m.name, "")] for m in MIX]
    return results.table(["Function", "Memory", "Aimed at, ms", "On the idle node, ms"], rows)


def _pool(runs: list[Run]) -> Pooled:
    """It also draws the plots."""
    saved = [run.file("run.json") for run in sorted(runs, key=lambda r: LABELS.index(r.label))]
    folder = saved[0].parent
    output = corelane(
        *("report", "--pool", *saved, "--json", "-"),
        *("--html", folder / "report.html", "--svg", folder / "plots"),
    )
    (folder / "summary.json").write_text(output)
    pooled = {one["label"]: one for one in json.loads(output)["runs"]}
    if runs[0].is_replay:
        for label, one in pooled.items():
            own = (s for run in runs if run.label == label for s in _own_stretches(run))
            one[OWN_STRETCH] = statistics.fmean(own)
    return pooled


def _plots(run: Run) -> list[results.Plot]:
    experiment, folder = run.experiment, run.file("run.json").parent / "plots"
    return [
        results.Plot(
            f"{experiment.title}: {metric}",
            folder / f"{metric}.svg",
            f"{metric}-{experiment.name}.svg",
        )
        for metric in ("response", "stretch")
    ]


def _own_stretches(run: Run) -> Iterator[float]:
    """Each answered call's response time over its own duration, and not its function's median."""
    sent = csv.DictReader(run.file("sent.csv").read_text().splitlines())
    seen = csv.DictReader(corelane("report", run.file("run.json"), "--calls", "-").splitlines())
    for call, outcome in zip(sent, seen, strict=True):
        if not outcome.get("failure"):
            response = float(outcome["finish"]) - float(outcome["arrival"])
            yield response / max(SHORTEST_IDLE_TIME, float(call["duration"]))


def _tables(experiment: Experiment, pooled: Pooled, runs: list[Run]) -> list[str]:
    header = [
        "Strategy",
        "Calls",
        "Failed",
        "Cold",
        "Length",
        "Mean response",
        "Simulated",
        "Error",
    ]
    rows = (_overview(one, [r for r in runs if r.label == label]) for label, one in pooled.items())
    tables = [
        results.table(header, rows),
        _spread(pooled, "Response", "response_seconds"),
        _spread(pooled, "Stretch", "stretch"),
    ]
    if not isinstance(experiment.workload, Burst):
        own = ([label, _figure(one[OWN_STRETCH])] for label, one in pooled.items())
        tables.append(results.table(["Strategy", OWN_STRETCH.capitalize()], own))
    elif experiment.workload.long_weight < 1:
        tables.append(_spread(pooled, f"Response of {LONG.name}", "response_seconds", LONG.name))
    return tables


def _overview(one: Any, runs: list[Run]) -> list[object]:
    measured = FIGURES["mean response"](one)
    predictions = [_predict(run) for run in runs]
    weights = [prediction["overall"]["calls"] for prediction in predictions]
    predicted = statistics.fmean(map(FIGURES["mean response"], predictions), weights)
    counts = [one["overall"][name] for name in ("calls", "failed", "cold_starts")]
    figures = map(_figure, [FIGURES["length"](one), measured, predicted])
    return [one["label"], *counts, *figures, f"{predicted / measured - 1:+.1%}"]


def _predict(run: Run) -> Any:
    # By default the simulator warms up as the paper does, which a replay did not.
    unlearned = run.is_replay and run.strategy != "Shared"
    output = corelane(
        *("simulate", "--trace", run.file("recording.csv"), "--strategy", run.strategy),
        *("--cores", run.settings.cores, "--memory-pool", f"{run.pool_gib}Gi", "--json", "-"),
        *(["--warm", 0, "--min-warm", run.settings.cores] if unlearned else []),
    )
    return json.loads(output)["runs"][0]


def _verdict(target: Target, pooled: Pooled) -> list[str]:
    figure, goal = FIGURES[target.figure], f"{target.ratio:.2f}"
    ours = figure(pooled["Adaptive"])
    if missing := [label for label in target.others if label not in pooled]:
        return [target.figure, f"{missing[0]} was not run", "", _figure(ours), "", goal, ""]
    best = min(target.others, key=lambda label: figure(pooled[label]))
    theirs = figure(pooled[best])
    met = ours <= target.ratio * theirs and not pooled["Adaptive"]["overall"]["failed"]
    figures = [_figure(theirs), _figure(ours), f"{ours / theirs:.2f}"]
    return [target.figure, best, *figures, goal, "yes" if met else "no"]


def _spread(pooled: Pooled, title: str, metric: str, function: str | None = None) -> str:
    rows = []
    for label, one in pooled.items():
        calls = one["functions"].get(function, {}) if function else one["overall"]
        figures = calls.get(metric)
        spread = (_figure(figures[s]) if figures else "" for s in STATISTICS)
        rows.append([label, calls.get("calls", 0), *spread])
    return results.table([title, "Calls", *STATISTICS], rows)


def _figure(value: float) -> str:
    return f"{value:.0f}" if value >= 99.95 else f"{value:#.3g}"
