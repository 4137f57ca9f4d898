"""The function gets one CPU. The load generator and the proxy, ours or theirs, share another."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any
from unittest.mock import patch

from benchmarks.common import results
from harness.node import CPUS, Node
from harness.resources import Resource

DIRECTORY = results.DIRECTORY / "overhead"
PROXY_CPU, FUNCTION_CPU = CPUS[0], CPUS[-1]


def on(cpu: int, command: Sequence[object]) -> list[str]:
    return ["taskset", "--cpu-list", str(cpu), *map(str, command)]


def pin(pid: int, cpu: int) -> None:
    for thread in Path(f"/proc/{pid}/task").iterdir():
        with suppress(ProcessLookupError):
            os.sched_setaffinity(int(thread.name), {cpu})


@contextmanager
def pinned_node(*resources: Resource, **options: Any) -> Iterator[Node]:
    """Its containerd may use every CPU, as a node's does."""
    # It would take one worker for its one CPU, as HAProxy does, if it were pinned from its start.
    with (
        patch.dict(os.environ, TOKIO_WORKER_THREADS="1"),
        Node(DIRECTORY, *resources, cores=[FUNCTION_CPU], **options) as node,
    ):
        assert node.process
        pin(node.process.pid, PROXY_CPU)
        yield node
