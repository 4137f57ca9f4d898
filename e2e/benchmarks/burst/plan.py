"""Which runs there are, in what order, and how long they take."""

import math
from dataclasses import dataclass
from pathlib import Path

from functions.burst.mix import LONG, MIX, Member

FULLY_WARM = "Shared-warm"
# Reports list them so.
LABELS = ["FIFO", "SEPT", "EECT", "RECT", "FC", "Shared", FULLY_WARM]
FRESH_NODE_SECONDS = 20


@dataclass(frozen=True)
class Experiment:
    name: str
    title: str
    intensity: int
    labels: list[str]
    long_weight: float = 1
    pool_gib: int | None = None


EXPERIMENTS = [
    Experiment("120", "Intensity 120", 120, LABELS),
    Experiment("60", "Intensity 60", 60, LABELS),
    Experiment("30", "Intensity 30", 30, LABELS),
    # With so few long calls it takes this intensity to overload the node.
    Experiment("fairness", "Fairness: 1% long calls at intensity 240", 240, ["SEPT", "FC"], 0.1),
    Experiment("small-pool", "A 4Gi pool at intensity 60", 60, ["FC", "Shared"], pool_gib=4),
]


@dataclass(frozen=True)
class Settings:
    directory: Path
    cores: int
    window: int
    pool_gib: int


@dataclass(frozen=True)
class Run:
    settings: Settings
    experiment: Experiment
    label: str
    seed: int

    def __str__(self) -> str:
        return f"{self.experiment.title}, {self.label}, seed {self.seed}"

    @property
    def strategy(self) -> str:
        return self.label.removesuffix("-warm")

    @property
    def pool_gib(self) -> int:
        return self.experiment.pool_gib or self.settings.pool_gib

    def file(self, kind: str) -> Path:
        return self.settings.directory / self.experiment.name / f"{self.label}-{self.seed}.{kind}"

    @property
    def is_done(self) -> bool:
        """The trace is the last file that a run writes."""
        return self.file("trace.csv").exists()

    def can_follow(self, last: "Run | None") -> bool:
        """Whether the last run leaves the node as the paper's warm-up would."""
        # FC would count the last burst's calls, and Shared would inherit its sandboxes.
        if not last or self.label in ("FC", "Shared") or last.pool_gib != self.pool_gib:
            return False
        return (last.strategy == "Shared") == (self.strategy == "Shared")

    def calls(self, member: Member) -> float:
        total = 1.1 * self.settings.cores * self.experiment.intensity * self.settings.window / 60
        weight = self.experiment.long_weight
        return total * (weight if member is LONG else 1) / (len(MIX) - 1 + weight)

    def min_warm(self, member: Member) -> int:
        """When fully warm, a generous bound on how many of its calls overlap."""
        if self.label != FULLY_WARM:
            return 0
        # At worst every long call is still running, and some others with them.
        slowdown = 1 + 1.3 * self.calls(LONG) / self.settings.cores
        seconds = (member.cpu_ms * slowdown + member.waiting_ms) / 1000
        mean = self.calls(member) / self.settings.window * seconds
        return math.ceil(min(self.calls(member), mean + 3 * math.sqrt(mean) + 2))

    def seconds(self, last: "Run | None") -> float:
        """An estimate, with set-up."""
        shared = self.strategy == "Shared"
        work = sum(self.calls(m) * (m.cpu_ms if shared else m.idle_ms) for m in MIX) / 1000
        burst = max(self.settings.window, work / self.settings.cores) + LONG.idle_ms / 2000
        warming = sum(map(self.min_warm, MIX)) * 0.15
        return burst + warming + (0 if self.can_follow(last) else FRESH_NODE_SECONDS)


def plan(settings: Settings, experiments: list[str], labels: list[str], seeds: range) -> list[Run]:
    """FC goes first, so that the other four policies can follow it on the same node."""
    return [
        Run(settings, experiment, label, seed)
        for seed in seeds
        for experiment in EXPERIMENTS
        if experiment.name in experiments
        for label in sorted(experiment.labels, key=lambda label: label != "FC")
        if label in labels
    ]


def minutes(runs: list[Run]) -> float:
    return sum(run.seconds(last) for last, run in zip([None, *runs], runs, strict=False)) / 60
