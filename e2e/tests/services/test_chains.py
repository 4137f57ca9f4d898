"""Chains of calls on one core, with barely room for one."""

import pytest

from harness.calls import queued, running, wait_for_queue
from harness.chains import chain
from harness.resources import STRATEGIES, function, policy


def small(*names, **spec):
    return [function(name, memory="32Mi", timeout="5m", **spec) for name in names]


def assert_all_finish(node, *below):
    calls = [node.send("a", chain(*below, then="/spin?ms=2")) for _ in range(20)]
    replies = [call.result() for call in calls]
    assert [(it.status, it.headers["Child-Error"]) for it in replies] == [(200, None)] * 20


@pytest.mark.parametrize("strategy", STRATEGIES)
def test_twenty_chains_finish_in_a_pool_of_three_sandboxes(serve, strategy):
    node = serve(policy(strategy=strategy, memoryPool="96Mi"), *small("a", "b", "c"))
    assert node.call("a", chain("b", "c")).status == 200
    assert_all_finish(node, "b", "c")


@pytest.mark.parametrize("strategy", ["Adaptive", "FC", "Shared"])
def test_a_recursion_finishes_at_max_sandboxes_and_a_namespace_s_limits(serve, strategy):
    limits = {"namespaceMemory": "128Mi", "namespaceCoresPercent": 1}
    node = serve(policy(strategy=strategy, limits=limits), *small("a", maxSandboxes=3), cores=2)
    assert node.call("a", chain("a", "a")).status == 200
    assert_all_finish(node, "a", "a")

    reply = node.call("a", chain("a", "a", "a"))
    assert (reply.status, reply.headers["Child-Error"]) == (503, "ChainTooLarge")
    assert "maxSandboxes" in reply.text


def test_a_child_waits_for_its_sandbox_in_a_full_queue(serve):
    functions = [*small("a"), *small("b", maxSandboxes=1)]
    node = serve(policy(strategy="FIFO", queue={"maxCalls": 1}), *functions, cores=2)
    assert node.call("a", chain("b")).status == 200
    holder, filler = running(node, "b"), queued(node, "b")
    assert node.call("b").error == "QueueFull"
    parent = node.send("a", chain("b"))
    wait_for_queue(node, 2)
    holder.cancel()
    assert parent.result().status == filler.result().status == 200
