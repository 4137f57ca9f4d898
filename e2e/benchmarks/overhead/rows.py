"""A measure beside its baseline, taken in turns."""

import statistics
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import TypeVar

from benchmarks.common import results

T = TypeVar("T")


@dataclass(frozen=True)
class Row:
    measure: str
    baseline: str
    unit: str
    # One figure for each round.
    ours: Sequence[float]
    theirs: Sequence[float]
    target: float
    is_floor: bool = False

    def cells(self) -> list[str]:
        ours, theirs = statistics.median(self.ours), statistics.median(self.theirs)
        ratios = [a / b for a, b in zip(self.ours, self.theirs, strict=True) if b > 0]
        low, _, high = statistics.quantiles(ratios)
        ratio = ours / theirs
        met = ratio >= self.target if self.is_floor else ratio <= self.target
        return [
            self.measure,
            self.baseline,
            *(f"{_figure(it)} {self.unit}" for it in (ours, theirs)),
            f"{ratio:.2f}",
            f"{low:.2f}–{high:.2f}",
            f"{'≥' if self.is_floor else '≤'} {self.target:g}",
            "met" if met else "missed",
        ]


def interleave(rounds: int, *samplers: Callable[[], T]) -> list[list[T]]:
    """Gives each sampler's results. They take turns, so that drift touches all alike."""
    results_by_round = [[sample() for sample in samplers] for _ in range(rounds)]
    return [list(column) for column in zip(*results_by_round, strict=True)]


def percentile(values: Sequence[float], percent: int) -> float:
    return statistics.quantiles(values, n=100, method="inclusive")[percent - 1]


def tabulate(rows: Iterable[Row]) -> str:
    header = ["Measure", "Baseline", "Corelane", "Baseline", "Ratio", "Quartiles", "Target", ""]
    return results.table(header, (row.cells() for row in rows), labels=2)


def _figure(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"
