"""What is sent, under which strategies, and what Adaptive aims at."""

from dataclasses import dataclass, field

POLICIES = ["FIFO", "SEPT", "EECT", "RECT", "FC"]
FULLY_WARM = "Shared-warm"
OTHERS = [*POLICIES, FULLY_WARM]
LABELS = [*POLICIES, "Shared", FULLY_WARM, "Adaptive"]
# Plain stretch divides all of a function's calls by one time, so it cannot tell them apart.
OWN_STRETCH = "mean stretch over each call's own time"


@dataclass(frozen=True)
class Burst:
    """The burst mix, after the paper's warm-up."""

    intensity: int
    long_weight: float = 1


@dataclass(frozen=True)
class Replay:
    """A trace that the probe spins through, on a node with warm sandboxes but no history."""

    load: float
    share_of_window: float
    azure: bool = False


@dataclass(frozen=True)
class Target:
    """The most that a figure of Adaptive's may be, over the best of the others'."""

    figure: str
    ratio: float
    others: list[str] = field(default_factory=OTHERS.copy)


@dataclass(frozen=True)
class Experiment:
    name: str
    title: str
    workload: Burst | Replay
    labels: list[str]
    targets: list[Target] = field(default_factory=list)
    pool_gib: int | None = None


def _means(stretch: float, response: float) -> list[Target]:
    return [Target("mean stretch", stretch), Target("mean response", response)]


_TAIL = [Target("p99 response", 1.15, [FULLY_WARM]), Target("length", 1.05, [FULLY_WARM])]
_REPLAYED = [*OTHERS, "Adaptive"]

EXPERIMENTS = [
    Experiment("120", "Intensity 120", Burst(120), LABELS, _means(1 / 3, 0.65) + _TAIL),
    Experiment("60", "Intensity 60", Burst(60), LABELS, _means(1 / 2, 0.8)),
    Experiment("30", "Intensity 30", Burst(30), LABELS, _means(1, 1.03)),
    Experiment(
        "payload",
        "Time follows payload size, at 150% load",
        Replay(1.5, 1 / 3),
        _REPLAYED,
        [Target(OWN_STRETCH, 1 / 3), *_means(1 / 3, 0.7)],
    ),
    Experiment(
        "azure",
        "An Azure 2019 window at 130% load",
        Replay(1.3, 1 / 2, azure=True),
        _REPLAYED,
        [Target(OWN_STRETCH, 0.6), *_means(0.6, 1)],
    ),
    # With so few long calls it takes this intensity to overload the node.
    Experiment(
        "fairness",
        "Fairness: 1% long calls at intensity 240",
        Burst(240, long_weight=0.1),
        ["SEPT", "FC", "Adaptive"],
    ),
    Experiment(
        "small-pool",
        "A 4Gi pool at intensity 60",
        Burst(60),
        ["FC", "Shared", "Adaptive"],
        pool_gib=4,
    ),
]
