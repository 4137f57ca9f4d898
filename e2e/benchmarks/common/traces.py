"""Made-up and recorded traffic, as traces that the probe can stand in for."""

import csv
import random
import statistics
import tempfile
from collections import Counter, defaultdict
from pathlib import Path
from typing import NamedTuple

from harness.cli import corelane

LONGEST_AZURE_CALL = 20
AZURE_MINUTES = 470
SHORTEST_IDLE_TIME = 0.01


class Call(NamedTuple):
    arrival: float
    function: str
    duration: float
    bytes: int = 0


class TooLittleWork(SystemExit):
    pass


def by_payload(work: float, window: int, seed: int) -> list[Call]:
    """`work` seconds of one function that takes 1 ms for each kB, from 10 kB to 1 MB."""
    rng = random.Random(seed)
    calls = []
    while work > 0:
        kilobytes = round(10 * 100 ** rng.random())
        calls.append(Call(rng.uniform(0, window), "convert", kilobytes / 1000, kilobytes * 1000))
        work -= kilobytes / 1000
    return sorted(calls)


def from_azure(
    invocations: Path, work: float, window: int, seed: int, with_busiest: bool = True
) -> list[Call]:
    """A window that the seed picks, without its slow functions, thinned to `work` seconds.

    Calls are dropped at random, so the mix stays the trace's, as on one node behind a balancer.
    """
    rng = random.Random(seed)
    with tempfile.NamedTemporaryFile("r", suffix=".csv") as drawn:
        corelane(
            *("simulate", "--trace", invocations, "--seed", seed, "--save-trace", drawn.name),
            *("--from", f"{rng.randrange(AZURE_MINUTES)}m", "--window", f"{window}s"),
            *("--strategy", "FIFO", "--cores", 1, "--ideal"),
        )
        rows = list(csv.DictReader(Path(drawn.name).read_text().splitlines()))
    left_out = {row["function"] for row in rows if float(row["duration"]) >= LONGEST_AZURE_CALL}
    if not with_busiest:
        left_out.add(Counter(row["function"] for row in rows).most_common(1)[0][0])
    rng.shuffle(rows)
    calls = []
    for row in (row for row in rows if row["function"] not in left_out):
        # The probe spins for whole milliseconds, and a function's name is a DNS label.
        duration = max(0.001, round(float(row["duration"]), 3))
        calls.append(Call(float(row["arrival"]), f"f-{row['function'][-8:]}", duration))
        if (work := work - duration) <= 0:
            return sorted(calls)
    raise TooLittleWork(f"The window that seed {seed} picks in {invocations} has too little work")


def idle_times(calls: list[Call]) -> dict[str, float]:
    """A function's is the median of its durations."""
    durations = defaultdict(list)
    for call in calls:
        durations[call.function].append(call.duration)
    return {f: max(SHORTEST_IDLE_TIME, statistics.median(d)) for f, d in durations.items()}


def write(calls: list[Call], trace: Path, idle: Path) -> None:
    trace.parent.mkdir(parents=True, exist_ok=True)
    with trace.open("w") as calls_file, idle.open("w") as idle_file:
        csv.writer(calls_file).writerows([Call._fields, *calls])
        csv.writer(idle_file).writerows([("function", "idle"), *idle_times(calls).items()])
