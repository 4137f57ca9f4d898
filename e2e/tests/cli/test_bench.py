"""`corelane bench` against a real node."""

import json
import signal
import time
import uuid

import pytest

from harness.calls import running
from harness.daemons import free_port
from harness.metrics import gauges
from harness.node import Node
from harness.resources import function, policy

HEADER = "arrival,function,duration,route"
both_protocols = pytest.mark.parametrize("protocol", ["grpc", "http"])


@pytest.fixture(scope="module")
def node(tmp_path_factory):
    functions = [function(name, minWarm=1) for name in ("a", "b", "media/c")]
    with Node(tmp_path_factory.mktemp("node"), *functions, policy(strategy="FIFO")) as node:
        yield node


def replay(corelane, node, rows, *flags):
    """The arguments that send these rows, and no other call."""
    trace = corelane.write("trace.csv", HEADER, *rows)
    idle = corelane.write("idle.csv", "function,idle", "a,0.1", "b,0.1", "missing,0.1")
    return ["bench", "--addr", node.address, "--trace", trace, "--idle", idle, *flags]


@both_protocols
def test_a_burst_is_sent_and_reported(corelane, node, protocol):
    mix = corelane.write("mix.csv", "function,route", "a,/sleep?ms=20", "media/c,")
    [run] = corelane.runs(
        *("bench", "--addr", node.address, "--protocol", protocol, "--label", "FIFO"),
        *("--cores", 1, "--intensity", 600, "--window", "1s", "--repetitions", 2, "--mix", mix),
        *("--frequency", "media/c=10", "--calls", "calls.csv", "--save", "run.json"),
    )
    assert (run["label"], run["failures"]) == ("FIFO", {})
    assert {name: one["calls"] for name, one in run["functions"].items()} == {"a": 2, "media/c": 20}

    calls = corelane.rows("calls.csv")
    assert [call["repetition"] for call in calls] == ["1"] * 11 + ["2"] * 11
    for call in calls:
        arrival, start, finish = (float(call[key]) for key in ("arrival", "start", "finish"))
        assert arrival <= start <= finish - (0.02 if call["function"] == "a" else 0)

    [saved] = json.loads((corelane.folder / "run.json").read_text())["runs"]
    assert {call["core"] for call in saved["sequences"][0]} == set(node.cpus)
    assert len(saved["nodes"]) == 1


@both_protocols
def test_calls_are_sent_while_others_wait(corelane, serve, protocol):
    """The node can refuse the last calls only if all 300 reach it while it answers none."""
    node = serve(function("a", timeout="1h"), policy(strategy="FIFO", queue={"maxCalls": 290}))
    blocker = running(node, "a")
    args = replay(corelane, node, ["0,a,0,/"] * 300, "--protocol", protocol, "--json", "-")
    with corelane.start(*args) as bench:
        try:
            refused = 'call_errors_total{reason="QueueFull"}'
            node.wait("ten refusals", lambda: gauges(node).get(refused) == 10)
            time.sleep(held := 1)
        finally:
            blocker.cancel()
        [run] = json.loads(bench.communicate()[0])["runs"]
    assert run["failures"] == {"QueueFull": 10}
    assert run["overall"]["response_seconds"]["p5"] > held


def test_a_call_sent_late_is_timed_from_when_it_was_due(corelane, node):
    def stopped_before_the_second_call():
        marker, due = uuid.uuid4().hex, 3
        rows = [f"0,a,0,/?log={marker}", f"{due},b,0,/"]
        with corelane.start(*replay(corelane, node, rows, "--json", "-")) as bench:
            node.wait("the first call", lambda: marker in node.logs)
            bench.send_signal(signal.SIGSTOP)
            stopped = time.time()
            node.call("a", "/sleep?ms=4000")
            bench.send_signal(signal.SIGCONT)
            [run] = json.loads(bench.communicate()[0])["runs"]
        return stopped < run["started_unix_seconds"] + due and run

    run = node.wait("a run that was stopped in time", stopped_before_the_second_call)
    assert run["functions"]["b"]["response_seconds"]["mean"] >= run["max_send_lag_seconds"] > 1


@both_protocols
def test_every_kind_of_failure_is_counted(corelane, serve, protocol):
    node = serve(function("a", minWarm=1), function("b"))
    rows = ["0,b,0,/", "0,a,0,/echo?status=500", "0,missing,0,/", "0.1,a,0,/crash"]
    flags = ["--protocol", protocol, "--calls", "calls.csv"]
    [run] = corelane.runs(*replay(corelane, node, rows, *flags))
    assert run["failures"] == {"Status500": 1, "UnknownFunction": 1, "Crashed": 1}
    assert (run["overall"]["calls"], run["overall"]["failed"]) == (4, 3)
    assert run["functions"]["b"]["cold_starts"] == 1
    failures = [call["failure"] for call in corelane.rows("calls.csv")]
    assert failures == ["", "Status500", "UnknownFunction", "Crashed"]


def test_a_run_with_no_answer_in_time_is_reported_and_fails(corelane, serve):
    args = replay(corelane, serve(function("b")), ["0,b,0,/hold?log=never"], "--timeout", "100ms")
    table, error = corelane.run(*args, code=1)
    assert "1 NoAnswer" in table
    assert "every call failed" in error


@both_protocols
def test_calls_to_a_node_that_died_are_failures(corelane, serve, protocol):
    """If the node dies late, the second call is still waiting for the one sandbox."""
    node = serve(function("a", minWarm=1, maxSandboxes=1))
    rows = ["0,a,0,/sleep?ms=50000&log=running", "2,a,0,/"]
    with corelane.start(*replay(corelane, node, rows, "--protocol", protocol)) as bench:
        node.wait("the first call", lambda: "running" in node.logs)
        node.stop(signal.SIGKILL)
        assert "2 ConnectionFailed" in bench.communicate()[0]


def test_idle_times_are_measured_once_and_then_shared(corelane, node):
    idle = corelane.write("idle.csv", "function,idle", "b,1000")
    trace = corelane.write("trace.csv", HEADER, "0,a,0,/sleep?ms=30&log=idle-probe", "0,b,0,/")
    args = ["bench", "--addr", node.address, "--trace", trace, "--idle", idle, "--idle-calls", 3]
    [run] = corelane.runs(*args)
    times = {row["function"]: float(row["idle"]) for row in corelane.rows(idle)}
    assert times["a"] > 0.03
    assert times["b"] == 1000
    for name, metrics in run["functions"].items():
        response = metrics["response_seconds"]["mean"]
        assert metrics["stretch"]["mean"] == pytest.approx(response / times[name])

    corelane.runs(*args)
    node.call("a", "/?log=after-both-runs")
    node.wait("the logs", lambda: "after-both-runs" in node.logs)
    # One to warm it, three to measure it, and one in each run.
    assert node.logs.count("idle-probe") == 6


def test_a_stand_in_acts_out_a_trace(corelane, node):
    args = replay(corelane, node, ["7,a,0.3,/crash"], "--route", "/sleep?ms={duration_ms}")
    corelane.run(*args, "--calls", "calls.csv")
    [call] = corelane.rows("calls.csv")
    assert call["arrival"] == "7.000000"
    assert float(call["finish"]) - float(call["start"]) >= 0.3


def test_mistakes_stop_it_before_the_load(corelane, node):
    def error(*flags, address=node.address, code=1):
        return corelane.error("bench", "--addr", address, "--intensity", 30, *flags, code=code)

    assert "needs --cores" in error()
    assert "a first call to default/nope failed" in error("--cores", 1, "--function", "nope")
    assert 'cannot call "../readyz"' in error("--cores", 1, "--function", "../readyz")
    assert "cannot write no/such.html" in error("--cores", 1, "--html", "no/such.html")
    assert "cannot reach a node" in error("--cores", 1, address=f"127.0.0.1:{free_port()}", code=4)
