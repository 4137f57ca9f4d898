"""Cores, warm sandboxes and the memory pool."""

import re
from itertools import pairwise

from harness import images
from harness.calls import held_file, queued, running
from harness.resources import function, policy

FC = policy(strategy="FC")


def warm(node, name):
    return node.status(name)["warmSandboxes"]


def test_no_more_calls_run_than_there_are_cores(serve):
    node = serve(FC, *(function(name, minWarm=2) for name in "abc"), cores=2)
    replies = [call.result() for call in [node.send(name, "/sleep?ms=100") for name in "abc" * 6]]
    spans = {}
    for reply in replies:
        core = int(reply.headers["Corelane-Core"])
        assert reply.json["cpus"] == [core]
        spans.setdefault(core, []).append((reply.json["start"], reply.json["end"]))
    assert sorted(spans) == node.cpus
    for on_one_core in map(sorted, spans.values()):
        assert all(a[1] <= b[0] for a, b in pairwise(on_one_core))


def test_a_short_call_takes_the_free_core_beside_a_long_one(serve):
    node = serve(function("a", timeout="10m"), cores=2)
    long = running(node, "a")
    assert node.call("a").status == 200
    long.cancel()


def test_a_warm_call_reuses_its_sandbox(serve):
    node = serve(function("a"))
    first, second = node.call("a", "/info"), node.call("a", "/info")
    assert (first.cold, second.cold) == (True, False)
    assert first.json["instance"] == second.json["instance"]


def test_fifty_cold_calls_start_one_sandbox_for_each_core(serve):
    node = serve(FC, function("a"), cores=2)
    calls = [node.send("a", "/sleep?ms=5") for _ in range(50)]
    assert len({call.result().json["instance"] for call in calls}) <= 2
    assert warm(node, "a") <= 2


def test_a_call_takes_a_sandbox_that_frees_up_before_its_own_has_started(serve):
    node = serve(function("a", images.held_probe(), minWarm=1, timeout="10m"), cores=2, ready=False)
    held_file(node, "start").unlink()
    node.wait_until_ready()
    first, second = running(node, "a"), queued(node, "a")
    held_file(node, "start")
    first.release()
    assert first.result().json["instance"] == second.result().json["instance"]


def test_a_small_pool_evicts_the_sandbox_that_was_used_longest_ago(serve):
    node = serve(
        policy(strategy="FC", memoryPool="128Mi"),
        *(function(name, memory="64Mi") for name in "abc"),
    )
    assert [node.call(name).cold for name in "abac"] == [True, True, False, True]
    assert [warm(node, name) for name in "abc"] == [1, 0, 1]
    node.wait("b to get SIGTERM", lambda: re.search(r"default/b .* terminated", node.logs))
    assert [node.call(name).cold for name in "acb"] == [False, False, True]


def test_a_call_waits_for_memory_that_a_running_one_holds(serve):
    functions = [function(name, memory="64Mi", timeout="10m") for name in "ab"]
    node = serve(policy(memoryPool="100Mi"), *functions, cores=2)
    holder = running(node, "a")
    waiter = queued(node, "b")
    assert warm(node, "b") == 0
    holder.cancel()
    assert waiter.result().status == 200
