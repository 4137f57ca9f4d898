"""A short call that must pause a long one, beside the same call on an idle node."""

import statistics
import time
from collections.abc import Iterator

from benchmarks.overhead.pinning import pinned_node
from benchmarks.overhead.rows import Row, interleave
from harness.resources import function

CALLS, GAP_SECONDS = 10, 0.02
LONG = f"/spin?ms={(CALLS + 10) * GAP_SECONDS * 1000:.0f}"


def pause(rounds: int) -> Iterator[Row]:
    with pinned_node(function("short", minWarm=1), function("long", minWarm=1)) as node:
        connection = node.connect()

        def short_calls() -> float:
            millis = []
            for _ in range(CALLS):
                time.sleep(GAP_SECONDS)
                began = time.perf_counter()
                connection.request("POST", "/fn/default/short/spin?ms=10")
                reply = connection.getresponse()
                reply.read()
                millis.append((time.perf_counter() - began) * 1000)
                assert reply.status == 200
            return statistics.median(millis)

        def beside_a_long_one() -> float:
            long = node.send("long", LONG)
            millis = short_calls()
            assert long.result().timings["paused"] > 0
            return millis

        short_calls()
        node.call("long", LONG)
        ours, idle = interleave(rounds, beside_a_long_one, short_calls)
    yield Row("a 10 ms call that pauses a long one", "on an idle node", "ms", ours, idle, 1.1)
