"""Schedulers that know more than a node can, and pause for free. They show what a trace allows."""

import functools
import heapq
import math
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Mapping, Sequence

from benchmarks.common.traces import Call

# The rank of a call that has run for so many milliseconds. The lowest runs.
Rank = Callable[[Call, int], float]
# From calls and their functions' idle times, it gives each call's response time.
Scheduler = Callable[[Sequence[Call], Mapping[str, float]], list[float]]


def millis(seconds: float) -> int:
    return round(1000 * seconds)


def clairvoyant(calls: Sequence[Call], idle: Mapping[str, float]) -> list[float]:
    """It knows each call's duration."""
    return responses(calls, lambda call, age: (millis(call.duration) - age) * idle[call.function])


def gittins(calls: Sequence[Call], idle: Mapping[str, float]) -> list[float]:
    """It knows all durations of a function in advance, but not which call has which.

    On one core with Poisson arrivals, no order that goes by a call's function and age has a lower
    mean stretch than the Gittins index weighted by `idle`.
    """
    durations: dict[str, Counter[int]] = defaultdict(Counter)
    for call in calls:
        durations[call.function][millis(call.duration)] += 1

    @functools.cache
    def time_for_each_finish(function: str, age: int) -> float:
        ends = sorted(item for item in durations[function].items() if item[0] > age)
        running, finished, spent, best = sum(count for _, count in ends), 0, 0, float("inf")
        for end, count in ends:
            spent += running * (end - age)
            age, running, finished = end, running - count, finished + count
            best = min(best, spent / finished)
        return best

    return responses(
        calls, lambda call, age: time_for_each_finish(call.function, age) * idle[call.function]
    )


def responses(calls: Sequence[Call], rank: Rank, cores: int = 2) -> list[float]:
    """Decides anew each millisecond."""
    coming = deque(enumerate(calls))
    waiting: list[tuple[float, int, int]] = []
    result, now = [0.0] * len(calls), 0
    while coming or waiting:
        while coming and millis(coming[0][1].arrival) <= now:
            index, call = coming.popleft()
            heapq.heappush(waiting, (rank(call, 0), index, 0))
        now += 1
        for _, index, age in [heapq.heappop(waiting) for _ in waiting[:cores]]:
            call = calls[index]
            if age + 1 < millis(call.duration):
                heapq.heappush(waiting, (rank(call, age + 1), index, age + 1))
            else:
                result[index] = (now - millis(call.arrival)) / 1000
    return result


def fluid(calls: Sequence[tuple[float, float, float]], cores: int) -> tuple[float, float]:
    """From each call's arrival, duration and CPU time, the mean stretch and response.

    Least CPU time left goes first, and a call takes only its share of a core.
    """
    coming = deque(calls)
    now = total = stretch = 0.0
    # The time that each has left, its share and its duration.
    active: list[tuple[float, float, float]] = []
    while coming or active:
        active.sort(key=lambda call: call[0] * call[1])
        free, speeds = float(cores), []
        for _, share, _ in active:
            speeds.append(min(1, free / share) if share else 1)
            free = max(0, free - share)
        ends = (call[0] / speed for call, speed in zip(active, speeds, strict=True) if speed)
        step = min([*ends, coming[0][0] - now if coming else math.inf])
        now, total = now + step, total + step * len(active)
        stretch += sum(step / duration for *_, duration in active)
        after = ((it[0] - step * v, *it[1:]) for it, v in zip(active, speeds, strict=True))
        active = [call for call in after if call[0] > 1e-9]
        while coming and coming[0][0] <= now + 1e-9:
            _, duration, cpu = coming.popleft()
            active.append((duration, cpu / duration, duration))
    return stretch / len(calls), total / len(calls)
