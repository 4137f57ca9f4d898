"""How fast `corelane simulate` is, from reading the trace to printing the table.

It counts CPU time, which other work on the machine disturbs less than it does wall time.
"""

import argparse
import random
import resource
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

from benchmarks.common import results
from harness.resources import STRATEGIES
from harness.tools import binary

CORES = 8
LEAST_CALLS_A_SECOND = 1_000_000
MOST_GROWTH = 12
GIVE_UP_SECONDS = 60


@dataclass(frozen=True)
class Case:
    name: str
    functions: int
    load: float
    # Calls that arrive at time 0. At a load of 1 the queue then stays about this long.
    backlog: int = 0


CASES = [
    Case("90% load", functions=100, load=0.9),
    Case("5,000 functions", functions=5000, load=0.9),
    Case("100,000 queued", functions=100, load=1, backlog=100_000),
]


def write_trace(path: Path, case: Case, calls: int) -> None:
    """Poisson arrivals, to functions that take from 10 ms to 1 s on average."""
    rng = random.Random(1)
    means = [0.01 * 100 ** rng.random() for _ in range(case.functions)]
    rate = case.load * CORES * case.functions / sum(means)
    now = 0.0
    with path.open("w") as trace:
        trace.write("arrival,function,duration\n")
        for call in range(calls):
            if call >= case.backlog:
                now += rng.expovariate(rate)
            function = rng.randrange(case.functions)
            duration = means[function] * rng.uniform(0.5, 1.5)
            trace.write(f"{now:.6f},team/function-{function},{duration:.6f}\n")


def cpu_seconds(trace: Path, strategy: str) -> float:
    flags = ["--trace", str(trace), "--strategy", strategy, "--cores", str(CORES), "--ideal"]
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    command = [str(binary("corelane")), "simulate", *flags]
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL, timeout=GIVE_UP_SECONDS)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def run(arguments: list[str]) -> results.Report:
    parser = argparse.ArgumentParser(prog="simulator", description=__doc__)
    parser.add_argument("--calls", type=int, default=200_000, help="in the smaller trace")
    parser.add_argument("--repeats", type=int, default=3, help="the quickest of them counts")
    args = parser.parse_args(arguments)

    rows = []
    misses = 0
    with tempfile.TemporaryDirectory() as folder:
        small, large = Path(folder, "small.csv"), Path(folder, "large.csv")
        for case in CASES:
            write_trace(small, case, args.calls)
            write_trace(large, case, 10 * args.calls)
            for strategy in STRATEGIES:
                try:
                    short, long = (
                        min(cpu_seconds(trace, strategy) for _ in range(args.repeats))
                        for trace in (small, large)
                    )
                except subprocess.TimeoutExpired:
                    misses += 1
                    rows.append([case.name, strategy, f"not done in {GIVE_UP_SECONDS} s", ""])
                    continue
                rate, growth = 10 * args.calls / long, long / short
                misses += rate < LEAST_CALLS_A_SECOND or growth > MOST_GROWTH
                rows.append([case.name, strategy, f"{rate:,.0f}", f"{growth:.1f}×"])

    header = ["Trace", "Strategy", "Calls a second", "Time against a tenth"]
    goal = f"the goal of {LEAST_CALLS_A_SECOND:,} calls a second and at most {MOST_GROWTH}×"
    failure = f"{misses} rows miss {goal}." if misses else None
    blocks = [
        f"{10 * args.calls:,} calls on {CORES} simulated cores.",
        results.table(header, rows, labels=2),
        failure or f"Every row meets {goal}.",
    ]
    return results.Report("The simulator's speed", blocks, failure)
