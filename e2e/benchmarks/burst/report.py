"""Tables and plots of the runs that are done, beside what the simulator predicts."""

import csv
import json
import statistics
from typing import Any

from benchmarks import results
from benchmarks.burst.plan import EXPERIMENTS, LABELS, Experiment, Run, Settings
from functions.burst.mix import LONG, MIX
from harness.cli import corelane

STATISTICS = ["mean", "p50", "p75", "p95", "p99"]


def write(settings: Settings, runs: list[Run]) -> str:
    if not runs:
        raise SystemExit(f"{settings.directory} holds no finished run")
    method = (
        f"{results.machine()}. Calls arrive within {settings.window} s on {settings.cores} cores. "
        f"The memory pool is {settings.pool_gib}Gi unless a heading says otherwise."
    )
    parts = [method, "## The functions", _functions(settings)]
    for experiment in EXPERIMENTS:
        if own := [run for run in runs if run.experiment is experiment]:
            parts += [f"## {experiment.title}", *_experiment(experiment, own)]
    text = "\n\n".join(parts) + "\n"
    (settings.directory / "report.md").write_text(text)
    return text


def _functions(settings: Settings) -> str:
    with (settings.directory / "idle.csv").open() as file:
        idle = {row["function"]: float(row["idle"]) * 1000 for row in csv.DictReader(file)}
    rows = [[m.name, f"{m.memory_mib}Mi", m.idle_ms, f"{idle[m.name]:.0f}"] for m in MIX]
    return results.table(["Function", "Memory", "Aimed at, ms", "On the idle node, ms"], rows)


def _experiment(experiment: Experiment, runs: list[Run]) -> list[str]:
    runs.sort(key=lambda run: LABELS.index(run.label))
    folder = runs[0].file("run.json").parent
    output = corelane(
        *("report", "--pool", *(run.file("run.json") for run in runs), "--json", "-"),
        *("--html", folder / "report.html", "--svg", folder / "plots"),
    )
    (folder / "summary.json").write_text(output)
    pooled = json.loads(output)["runs"]
    overview = [_overview(one, [r for r in runs if r.label == one["label"]]) for one in pooled]
    header = [
        "Strategy",
        "Calls",
        "Failed",
        "Cold starts",
        "Mean response, s",
        "Simulated",
        "Error",
    ]
    tables = [results.table(header, overview)]
    tables += [
        _spread(pooled, "Response, s", "response_seconds"),
        _spread(pooled, "Stretch", "stretch"),
    ]
    if experiment.long_weight < 1:
        tables.append(_spread(pooled, f"{LONG.name}: response, s", "response_seconds", LONG.name))
    return tables


def _overview(pooled: Any, runs: list[Run]) -> list[object]:
    overall = pooled["overall"]
    measured = overall["response_seconds"]["mean"]
    # Every sequence has as many calls, so the mean of their means is the pooled mean.
    predicted = statistics.mean(map(_predict, runs))
    counts = [overall[name] for name in ("calls", "failed", "cold_starts")]
    error = f"{predicted / measured - 1:+.1%}"
    return [pooled["label"], *counts, _figure(measured), _figure(predicted), error]


def _predict(run: Run) -> float:
    output = corelane(
        *("simulate", "--trace", run.file("trace.csv"), "--strategy", run.strategy),
        *("--cores", run.settings.cores, "--memory-pool", f"{run.pool_gib}Gi", "--json", "-"),
    )
    return float(json.loads(output)["runs"][0]["overall"]["response_seconds"]["mean"])


def _spread(pooled: list[Any], title: str, metric: str, function: str | None = None) -> str:
    rows = []
    for one in pooled:
        figures = (one["functions"].get(function, {}) if function else one["overall"]).get(metric)
        rows.append([one["label"], *(_figure(figures[s]) if figures else "" for s in STATISTICS)])
    return results.table([title, *STATISTICS], rows)


def _figure(value: float) -> str:
    return f"{value:.0f}" if value >= 100 else f"{value:.3g}"
