"""`corelane invoke` beside curl, each as a whole process."""

import statistics
import subprocess
import time
from collections.abc import Iterator
from functools import partial

from benchmarks.overhead.pinning import pinned_node
from benchmarks.overhead.rows import Row, interleave
from harness import tools
from harness.resources import function


def invoke(rounds: int) -> Iterator[Row]:
    with pinned_node(function("probe", minWarm=1)) as node:
        ours = [str(tools.binary("corelane")), "invoke", "default/probe", f"--addr={node.address}"]
        curl = [tools.program("curl"), "--fail", f"http://{node.address}/fn/default/probe/"]
        millis = interleave(rounds, *(partial(_time, [*it, "-d", "{}"]) for it in (ours, curl)))
    yield Row("`corelane invoke`, whole process", "`curl`", "ms", millis[0], millis[1], 1.5)


def _time(command: list[str]) -> float:
    def once() -> float:
        began = time.perf_counter()
        subprocess.run(command, check=True, capture_output=True)
        return (time.perf_counter() - began) * 1000

    return statistics.median(once() for _ in range(10))
