"""Each test's order is one that none of the other four policies would give."""

import time

import pytest

from harness.calls import queued, running
from harness.daemons import wait_for
from harness.resources import function, policy


def start(serve, strategy, *names):
    functions = [function(name, minWarm=1, timeout="10m") for name in ("gate", *names)]
    return serve(policy(strategy=strategy, fairChoiceWindow="10m"), *functions)


def teach(node, name, ms, times=1):
    """Gives the seconds that the last call ran."""
    for _ in range(times):
        reply = node.call(name, f"/sleep?ms={ms}")
        assert reply.status == 200
    return reply.timings["run"] / 1000


def order(node, *steps):
    """Queues calls behind a busy core, and names them as they ran. A number is a pause."""
    gate = running(node, "gate")
    calls = []
    for step in steps:
        if isinstance(step, str):
            calls.append((step, queued(node, step)))
        else:
            time.sleep(step)
    gate.cancel()
    return [name for _, name in sorted((call.result().json["start"], name) for name, call in calls)]


def test_fifo_runs_calls_as_they_came(serve):
    node = start(serve, "FIFO", "long", "short")
    teach(node, "short", 0)
    teach(node, "long", 2000)
    assert order(node, "long", "short", "long", "short") == ["long", "short", "long", "short"]


def test_sept_runs_the_shortest_first_however_late_or_frequent(serve):
    node = start(serve, "SEPT", "long", "short", "unseen")
    long = teach(node, "long", 1500)
    teach(node, "short", 400, times=8)
    assert order(node, "long", long, "short", "unseen") == ["unseen", "short", "long"]


def test_eect_lets_a_short_call_pass_only_those_that_would_end_later(serve):
    def order_if_short_would_end_first():
        node = start(serve, "EECT", "long", "medium", "short")
        short, long = teach(node, "short", 0), teach(node, "long", 4000)
        medium = teach(node, "medium", 700)
        began = time.monotonic()
        ran = order(node, "medium", medium, "long", "short")
        most_behind_long = time.monotonic() - began - medium
        return most_behind_long + short < long and ran

    assert wait_for("calls in time", order_if_short_would_end_first) == ["medium", "short", "long"]


def test_rect_counts_from_the_functions_previous_call(serve):
    node = start(serve, "RECT", "stale", "recent")
    teach(node, "stale", 1000)
    teach(node, "recent", 0)
    assert order(node, "recent", "stale", "stale") == ["stale", "recent", "stale"]


def test_fc_puts_a_rare_long_function_before_a_frequent_shorter_one(serve):
    def taught():
        node = start(serve, "FC", "frequent", "rare", "unseen")
        teach(node, "frequent", 400, times=10)
        return teach(node, "rare", 1000) < 2 and node

    node = wait_for("a node that has seen less of the rare one", taught)
    assert order(node, "frequent", "rare", "unseen") == ["unseen", "rare", "frequent"]


def test_a_new_strategy_reorders_the_queue_and_loses_nothing(serve):
    functions = [function(name, minWarm=1, timeout="10m") for name in ("gate", "long", "unseen")]
    node = serve(policy(strategy="FIFO"), *functions)
    teach(node, "long", 200)
    gate = running(node, "gate")
    long, unseen = queued(node, "long"), queued(node, "unseen")
    node.apply(policy(strategy="SEPT"), *functions)
    node.wait("SEPT", lambda: node.status()["node"]["strategy"] == "SEPT")
    gate.cancel()
    assert unseen.result().json["start"] < long.result().json["start"]


@pytest.mark.parametrize("cores", [1, 2])
def test_shared_starts_every_call_at_once_on_all_cores(serve, cores):
    node = serve(policy(strategy="Shared"), function("a", timeout="10m"), cores=cores)
    held = [running(node, "a") for _ in range(cores + 1)]
    reply = node.call("a", "/info")
    assert reply.json["cpus"] == node.cpus
    assert "Corelane-Core" not in reply.headers
    for call in held:
        call.cancel()
