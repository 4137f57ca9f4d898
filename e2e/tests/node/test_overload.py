"""A full queue, a namespace at its limits and a broken function leave other calls alone."""

import grpc
import pytest

from harness.calls import queued, running, wait_for_queue
from harness.resources import function, policy

STRATEGIES = ["FC", "Shared", "Adaptive"]


def one_sandbox(strategy, **spec):
    """Whatever the strategy, calls then queue behind one that is running."""
    return policy(strategy=strategy, memoryPool="256Mi", **spec)


def refusal(reply):
    return reply.status, reply.error, reply.not_started


@pytest.mark.parametrize("strategy", STRATEGIES)
def test_a_full_queue_sheds_a_long_call_for_a_short_one(serve, strategy):
    node = serve(
        one_sandbox(strategy, queue={"maxCalls": 2}),
        *(function(name, timeout="10m") for name in ("short", "long")),
    )
    short = node.call("short", "/sleep?ms=1").timings["run"]
    assert node.call("long", f"/sleep?ms={round(4 * short) + 200}").status == 200
    gate = running(node, "long")
    older, newer = (queued(node, "long", "/sleep?ms=1") for _ in range(2))

    call = node.send("short", "/sleep?ms=1")
    assert refusal(newer.result()) == (429, "QueueFull", True)
    assert refusal(node.call("long", "/sleep?ms=1")) == (429, "QueueFull", True)
    gate.cancel()
    assert (call.result().status, older.result().status) == (200, 200)


def test_a_namespace_keeps_to_its_share_of_the_queue(serve):
    node = serve(
        one_sandbox("Adaptive", queue={"maxCalls": 4}, limits={"namespaceQueuePercent": 50}),
        *(function(name, timeout="10m") for name in ("greedy/a", "modest/a")),
    )
    gate = running(node, "greedy/a")
    calls = [queued(node, "greedy/a") for _ in range(2)]
    reply = node.call("greedy/a", "/info")
    assert refusal(reply) == (429, "QueueFull", True)
    assert "limits.namespaceQueuePercent" in reply.text
    calls.append(queued(node, "modest/a"))
    gate.cancel()
    assert [call.result().status for call in calls] == [200] * 3


@pytest.mark.parametrize("strategy", STRATEGIES)
def test_a_namespace_at_its_memory_limit_waits_for_its_own_sandboxes(serve, strategy):
    node = serve(
        policy(strategy=strategy, limits={"namespaceMemory": "256Mi"}),
        *(function(name, timeout="10m") for name in ("greedy/a", "greedy/b", "modest/a")),
        cores=2,
    )
    first = node.call("greedy/a", "/info").json["instance"]
    gate = running(node, "greedy/a")
    call = queued(node, "greedy/b")
    assert node.call("modest/a").status == 200
    assert (node.status()["waitingCalls"], node.status("greedy/b")["warmSandboxes"]) == (1, 0)
    gate.cancel()
    assert call.result().status == 200

    assert node.call("greedy/a", "/info").json["instance"] != first
    warm = [node.status(name)["warmSandboxes"] for name in ("greedy/a", "greedy/b", "modest/a")]
    assert warm == [1, 0, 1]


@pytest.mark.parametrize("strategy", ["FC", "Shared"])
def test_a_namespace_at_its_share_of_the_cores_leaves_the_rest_free(serve, strategy):
    node = serve(
        policy(strategy=strategy, limits={"namespaceCoresPercent": 50}),
        *(function(name, minWarm=2, timeout="10m") for name in ("greedy/a", "modest/a")),
        cores=2,
    )
    gate = running(node, "greedy/a")
    call = queued(node, "greedy/a")
    assert node.call("modest/a").status == 200
    assert node.status()["waitingCalls"] == 1
    gate.cancel()
    assert call.result().status == 200


def test_under_adaptive_a_namespaces_calls_share_its_core(serve):
    node = serve(
        policy(limits={"namespaceCoresPercent": 50}),
        function("a", minWarm=6, timeout="10m"),
        cores=2,
    )
    assert node.call("a", "/sleep?ms=200").status == 200
    # It holds a core for the namespace, as long as it does not pass for a call that computes.
    gate = running(node, "a")
    calls = [node.send("a", "/sleep?ms=200") for _ in range(5)]
    assert len({tuple(call.result().json["cpus"]) for call in calls}) == 1
    gate.cancel()


def test_a_function_that_crashes_at_start_is_seldom_started_and_recovers(serve):
    def resources(**env):
        return policy(strategy="FC"), function("broken", env=env), function("a", timeout="10m")

    node = serve(*resources(PROBE_CRASH="no database"))
    assert refusal(node.call("broken")) == (503, "StartFailed", True)
    gate = running(node, "a")

    def is_refused_without_a_core():
        reply = node.call("broken", headers={"Corelane-Timeout": "1s"})
        return refusal(reply) == (503, "StartFailed", True) and "exited with code 1" in reply.text

    # A slow machine may have let the back-off run out, and the next try waits for its turn.
    while not is_refused_without_a_core():
        gate.cancel()
        node.call("broken")
        gate = running(node, "a")
    gate.cancel()

    node.apply(*resources())
    node.wait("the mended function", lambda: node.call("broken").status == 200)


@pytest.mark.parametrize("strategy", STRATEGIES)
def test_a_queued_call_never_runs_once_its_caller_has_gone_or_its_time_is_up(serve, strategy):
    node = serve(one_sandbox(strategy), function("a", timeout="10m"))
    gate = running(node, "a")
    path = "/?log=must-not-run"
    queued(node, "a", path).cancel()
    late = node.call("a", path, headers={"Corelane-Timeout": "100ms"})
    assert refusal(late) == (504, "DeadlineExceeded", True)
    with pytest.raises(grpc.RpcError) as failure:
        node.invoke("a", path, timeout=0.5)
    assert failure.value.code() == grpc.StatusCode.DEADLINE_EXCEEDED
    wait_for_queue(node, 0)

    gate.cancel()
    node.call("a", "/?log=ran-afterwards")
    node.wait("the later call's line", lambda: "ran-afterwards" in node.logs)
    assert "must-not-run" not in node.logs
