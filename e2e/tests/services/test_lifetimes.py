"""How many sandboxes a function gets, when they are ready, and what they do while idle."""

import os
import time
from contextlib import suppress

import pytest

from harness import footprint
from harness.calls import queued, running
from harness.resources import function, policy
from harness.services import waiter

ALLOWED = policy(allowThrottled={"namespaces": ["default"]})


def warm(node, name="a"):
    return node.status(name)["warmSandboxes"]


def quota(sandbox):
    """Microseconds in each 100 ms, or None."""
    in_v1 = footprint.CGROUPS / "cpu" / sandbox.parent.name / sandbox.name / "cpu.cfs_quota_us"
    value = (in_v1 if in_v1.exists() else sandbox / "cpu.max").read_text().split()[0]
    return None if value in ("-1", "max") else int(value)


@pytest.mark.parametrize("strategy", ["Adaptive", "FIFO", "Shared"])
def test_calls_beyond_max_sandboxes_wait_and_let_others_pass(serve, strategy):
    limited = function("a", maxSandboxes=1, timeout="5m")
    node = serve(policy(strategy=strategy), limited, function("b"), cores=2)
    holder = running(node, "a")
    waiting = queued(node, "a")
    assert node.call("b").status == 200
    assert (warm(node), node.status()["waitingCalls"]) == (1, 1)
    holder.cancel()
    assert waiting.result().status == 200


def test_a_new_revision_takes_over_at_max_sandboxes(serve):
    def revision(name):
        return function("a", env={"NAME": name}, minWarm=3, maxSandboxes=3)

    node = serve(revision("old"))
    node.apply(revision("new"))

    def has_taken_over():
        # Those that still run on a second look all ran at one moment.
        assert sum(bool(footprint.members(it)) for it in footprint.sandboxes(node)) <= 4
        return node.call("a", "/info").json["env"]["NAME"] == "new" and warm(node) == 3

    node.wait("the new revision", has_taken_over)


def test_idle_sandboxes_go_down_to_min_warm(serve):
    brief = {"idleTimeout": "300ms", "timeout": "5s"}
    functions = [function("a", minWarm=1, **brief), function("b", **brief), function("c")]
    node = serve(policy(strategy="Shared"), *functions)

    def all_end_in_time():
        calls = [node.send(name, "/sleep?ms=300") for name in "aaabc"]
        outcomes = {reply.error or reply.status for reply in (call.result() for call in calls)}
        assert outcomes <= {200, "Timeout"}
        return outcomes == {200}

    node.wait("calls that leave their sandboxes idle", all_end_in_time)
    node.wait("them to go", lambda: [warm(node, name) for name in "abc"] == [1, 0, 1])
    node.wait("b to get SIGTERM", lambda: "terminated" in node.logs)
    assert not node.call("a").cold


def test_a_throttled_sandbox_keeps_a_small_share_and_gets_all_for_a_call(serve):
    # It leaves no time for work after a reply, in which any sandbox may have a whole core.
    allowed = policy(strategy="FC", allowThrottled={"namespaces": ["default"]})
    node = serve(allowed, function("a", whenIdle="Throttled", minWarm=1, timeout="5m"))
    (sandbox,) = footprint.sandboxes(node)
    assert node.call("a", "/background").status == 200
    node.wait("the quota", lambda: quota(sandbox) == 1000)
    (thread_group,) = footprint.members(sandbox)
    before, began = footprint.cpu_seconds(thread_group), time.monotonic()
    node.wait("the thread to get on", lambda: footprint.cpu_seconds(thread_group) > before + 0.025)
    used = footprint.cpu_seconds(thread_group) - before
    assert used < 0.05 + (time.monotonic() - began) * 0.02
    assert not footprint.is_frozen(sandbox)

    call = running(node, "a")
    node.wait("the quota to be lifted", lambda: quota(sandbox) is None)
    call.cancel()


def test_throttling_needs_the_policy_s_leave(serve):
    throttled = function("a", whenIdle="Throttled")
    node = serve(ALLOWED, throttled)
    assert node.call("a").status == 200
    node.apply(throttled)
    node.wait("its sandbox to go", lambda: not footprint.sandboxes(node))
    reply = node.call("a")
    assert (reply.error, reply.not_started) == ("NotAllowed", True)
    assert "allowThrottled" in reply.text


def test_calls_wait_for_the_readiness_path(serve):
    never = function("never", readinessPath="/echo?status=503", startupTimeout="2s")
    node = serve(waiter("a", env={"UNREADY_PROBES": 5}, readinessPath="/ready"), never)
    assert node.call("a", "/unready_probes").json["result"] == 0
    reply = node.call("never")
    assert (reply.error, reply.not_started) == ("StartupTimeout", True)
    assert "readinessPath" in reply.text


def test_short_calls_pass_starts_that_never_end(serve):
    endless = {"env": {"PROBE_NEVER_LISTEN": 1}, "startupTimeout": "1h"}
    node = serve(function("short", minWarm=1), function("a", **endless), function("b", **endless))
    assert node.call("short").status == 200
    starts = [node.send(name) for name in "ab"]
    node.wait("both to start", lambda: len(footprint.sandboxes(node)) == 3)
    assert node.call("short").status == 200
    assert node.status()["waitingCalls"] == 2
    for start in starts:
        start.cancel()


def test_a_slow_start_borrows_an_idle_core_until_a_call_wants_it(serve):
    endless = function("slow", env={"PROBE_NEVER_LISTEN": 1}, startupTimeout="1h")
    node = serve(endless, function("a", timeout="5m"), cores=2)
    start = node.send("slow")
    (sandbox,) = node.wait("the start", lambda: footprint.sandboxes(node))

    def cores():
        with suppress(ProcessLookupError):
            return [len(os.sched_getaffinity(pid)) for pid in footprint.members(sandbox)]

    node.wait("it to borrow", lambda: cores() == [2])
    call = running(node, "a")
    node.wait("it to give the core back", lambda: cores() == [1])
    call.cancel()
    start.cancel()
