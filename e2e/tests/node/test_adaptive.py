"""Pausing and lending, on real sandboxes that share one core.

A busy machine can blur what Adaptive measures, so tests of its choices try until they see them.
"""

import time

from harness.calls import begun
from harness.resources import function, policy


def start(serve, **long):
    """A node that knows a short function and a long, CPU-bound one."""
    node = serve(function("short", minWarm=1), function("long", minWarm=1, **long))
    for _ in range(3):
        assert node.call("short", "/spin?ms=5").status == 200
    assert node.call("long", "/spin?ms=1500").status == 200
    return node


def spinning(node, name, ms):
    return begun(node, name, f"/spin?ms={ms}")


def test_it_is_the_default(serve):
    assert serve(policy()).status()["node"]["strategy"] == "Adaptive"


def test_a_short_call_pauses_a_long_one_which_then_finishes(serve):
    node = start(serve)

    def overtaken():
        long = spinning(node, "long", 1500)
        short, long = node.call("short", "/spin?ms=5"), long.result()
        assert short.json["cpus"] == long.json["cpus"] == node.cpus
        return short.json["end"] < long.json["end"] and "paused" in long.timings

    node.wait("a pause", overtaken)


def test_an_unpausable_call_is_never_frozen(serve):
    node = start(serve, pausable=False)
    long = spinning(node, "long", 3000)
    assert node.call("short", "/spin?ms=5").status == 200
    assert "paused" not in long.result().timings


def test_calls_that_only_wait_share_a_core(serve):
    node = serve(function("waits", minWarm=8))

    def all_overlap():
        calls = [node.send("waits", "/sleep?ms=2000") for _ in range(8)]
        replies = [call.result().json for call in calls]
        assert all(reply["cpus"] == node.cpus for reply in replies)
        return max(reply["start"] for reply in replies) < min(reply["end"] for reply in replies)

    node.wait("eight calls at once", all_overlap)


def test_a_function_that_turns_cpu_bound_is_paused_during_that_call(serve):
    node = serve(function("fickle", minWarm=1), function("short", minWarm=1))

    def noticed():
        for _ in range(3):
            node.call("short", "/spin?ms=20")
            node.call("fickle", "/sleep?ms=300")
        hog = spinning(node, "fickle", 3000)
        for _ in range(20):
            assert node.call("short", "/spin?ms=20").status == 200
            time.sleep(0.1)
        return "paused" in hog.result().timings

    node.wait("a pause", noticed)


def test_a_pool_full_of_paused_calls_still_moves(serve):
    functions = [function(name, memory="64Mi") for name in ("long", "medium", "short")]
    node = serve(policy(memoryPool="128Mi"), *functions)
    work = {"long": 2000, "medium": 200, "short": 5}
    for name, ms in work.items():
        node.call(name, f"/spin?ms={ms}")
    calls = [spinning(node, "long", 2000)]
    calls += [node.send(name, f"/spin?ms={work[name]}") for name in ["medium", "short"] * 5]
    assert [call.result().status for call in calls] == [200] * 11


def test_leaving_adaptive_resumes_the_paused_calls(serve):
    functions = [function("short", minWarm=1), function("long", minWarm=1)]
    node = serve(*functions)
    node.call("short", "/spin?ms=5")
    node.call("long", "/spin?ms=1500")
    calls = [spinning(node, "long", 3000)]
    calls += [node.send("short", "/spin?ms=20") for _ in range(100)]
    node.apply(policy(strategy="FIFO"), *functions)
    assert {call.result().status for call in calls} == {200}
