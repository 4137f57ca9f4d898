"""`corelane record` against a real node."""

import time

import pytest

from harness.resources import function, policy


def test_a_recording_has_each_call_and_no_payload(corelane, serve):
    node = serve(function("media/a", minWarm=1, memory="64Mi"), function("b"))
    record = ["record", "--addr", node.address]
    assert "no calls yet" in corelane.error(*record)
    node.call("media/a", "/sleep?ms=200&token=secret", body=b"secret")
    between = time.time()
    node.call("b", "/spin?ms=100")

    text = corelane.output(*record)
    assert "secret" not in text
    sleep, spin = corelane.rows(corelane.write("trace.csv", text))
    expected = {"arrival": "0.000000", "function": "media/a", "route": "/sleep", "bytes": "6"}
    expected |= {"memory": str(64 << 20), "startup": "", "warm_sandboxes": "1"}
    assert expected.items() <= sleep.items()
    assert float(sleep["cpu"]) < 0.1
    assert 0.2 <= float(sleep["duration"]) <= float(spin["arrival"])
    assert float(spin["cpu"]) > 0.09
    assert (spin["warm_sandboxes"], float(spin["startup"]) > 0) == ("0", True)

    [run] = corelane.runs("simulate", "--trace", "trace.csv", "--strategy", "FC", "--cores", 1)
    assert (run["overall"]["calls"], run["overall"]["cold_starts"]) == (2, 1)

    for choice in [("--since", between), ("--last-calls", 1)]:
        corelane.run(*record, *choice, "-o", "part.csv")
        assert [row["function"] for row in corelane.rows("part.csv")] == ["default/b"]
    assert "keep none" in corelane.error(*record, "--since", "2999-01-01T00:00:00Z")


def test_sharing_a_core_is_taken_out_of_durations(corelane, serve):
    node = serve(function("a", minWarm=4), policy(strategy="Shared"))
    calls = [node.send("a", "/spin?ms=500") for _ in range(4)]
    took = [call.result().json for call in calls]
    wall = sum(call["end"] - call["start"] for call in took)

    corelane.run("record", "--addr", node.address, "-o", "trace.csv")
    rows = corelane.rows("trace.csv")
    assert [float(row["cpu"]) for row in rows] == pytest.approx([0.5] * 4, rel=0.2)
    assert 1.9 < sum(float(row["duration"]) for row in rows) < wall * 0.85
