"""Adaptive on a core that other processes keep busy."""

import os
import subprocess
import sys
from itertools import pairwise

import pytest

from harness.resources import function

pytestmark = pytest.mark.alone

NEIGHBOURS = 5
# It stops by itself, should the test be killed.
SPIN = "import time\nwhile time.process_time() < 60: pass"


@pytest.fixture
def crowded(serve):
    node = serve(function("probe", minWarm=6))
    # Kernels that share a core between sessions then give each its own part.
    command = [sys.executable, "-c", SPIN]
    neighbours = [subprocess.Popen(command, start_new_session=True) for _ in range(NEIGHBOURS)]
    try:
        for neighbour in neighbours:
            os.sched_setaffinity(neighbour.pid, node.cpus)
        yield node
    finally:
        for neighbour in neighbours:
            neighbour.kill()
            neighbour.wait()


def test_computing_calls_do_not_pass_for_waiting_ones(crowded):
    def never_side_by_side():
        assert crowded.call("probe", "/spin?ms=60").status == 200
        calls = [crowded.send("probe", "/spin?ms=60") for _ in range(4)]
        replies = [call.result() for call in calls]
        # One may pause another that overruns, which is no lending.
        spans = [(reply.json["start"], reply.json["end"], reply.timings) for reply in replies]
        unpaused = sorted(span[:2] for span in spans if "paused" not in span[2])
        return len(unpaused) > 2 and all(a[1] <= b[0] for a, b in pairwise(unpaused))

    crowded.wait("calls to run one at a time", never_side_by_side)


def test_waiting_calls_still_share_the_core(crowded):
    def all_overlap():
        calls = [crowded.send("probe", "/sleep?ms=1000") for _ in range(6)]
        replies = [call.result().json for call in calls]
        return max(reply["start"] for reply in replies) < min(reply["end"] for reply in replies)

    crowded.wait("six calls at once", all_overlap)
