"""Fills a folder with inputs on which each handler takes its CPU time on this machine.

It goes by CPU time, so other work on the machine disturbs it little.
"""

import json
import random
import resource
import shutil
import statistics
import sys
import time
from collections.abc import Callable
from pathlib import Path

from functions.burst.inputs import GENERATORS
from functions.burst.mix import MIX, Member
from functions.burst.serve import load

TOLERANCE = 0.03
MAX_ROUNDS = 6
SAMPLE_MS = 500


def fit(member: Member, folder: Path) -> int:
    generate, size = GENERATORS[member.module]
    handle = load(member.module, folder)
    for rounds_left in reversed(range(MAX_ROUNDS)):
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(parents=True)
        random.seed(0)
        generate(size, folder)
        took = median_cpu_ms(handle)
        if abs(took / member.cpu_ms - 1) < TOLERANCE or not rounds_left:
            break
        size = max(1, round(size * member.cpu_ms / took))
    print(f"{member.name}: {took:.0f} ms of CPU at size {size}", file=sys.stderr)
    return size


def median_cpu_ms(handle: Callable[[], object]) -> float:
    samples: list[float] = []
    while sum(samples) < SAMPLE_MS:
        before = _cpu_seconds()
        json.dumps(handle())
        samples.append((_cpu_seconds() - before) * 1000)
    return statistics.median(samples)


def _cpu_seconds() -> float:
    children = resource.getrusage(resource.RUSAGE_CHILDREN)
    return time.process_time() + children.ru_utime + children.ru_stime


if __name__ == "__main__":
    root = Path(sys.argv[1])
    sizes = {member.name: fit(member, root / member.name) for member in MIX if member.cpu_ms}
    (root / "sizes.json").write_text(json.dumps(sizes, indent=2))
