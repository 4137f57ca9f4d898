"""What a call leaves running gets done, in room that no call wants."""

import json
import time
import uuid

import pytest

from harness import footprint, runtimes
from harness.calls import begun, held_file, in_time, running
from harness.client import PATIENCE
from harness.local import CALLS_DONE
from harness.resources import function, policy

BOTH = pytest.mark.parametrize("strategy", ["Adaptive", "Shared"])
# For the tests that wait until the window for such work has ended.
WINDOW = "20s"


def fastapi(name, **spec):
    return runtimes.python(name, "uvicorn @.fastapi_app:app --port=8080", **spec)


def leave(node, name, **order):
    """Gives a condition that holds once FastAPI has done the order as a background task."""
    marker = uuid.uuid4().hex
    body = json.dumps(order).encode()
    headers = {"Content-Type": "application/json"}
    assert node.call(name, f"/later?done={marker}", body=body, headers=headers).status == 200
    return lambda: f"stdout] done {marker}" in node.logs


def spinning(node):
    """Leaves a thread computing in the node's only sandbox, and gives that."""
    assert in_time(node, "busy", "/background").status == 200
    (sandbox,) = footprint.sandboxes(node)
    return sandbox


def used(sandbox):
    return sum(map(footprint.cpu_seconds, footprint.members(sandbox)))


@BOTH
def test_computing_timers_and_calls_are_done_despite_idle_timeout(serve, strategy):
    node = serve(policy(strategy=strategy), fastapi("shop", idleTimeout="3s"), function("mail"))
    orders = [{"sleep": 10}, {"spin": 2}, {"sleep": 1, "call": "/fn/default/mail/?log=sent"}]
    left = [leave(node, "shop", **order) for order in orders]
    node.wait("the work", lambda: all(is_done() for is_done in left))
    assert "stdout] sent" in node.logs
    assert not node.call("shop", "/docs", method="GET").cold


def test_a_new_revision_serves_at_once_and_the_old_one_finishes(serve):
    node = serve(fastapi("shop", timeout=WINDOW))
    is_done, file = leave(node, "shop", hold="work"), held_file(node, "work")
    (sandbox,) = footprint.sandboxes(node)
    node.apply(function("shop"))
    node.wait("the new revision", lambda: "now serves revision" in node.stderr)
    file.unlink()
    node.wait("the old sandbox to go", lambda: not footprint.members(sandbox))
    assert is_done()


@BOTH
def test_it_takes_at_most_two_percent_from_a_call(serve, strategy):
    node = serve(policy(strategy=strategy), function("busy"), function("other", timeout="10m"))
    sandbox = spinning(node)
    node.wait("it to get a core", lambda: used(sandbox) > 0.5)
    call = begun(node, "other", "/spin?ms=600000")
    before, began = used(sandbox), time.monotonic()
    node.wait("it to get on even so", lambda: used(sandbox) >= before + 0.06)
    # The counter moves in steps of 10 ms, for user and for system time.
    assert used(sandbox) - before - 0.02 <= 0.02 * (time.monotonic() - began)
    call.cancel()


def test_it_has_the_core_of_a_call_that_only_waits(serve):
    node = serve(function("busy"), function("other", timeout="10m"))
    sandbox = spinning(node)
    call = running(node, "other")
    before = used(sandbox)
    # Throttled for as long as it may be, it would get less.
    node.wait("it to get a core", lambda: used(sandbox) > before + 3.5)
    call.cancel()


def test_the_window_ends_at_timeout_and_the_log_says_what_was_left(serve):
    node = serve(function("busy", timeout="1s"))
    sandbox = spinning(node)
    node.wait("the notice", lambda: "this sandbox was still at work" in node.logs)
    node.wait("it to freeze", lambda: footprint.is_frozen(sandbox))


def test_a_call_that_needs_its_memory_stops_it_and_the_log_says_so(serve):
    node = serve(policy(memoryPool="256Mi"), function("busy"), function("other"))
    spinning(node)
    assert node.call("other").status == 200
    node.wait("the notice", lambda: "a call needs this sandbox's room" in node.logs)
    assert "still at work" not in node.logs


def test_a_draining_node_waits_for_it(serve):
    node = serve(fastapi("shop", timeout=WINDOW))
    is_done, file = leave(node, "shop", hold="work"), held_file(node, "work")
    node.process.terminate()
    node.wait("the drain", lambda: CALLS_DONE in node.stderr)
    file.unlink()
    assert node.process.wait(PATIENCE) == 0
    assert is_done()


def test_the_five_policies_freeze_it(serve):
    node = serve(policy(strategy="FC"), function("busy"))
    sandbox = spinning(node)
    node.wait("it to freeze", lambda: footprint.is_frozen(sandbox))
    before = used(sandbox)
    time.sleep(1)
    assert (used(sandbox), footprint.is_frozen(sandbox)) == (before, True)
