"""What Corelane costs a call, with each measure beside its baseline."""

import argparse
import shutil
import sys

from benchmarks.common import results
from benchmarks.overhead import capacity, cold, command, memory, pausing, warm
from benchmarks.overhead.pinning import DIRECTORY
from benchmarks.overhead.rows import Row, tabulate

PARTS = {
    part.__name__: part
    for part in (
        warm.plain,
        warm.secure,
        warm.round_robin,
        warm.aws,
        warm.large,
        pausing.pause,
        cold.starts,
        cold.disturbance,
        capacity.decisions,
        command.invoke,
    )
}
REPORTS = {"memory": memory.report, "capacity": capacity.report}
ALL = [*PARTS, *REPORTS]


def run(arguments: list[str]) -> results.Report:
    parser = argparse.ArgumentParser(prog="overhead", description=__doc__)
    parser.add_argument("--rounds", type=int, default=20, help="how often each side is measured")
    parser.add_argument("--parts", nargs="+", choices=ALL, default=ALL)
    options = parser.parse_args(arguments)
    shutil.rmtree(DIRECTORY, ignore_errors=True)
    DIRECTORY.mkdir(parents=True)
    if {"decisions", "capacity"} & set(options.parts):
        capacity.build()
    rows: list[Row] = []
    tables = []
    for name in options.parts:
        print(f"Measuring: {name}", file=sys.stderr)
        if name in PARTS:
            rows += PARTS[name](options.rounds)
        else:
            tables += [f"## {name.capitalize()}", REPORTS[name]()]
    ratios = [f"Medians of {options.rounds} rounds.", tabulate(rows)] if rows else []
    return results.Report("Overhead", [*ratios, *tables])
