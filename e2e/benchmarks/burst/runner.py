"""Runs bursts on a real node, and keeps each one's results and recording."""

import json
import subprocess
import time
from contextlib import ExitStack
from pathlib import Path

from benchmarks.burst import image
from benchmarks.burst.plan import IDLE_CALLS, Run, minutes
from benchmarks.burst.storage import HOST, storage
from functions.burst.mix import MIX, UPLOADER
from harness.cli import corelane
from harness.network import private_network
from harness.node import Node
from harness.resources import Resource, function, policy


def run_all(runs: list[Run], layout: Path, inputs: Path, deadline: float) -> list[Run]:
    """Gives the runs that failed, or that would have ended after the deadline."""
    undone = []
    with private_network(), storage(inputs / UPLOADER.name), ExitStack() as running:
        last = None
        for number, run in enumerate(runs):
            began = time.monotonic()
            if began + run.seconds(last) > deadline:
                undone.append(run)
                continue
            left = minutes(runs[number:], last)
            print(f"[{number + 1}/{len(runs)}, {left:.0f} min left] {run}", flush=True)
            try:
                if fresh := not run.can_follow(last):
                    running.close()
                    node = Node(run.file("node"), cores=run.settings.cores, flags=["--egress"])
                    running.enter_context(node)
                _configure(node, run, layout)
                summary = _send(node, run, warm_up=fresh and not run.is_replay)
                last = run
            except (subprocess.CalledProcessError, RuntimeError, OSError) as error:
                # The other runs are still worth their time.
                summary, last = f"FAILED: {error}", None
                undone.append(run)
            print(f"    {summary}; took {time.monotonic() - began:.0f} s", flush=True)
    return undone


def _configure(node: Node, run: Run, layout: Path) -> None:
    functions = _functions(run, layout)
    specs = [resource["spec"] for resource in functions]
    warm_mib = sum(spec["minWarm"] * int(spec["memory"].removesuffix("Mi")) for spec in specs)
    if warm_mib > run.pool_gib << 10:
        raise RuntimeError(f"its warm sandboxes need {warm_mib}Mi: raise --pool")
    node.apply(_policy(run), *functions)

    def is_applied() -> bool:
        status = node.status()
        reports = {name: status["functions"].get(f"default/{name}") for name in run.min_warm}
        if not all(reports.values()) or status["node"]["strategy"] != run.strategy:
            return False
        if status["node"]["memoryPool"] != run.pool_gib << 30:
            raise SystemExit(f"The node cannot have a pool of {run.pool_gib}Gi: lower --pool")
        for name, report in reports.items():
            if report.get("failure"):
                raise RuntimeError(f"{name} does not start: {report['failure']}")
        return all(reports[name]["warmSandboxes"] >= n for name, n in run.min_warm.items())

    node.wait("the strategy and the warm sandboxes", is_applied)


def _functions(run: Run, layout: Path) -> list[Resource]:
    if run.is_replay:
        warm = run.min_warm.items()
        return [function(name, memory="32Mi", minWarm=n, timeout="30m") for name, n in warm]
    return [image.resource(member, layout, run.min_warm.get(member.name, 0)) for member in MIX]


def _policy(run: Run) -> Resource:
    allowed = [{"address": HOST}]
    return policy(strategy=run.strategy, memoryPool=f"{run.pool_gib}Gi", egress={"allow": allowed})


def _send(node: Node, run: Run, warm_up: bool) -> str:
    output = corelane(
        *("bench", "--addr", node.address, "--label", run.label, "--quiet", "--timeout", "30m"),
        *(*run.workload_flags, "--cores", run.settings.cores),
        *(["--route", "/spin?ms={duration_ms}"] if run.is_replay else []),
        *("--warm", run.settings.cores if warm_up else 0),
        *("--idle", run.idle_file, "--idle-calls", IDLE_CALLS),
        *("--save", run.file("run.json"), "--json", "-"),
    )
    (result,) = json.loads(output)["runs"]
    since = result["started_unix_seconds"]
    recording = corelane("record", "--addr", node.address, "--since", since)
    run.file("recording.csv").write_text(recording)
    overall = result["overall"]
    return (
        f"mean response {overall['response_seconds']['mean']:.2f} s, "
        f"mean stretch {overall['stretch']['mean']:.1f}, "
        f"{overall['cold_starts']} cold, {overall['failed']} failed"
    )
