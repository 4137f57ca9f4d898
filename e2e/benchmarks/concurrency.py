"""200 one-second waits on an asynchronous Python function, with and without `concurrency`."""

import argparse
import re
import time
from pathlib import Path

from benchmarks.common import results
from harness import footprint, services
from harness.node import Node
from harness.resources import policy

DIRECTORY = results.DIRECTORY / "concurrency"
CALLS = 200
MEMORY_MIB = 64


def burst(node: Node) -> float:
    began = time.monotonic()
    for call in [node.send("waiter", "/wait?seconds=1") for _ in range(CALLS)]:
        if (reply := call.result()).status != 200:
            raise RuntimeError(reply.text)
    return time.monotonic() - began


def proportional_mib(pid: int) -> float:
    """Its memory, with each shared page split among the processes that map it."""
    found = re.search(
        r"^Pss:\s+(\d+) kB", Path(f"/proc/{pid}/smaps_rollup").read_text(), re.MULTILINE
    )
    return int(found[1]) / 1024 if found else 0


def measure(concurrency: int, min_warm: int, cores: int) -> list[object]:
    spec = {"concurrency": concurrency, "minWarm": min_warm, "memory": f"{MEMORY_MIB}Mi"}
    pool = policy(memoryPool=f"{(CALLS + 1) * MEMORY_MIB}Mi")
    # Another function fetches the image, which is no part of a start.
    fetcher = services.waiter("fetcher", minWarm=1, memory=f"{MEMORY_MIB}Mi")
    with Node(DIRECTORY, pool, fetcher, services.waiter("waiter", **spec), cores=cores) as node:
        node.apply(pool, services.waiter("waiter", **spec))
        node.wait("it to go", lambda: len(footprint.sandboxes(node)) == min_warm)
        first, second = burst(node), burst(node)
        sandboxes = footprint.sandboxes(node)
        used = sum(proportional_mib(pid) for it in sandboxes for pid in footprint.members(it))
    times = [f"{first:.2f} s", f"{second:.2f} s"]
    memory = [f"{used:,.0f} MiB", f"{len(sandboxes) * MEMORY_MIB:,} MiB"]
    return [concurrency, min_warm, *times, len(sandboxes), *memory]


def run(arguments: list[str]) -> results.Report:
    parser = argparse.ArgumentParser(prog="concurrency", description=__doc__)
    parser.add_argument("--cores", type=int, default=2)
    cores = parser.parse_args(arguments).cores
    header = ["concurrency", "minWarm", "First burst", "Second", "Sandboxes", "Used", "Of the pool"]
    rows = [measure(*case, cores) for case in [(100, 0), (1, 0), (1, CALLS)]]
    table = results.table(header, rows, labels=0)
    return results.Report(f"{CALLS} waiting calls, with and without `concurrency`", [table])
