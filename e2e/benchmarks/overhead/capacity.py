"""What a large node would ask of the scheduler, the dispatch path and the kernel."""

import json
import statistics
import subprocess
from collections.abc import Iterator

from benchmarks.common import results
from benchmarks.overhead import routes
from benchmarks.overhead.pinning import DIRECTORY, pinned_node
from benchmarks.overhead.rows import Row
from harness import tools
from harness.resources import function

EXAMPLES = tools.BIN / "examples"


def build() -> None:
    command = ["cargo", "build", f"--profile={tools.BIN.name}", "--workspace", "--locked"]
    command += ["--example=decisions", "--example=dispatch"]
    subprocess.run(command, check=True, cwd=tools.ROOT)


def decisions(_rounds: int) -> Iterator[Row]:
    long, short = _columns([str(EXAMPLES / "decisions")])
    measure = "scheduling a call, 100,000 queued of 10,000 functions"
    yield Row(measure, "100 of 10", "ns", long, short, 3)


def report() -> str:
    manifest = DIRECTORY / "dispatch.yaml"
    manifest.write_text(json.dumps(function("probe", minWarm=64, memory="16Mi")))
    rates, locked = _columns([str(EXAMPLES / "dispatch"), str(manifest)])
    rows = [
        ["calls through the dispatch path, 64 cores of stand-ins", _spread(rates)],
        ["calls that the node's one lock would allow", _spread([1e9 / it for it in locked])],
        ["real switches between sandboxes, each with a call", _spread(_switches())],
    ]
    return results.table(["A second", "Median (least–most)"], rows)


def _switches() -> list[float]:
    names = [f"f{number}" for number in range(10)]
    with pinned_node(*(function(name, minWarm=1) for name in names)) as node:
        route = routes.http(node, [f"/fn/default/{name}/" for name in names])
        return [route.rate(5000, 1) for _ in range(5)]


def _columns(command: list[str]) -> list[list[float]]:
    lines = subprocess.check_output(command, text=True).splitlines()
    rows = [list(map(float, line.split())) for line in lines if line[:1].isdigit()]
    return [list(column) for column in zip(*rows, strict=True)]


def _spread(values: list[float]) -> str:
    return f"{statistics.median(values):,.0f} ({min(values):,.0f}–{max(values):,.0f})"
