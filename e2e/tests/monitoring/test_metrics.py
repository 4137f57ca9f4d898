"""What calls add to a node's metrics."""

import subprocess

import pytest

from harness import tools
from harness.calls import queued, running, wait_for_queue
from harness.metrics import gauges
from harness.node import Node
from harness.prometheus import promtool
from harness.resources import function, policy

FIFO = policy(strategy="FIFO", queue={"maxCalls": 1})


@pytest.fixture(scope="module")
def far(tmp_path_factory):
    functions = [
        function("app", timeout="1h", memory="64Mi"),
        function("hasty", timeout="1s"),
        function("broken", env={"PROBE_CRASH": "oops"}),
    ]
    with Node(tmp_path_factory.mktemp("far"), FIFO, *functions) as node:
        yield node


def calls(name, outcome):
    return f'calls_total{{function="{name}",outcome="{outcome}"}}'


def counted(*nodes):
    """The calls that have ended, on all of these nodes."""
    totals = {}
    for name, count in (sample for node in nodes for sample in gauges(node).items()):
        if name.startswith("calls_total"):
            totals[name] = totals.get(name, 0) + count
    return totals


def growth(before, after):
    return {name: n - before.get(name, 0) for name, n in after.items() if n != before.get(name, 0)}


@pytest.mark.parametrize(
    ("name", "path", "outcome", "reason"),
    [
        ("app", "/echo?status=404", "ok", None),
        ("app", "/echo?status=500", "function_error", None),
        ("app", "/crash", "failed", "Crashed"),
        ("hasty", "/sleep?ms=3600000", "timeout", "Timeout"),
        ("broken", "/", "unavailable", "StartFailed"),
    ],
)
def test_a_call_counts_once_under_its_outcome(far, name, path, outcome, reason):
    before = counted(far)
    assert far.call(name, path).error == reason
    grown = far.wait("the count", lambda: growth(before, counted(far)))
    assert grown == {calls(f"default/{name}", outcome): 1}
    if reason:
        far.wait("the reason", lambda: f'call_errors_total{{reason="{reason}"}}' in gauges(far))


def test_a_full_queue_shows_in_gauges_and_outcomes(far):
    before = counted(far)
    holder, waiter = running(far, "app"), queued(far, "app")
    assert far.call("app").error == "QueueFull"
    now = gauges(far)
    assert (now["running_calls"], now["waiting_calls"], now['sandboxes{state="running"}']) == (
        1,
        1,
        1,
    )
    assert now["memory_pool_used_bytes"] >= 64 << 20
    waiter.cancel()
    wait_for_queue(far, 0)
    holder.cancel()
    wanted = {calls("default/app", "overloaded"): 1, calls("default/app", "cancelled"): 2}
    far.wait("all three", lambda: growth(before, counted(far)) == wanted)


def test_the_times_are_those_that_the_caller_is_told(far):
    def seconds():
        now = gauges(far)
        own = now.get('call_phase_seconds_total{function="default/app",phase="run"}', 0)
        return own, now["call_run_seconds_sum"]

    before = seconds()
    # Over gRPC, the reply is sure to be whole.
    run = far.invoke("app", "/sleep?ms=20").timings.run_micros / 1e6
    wanted = pytest.approx([it + run for it in before], abs=1e-5)
    far.wait("the times", lambda: list(seconds()) == wanted)


def test_a_caller_cannot_make_series(far):
    before = counted(far)
    for number in range(20):
        assert far.call(f"made/up{number}").status == 404
    assert growth(before, counted(far)) == {calls("other", "rejected"): 20}
    assert "made" not in far.get("/metrics").text


def test_a_user_who_may_not_list_functions_sees_them_summed(far):
    before = counted(far)
    far.call("app")
    far.wait("the count", lambda: growth(before, counted(far)))
    command = [tools.program("curl"), "--silent", "--noproxy", "*", f"http://{far.address}/metrics"]
    page = subprocess.check_output(command, user="nobody", text=True)
    answered = sum(count for name, count in counted(far).items() if '"ok"' in name)
    assert f"{calls('other', 'ok')} {answered}\n" in page and "default/" not in page


def test_promtool_passes_the_page(far):
    promtool("check", "metrics", stdin=far.get("/metrics").text)


def test_a_forwarded_call_counts_once_and_a_deleted_function_leaves(serve, far):
    near = serve(function("home"), flags=["--peer", far.address, "--drain-delay=0s"])
    before = counted(near, far)
    assert [near.call(name).status for name in ("home", "app", "broken")] == [200, 200, 503]
    wanted = {
        calls("default/home", "ok"): 1,
        calls("default/app", "ok"): 1,
        calls("other", "unavailable"): 1,
    }
    near.wait("the counts", lambda: growth(before, counted(near, far)) == wanted)
    assert gauges(near)['moved_calls_total{event="handed"}'] == 2

    near.apply(function("home", timeout="5s"), function("new"))
    near.wait("the edit", lambda: near.status("new"))
    assert counted(near)[calls("default/home", "ok")] == 1
    near.apply()
    near.wait("its series to go", lambda: "default/home" not in near.get("/metrics").text)


def test_with_traces_off_a_function_gets_its_callers_context(far):
    parent = f"00-{'1' * 32}-{'2' * 16}-01"
    for sent in {}, {"traceparent": parent}:
        seen = dict(far.call("app", "/info", headers=sent).json["headers"])
        assert seen.get("traceparent") == sent.get("traceparent")
