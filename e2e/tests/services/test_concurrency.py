"""Many calls in one sandbox, on an asynchronous Python server."""

import os
import re
import signal
from contextlib import suppress
from itertools import pairwise

import pytest

from harness import footprint, runtimes
from harness.calls import abandon, begun, queued, running, short_timeout, wait_for_queue
from harness.resources import function, policy
from harness.services import waiter

IMPATIENT = {"Corelane-Timeout": "300ms"}


def instance(node):
    return node.call("a", "/wait").json["instance"]


@pytest.mark.parametrize("strategy", ["Adaptive", "Shared"])
def test_two_sandboxes_hold_two_hundred_waits(serve, strategy):
    concurrent = waiter("a", concurrency=100, maxSandboxes=2, timeout="5m")
    node = serve(policy(strategy=strategy), concurrent)
    calls = [node.send("a", "/wait?seconds=1") for _ in range(200)]
    assert [call.result().status for call in calls] == [200] * 200

    calls = [node.send("a", "/hold?gate=g&log=holding") for _ in range(200)]
    node.wait("all to run at once", lambda: node.logs.count("stdout] holding") == 200)
    assert len(footprint.sandboxes(node)) == 2
    for call in calls:
        call.cancel()


def test_a_full_sandbox_gets_no_more_and_a_second_starts(serve):
    node = serve(function("a", concurrency=2, maxSandboxes=2, timeout="5m"))
    calls = [running(node, "a") for _ in range(4)]
    assert len(footprint.sandboxes(node)) == 2
    fifth = queued(node, "a")
    calls[0].release()
    assert fifth.result().status == 200


def test_a_cancelled_call_leaves_its_neighbours_and_its_sandbox_alive(serve):
    node = serve(waiter("a", concurrency=10, maxSandboxes=1, timeout="5m"))
    neighbour, cancelled = begun(node, "a", "/hold?gate=g"), begun(node, "a", "/hold?gate=h")
    cancelled.cancel()
    assert node.call("a", "/hold?gate=h", headers=IMPATIENT).error == "DeadlineExceeded"
    assert node.call("a", "/wait?seconds=0.5").status == 200
    assert node.call("a", "/release?gate=h").status == 200
    first = node.call("a", "/release?gate=g").json["instance"]
    assert neighbour.result().json["instance"] == first


def test_a_timeout_spares_the_neighbours_and_then_replaces_the_sandbox(serve):
    node = serve(function("a", concurrency=10, maxSandboxes=1, timeout="5m"))
    neighbour = running(node, "a")
    (sandbox,) = footprint.sandboxes(node)
    members = footprint.members(sandbox)
    with short_timeout(node, "a", "500ms"):
        assert node.call("a", "/sleep?ms=3600000").error == "Timeout"
    successor = queued(node, "a")
    assert all(map(footprint.is_alive, members)), "the neighbour is still in it"
    neighbour.cancel()
    assert successor.result().cold
    assert not any(map(footprint.is_alive, members))


def test_a_neighbour_finishes_after_another_call_timed_out(serve):
    node = serve(function("a", concurrency=10, maxSandboxes=1, timeout="5m"))
    neighbour = running(node, "a")
    with short_timeout(node, "a", "200ms"):
        assert node.call("a", "/sleep?ms=3600000").error == "Timeout"
    neighbour.release()
    assert neighbour.result().status == 200


def test_a_stuck_sandbox_is_replaced_although_every_caller_leaves_before_the_timeout(serve):
    node = serve(waiter("a", concurrency=10, maxSandboxes=1))
    first = instance(node)
    with short_timeout(node, "a", "3s"):
        abandon(node, "a", "/freeze")
    node.wait("it to go", lambda: node.status("a")["warmSandboxes"] == 0)
    assert instance(node) != first


def test_a_crash_ends_every_call_in_the_sandbox(serve):
    node = serve(function("a", concurrency=10, maxSandboxes=1, timeout="5m"))
    neighbour = running(node, "a")
    assert node.call("a", "/crash").error == neighbour.result().error == "Crashed"
    assert node.call("a").status == 200


def test_log_lines_name_no_call(serve):
    node = serve(function("a", concurrency=10, maxSandboxes=1, timeout="5m"))
    neighbour = running(node, "a")
    assert node.call("a", "/log?message=whose").status == 200
    node.wait("the line", lambda: "whose" in node.logs)
    assert set(re.findall(r"^\[default/a \w+ (\S+) stdout\]", node.logs, re.MULTILINE)) == {"-"}
    neighbour.cancel()


def test_the_five_policies_keep_one_call_to_a_sandbox(serve):
    node = serve(policy(strategy="FC"), function("a", concurrency=10, maxSandboxes=1), cores=2)
    calls = [node.send("a", "/sleep?ms=100") for _ in range(5)]
    spans = sorted((it["start"], it["end"]) for it in (call.result().json for call in calls))
    assert all(one[1] <= other[0] for one, other in pairwise(spans))


def test_a_lambda_image_keeps_one_call_to_a_sandbox(serve):
    node = serve(runtimes.aws("a", concurrency=10, maxSandboxes=1, timeout="5m"))
    first = runtimes.order(node, "a", log="begun", sleep=3600)
    node.wait("the call to run", lambda: "begun" in node.logs)
    second = runtimes.order(node, "a")
    wait_for_queue(node, 1)
    (sandbox,) = footprint.sandboxes(node)
    for pid in footprint.members(sandbox):
        with suppress(ProcessLookupError):
            os.kill(pid, signal.SIGKILL)
    assert first.result().error == "Crashed"
    assert second.result().status == 200
