"""Which runs there are, in what order, and what each needs."""

import csv
import math
from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate
from pathlib import Path

from benchmarks.burst.experiments import (
    EXPERIMENTS,
    FULLY_WARM,
    POLICIES,
    Burst,
    Experiment,
    Replay,
)
from benchmarks.common import traces
from functions.burst.mix import LONG, MIX
from harness.cli import corelane

IDLE_CALLS = 3
# For estimates, in seconds.
UNPACKING, SANDBOX_START, BETWEEN_RUNS = 7, 0.1, 2
ONE_CALL_TO_EACH = sum(member.idle_ms for member in MIX) / 1000


@dataclass(frozen=True)
class Settings:
    directory: Path
    cores: int
    window: int
    pool_gib: int
    azure: Path | None


@dataclass(frozen=True)
class Run:
    settings: Settings
    experiment: Experiment
    label: str
    seed: int

    def __str__(self) -> str:
        return f"{self.experiment.title}; {self.label}, seed {self.seed}"

    @property
    def strategy(self) -> str:
        return self.label.removesuffix("-warm")

    @property
    def pool_gib(self) -> int:
        return self.experiment.pool_gib or self.settings.pool_gib

    @property
    def is_replay(self) -> bool:
        return isinstance(self.experiment.workload, Replay)

    def file(self, kind: str) -> Path:
        return self.settings.directory / self.experiment.name / f"{self.label}-{self.seed}.{kind}"

    @property
    def idle_file(self) -> Path:
        return self.file("idle.csv") if self.is_replay else self.settings.directory / "idle.csv"

    @property
    def is_done(self) -> bool:
        """The recording is the last file that a run writes."""
        return self.file("recording.csv").exists()

    def can_follow(self, last: "Run | None") -> bool:
        """Whether the last run leaves the node as the paper's warm-up would."""
        if not last or self.is_replay or last.is_replay or last.pool_gib != self.pool_gib:
            return False
        if self.label == FULLY_WARM:
            return last.label == "Shared"
        # FC would count the last burst's calls.
        return self.label in POLICIES and self.label != "FC" and last.label in POLICIES

    @cached_property
    def workload_flags(self) -> list[object]:
        """For `corelane bench` and `simulate`. A replay's trace is written on first use."""
        workload, settings = self.experiment.workload, self.settings
        if isinstance(workload, Burst):
            return [
                *("--intensity", workload.intensity, "--window", f"{settings.window}s"),
                *("--frequency", f"{LONG.name}={workload.long_weight}", "--seed", self.seed),
            ]
        window = math.ceil(settings.window * workload.share_of_window)
        work = workload.load * settings.cores * window
        if workload.azure:
            assert settings.azure
            calls = traces.from_azure(settings.azure, work, window, self.seed)
        else:
            calls = traces.by_payload(work, window, self.seed)
        traces.write(calls, self.file("sent.csv"), self.idle_file)
        return ["--trace", self.file("sent.csv")]

    @cached_property
    def min_warm(self) -> dict[str, int]:
        """For each function. Fully warm is well over the most calls that should overlap."""
        if self.label != FULLY_WARM:
            return dict.fromkeys(self._ideal_calls, self.settings.cores if self.is_replay else 0)
        counts = {}
        for name, calls in self._ideal_calls.items():
            steps = sorted(step for start, end in calls for step in ((start, 1), (end, -1)))
            peak = max(accumulate(change for _, change in steps))
            counts[name] = min(len(calls), math.ceil(1.5 * peak) + 3)
        return counts

    def seconds(self, last: "Run | None") -> float:
        """An estimate, with set-up."""
        burst = max(end for calls in self._ideal_calls.values() for _, end in calls)
        set_up = BETWEEN_RUNS + SANDBOX_START * sum(self.min_warm.values())
        if not self.is_replay and not self.can_follow(last):
            set_up += UNPACKING + ONE_CALL_TO_EACH
        if not last and not self.idle_file.exists():
            set_up += (IDLE_CALLS + 1) * ONE_CALL_TO_EACH
        return burst + set_up

    @cached_property
    def _ideal_calls(self) -> dict[str, list[tuple[float, float]]]:
        """When each function's calls arrive and end, on a node with no overheads."""
        output = corelane(
            *("simulate", *self.workload_flags, "--cores", self.settings.cores, "--ideal"),
            *("--strategy", self.strategy if self.label in POLICIES else "Shared", "--calls", "-"),
        )
        calls = defaultdict(list)
        for row in csv.DictReader(output.splitlines()):
            calls[row["function"]].append((float(row["arrival"]), float(row["finish"])))
        return calls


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


def minutes(runs: list[Run], last: Run | None = None) -> float:
    return sum(run.seconds(before) for before, run in zip([last, *runs], runs, strict=False)) / 60
