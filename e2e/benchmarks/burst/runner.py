"""Runs bursts on a real node, and keeps each one's results and recording."""

import json
import time
from contextlib import ExitStack
from pathlib import Path

from benchmarks.burst import image
from benchmarks.burst.plan import Run, minutes
from benchmarks.burst.storage import HOST, storage
from functions.burst.mix import LONG, MIX, UPLOADER
from harness.cli import corelane
from harness.network import private_network
from harness.node import Node
from harness.resources import Resource, policy

IDLE_CALLS = 3


def run_all(runs: list[Run], layout: Path, inputs: Path) -> None:
    with private_network(), storage(inputs / UPLOADER.name), ExitStack() as running:
        last = None
        for number, run in enumerate(runs):
            left = minutes(runs[number:])
            print(f"[{number + 1}/{len(runs)}, {left:.0f} min left] {run}", flush=True)
            began = time.monotonic()
            fresh = not run.can_follow(last)
            if fresh:
                running.close()
                logs = run.file("node")
                node = running.enter_context(
                    Node(logs, cores=run.settings.cores, flags=["--egress"])
                )
            _configure(node, run, layout)
            summary = _burst(node, run, warm_up=fresh)
            print(f"    {summary}; took {time.monotonic() - began:.0f} s", flush=True)
            last = run


def _configure(node: Node, run: Run, layout: Path) -> None:
    node.apply(_policy(run), *(image.resource(m, layout, run.min_warm(m)) for m in MIX))

    def is_applied() -> bool:
        status = node.status()
        reports = [status["functions"].get(f"default/{member.name}") for member in MIX]
        if not all(reports) or status["node"]["strategy"] != run.strategy:
            return False
        if status["node"]["memoryPool"] != run.pool_gib << 30:
            raise SystemExit(f"The node cannot have a pool of {run.pool_gib}Gi: lower --pool")
        if failures := [report["failure"] for report in reports if report["failure"]]:
            raise RuntimeError(f"a function does not start: {failures[0]}")
        counts = zip(MIX, reports, strict=True)
        return all(report["warmSandboxes"] >= run.min_warm(member) for member, report in counts)

    node.wait("the strategy and the warm sandboxes", is_applied)


def _policy(run: Run) -> Resource:
    return policy(
        strategy=run.strategy,
        memoryPool=f"{run.pool_gib}Gi",
        queue={"maxWait": "30m"},
        egress={"allow": [{"address": HOST}]},
    )


def _burst(node: Node, run: Run, warm_up: bool) -> str:
    settings = run.settings
    output = corelane(
        *("bench", "--addr", node.address, "--label", run.label, "--seed", run.seed, "--quiet"),
        *("--cores", settings.cores, "--intensity", run.experiment.intensity),
        *("--window", f"{settings.window}s", "--timeout", "30m"),
        *("--frequency", f"{LONG.name}={run.experiment.long_weight}"),
        *("--warm", settings.cores if warm_up else 0),
        *("--idle", settings.directory / "idle.csv", "--idle-calls", IDLE_CALLS),
        *("--save", run.file("run.json"), "--json", "-"),
    )
    (result,) = json.loads(output)["runs"]
    since = result["started_unix_seconds"]
    run.file("trace.csv").write_text(corelane("record", "--addr", node.address, "--since", since))
    overall = result["overall"]
    return (
        f"mean response {overall['response_seconds']['mean']:.2f} s, "
        f"{overall['cold_starts']} cold, {overall['failed']} failed"
    )
