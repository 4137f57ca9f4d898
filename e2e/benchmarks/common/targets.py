"""Simulated ratios, beside the most that each may be."""

import argparse
import random
from collections.abc import Iterable
from typing import NamedTuple

from benchmarks.common.results import table


class Target(NamedTuple):
    work: str
    measure: str
    ratio: float
    # One that only shows what is possible has none.
    most: float | None = None


def parse(
    parser: argparse.ArgumentParser, arguments: list[str]
) -> tuple[argparse.Namespace, range]:
    """Adds the options that choose the seeds, and gives those too."""
    parser.add_argument("--seed", type=int, default=random.randrange(10**6), help="the first")
    parser.add_argument("--repetitions", type=int, default=20)
    options = parser.parse_args(arguments)
    return options, range(options.seed, options.seed + options.repetitions)


def verdicts(targets: Iterable[Target]) -> str:
    cells = (
        (work, measure, f"{ratio:.3f}", f"{most:.2f}", "met" if ratio <= most else "missed")
        if most
        else (work, measure, f"{ratio:.3f}", "", "")
        for work, measure, ratio, most in targets
    )
    return table(["Work", "Measure", "Ratio", "At most", "Target"], cells, labels=2)
