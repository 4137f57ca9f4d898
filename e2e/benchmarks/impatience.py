"""Calls answered at twice one core's capacity, when callers time out and retry."""

import argparse
import asyncio
import random
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from benchmarks.common import results
from harness import tools
from harness.node import Node
from harness.resources import function

DIRECTORY = results.DIRECTORY / "impatience"
ATTEMPTS = 3
Draw = Callable[[random.Random], tuple[str, float]]
# A caller's timeout, and each call's function and computing time, in seconds.
WORKLOADS: dict[str, tuple[float, Draw]] = {
    "50 ms, 1 s timeout": (1, lambda _: ("a", 0.05)),
    "400 ms, 2 s timeout": (2, lambda _: ("a", 0.4)),
    "log-normal, mean 100 ms, 1 s timeout": (1, lambda it: ("a", it.lognormvariate(-2.8, 1))),
    "20 and 200 ms, 1 s timeout": (1, lambda it: it.choice([("a", 0.02), ("b", 0.2)])),
}


async def attempt(address: str, head: str) -> bool:
    host, _, port = address.partition(":")
    reader, writer = await asyncio.open_connection(host, port)
    try:
        writer.write(f"{head}Host: {address}\r\n\r\n".encode())
        return b" 200 " in await reader.readline()
    finally:
        writer.close()


async def caller(address: str, head: str, arrival: float, timeout: float, end: float) -> bool:
    """Says whether it had its answer before the end."""
    with suppress(TimeoutError):
        async with asyncio.timeout(end):
            await asyncio.sleep(arrival)
            for _ in range(ATTEMPTS):
                with suppress(TimeoutError):
                    if await asyncio.wait_for(attempt(address, head), timeout):
                        return True
    return False


async def answered(address: str, workload: str, sends_deadline: bool, seconds: float) -> int:
    timeout, draw = WORKLOADS[workload]
    seeded, calls, work = random.Random(1), [], 0.0
    while work < 2 * seconds:
        name, length = draw(seeded)
        work += length
        head = f"GET /fn/default/{name}/spin?ms={round(length * 1000)} HTTP/1.1\r\n"
        head += f"Corelane-Timeout: {timeout}s\r\n" if sends_deadline else ""
        calls.append(caller(address, head, seeded.uniform(0, seconds), timeout, seconds))
    return sum(await asyncio.gather(*calls))


def measure(programs: Path, workload: str, sends_deadline: bool, seconds: float) -> int:
    functions = [function(name, minWarm=1) for name in "ab"]
    ours, tools.BIN = tools.BIN, programs
    try:
        with Node(DIRECTORY, *functions) as node:
            return asyncio.run(answered(node.address, workload, sends_deadline, seconds))
    finally:
        tools.BIN = ours


def run(arguments: list[str]) -> results.Report:
    parser = argparse.ArgumentParser(prog="impatience", description=__doc__)
    parser.add_argument("--seconds", type=float, default=12)
    parser.add_argument("--against", type=Path, help="a folder with another build's programs")
    options = parser.parse_args(arguments)
    other = {options.against.name: options.against} if options.against else {}
    builds = {"Answered": tools.BIN} | other
    rows = [
        [
            workload,
            "send a deadline" if sends_deadline else "hang up",
            *(measure(it, workload, sends_deadline, options.seconds) for it in builds.values()),
        ]
        for workload in WORKLOADS
        for sends_deadline in (False, True)
    ]
    table = results.table(["Calls", "Callers", *builds], rows, labels=2)
    return results.Report("Callers that time out and retry", [table])
