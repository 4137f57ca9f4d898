"""`invoke` on a standalone node: its output, and its exit codes."""

import base64
import json
import re

import pytest

from harness.node import Node
from harness.resources import function
from harness.terminal import closed_port


@pytest.fixture(scope="module")
def node(tmp_path_factory):
    functions = [
        function("team/probe"),
        function("team/brief", timeout="1ms"),
        function("team/broken", env={"PROBE_CRASH": "no"}),
    ]
    with Node(tmp_path_factory.mktemp("node"), *functions) as node:
        yield node


@pytest.fixture
def invoke(corelane, node):
    return lambda *words, code=0: corelane.run("invoke", "--addr", node.address, *words, code=code)


def test_it_says_where_the_time_went(invoke):
    call = ("probe", "-n", "team", "--path=/sleep?ms=20")
    assert invoke(*call)[1] == ""
    times = r"queue \S+ ms, cold start \S+ ms, run (\S+) ms, paused \S+ ms; (\S+) ms in all"
    said = re.fullmatch(rf"status 200, call \w{{32}}, node .*\n{times}\n", invoke(*call, "-v")[1])
    assert 20 <= float(said[1]) <= float(said[2])


def test_json_holds_the_reply_whether_or_not_it_is_text(invoke, tmp_path):
    echo = ("team/probe", "--path=/echo", "-o", "json", "-d")
    reply = json.loads(invoke(*echo, "Żaneta")[0])
    assert (reply["function"], reply["status"], reply["body"]) == ("team/probe", 200, "Żaneta")
    assert 0 < reply["timings"]["runMicros"] <= reply["timings"]["totalMicros"]
    assert len(reply["callId"]) == 32
    (tmp_path / "binary").write_bytes(b"\xff\0")
    reply = json.loads(invoke(*echo, "@binary")[0])
    assert ("body" in reply, base64.b64decode(reply["bodyBase64"])) == (False, b"\xff\0")


def test_a_reply_may_be_larger_than_a_request(invoke):
    assert len(invoke("team/probe", f"--path=/bytes?count={33 << 20}")[0]) == 33 << 20


@pytest.mark.parametrize(
    ("words", "code", "cause"),
    [
        (["team/probe", "-d", "@nothing"], 2, "cannot read nothing"),
        (["team/probe", "-n", "other"], 2, "is not in --namespace other"),
        (["team/a/b"], 2, "NAMESPACE/NAME"),
        (["team/probe", "--service-account", "a"], 2, "are for a cluster"),
        (["team/probe", "--path=/echo?status=404"], 3, "status 404"),
        (["team/probe", "--path=/crash"], 3, "(Crashed)"),
        (["team/broken"], 4, "(StartFailed)"),
        (["team/brief", "--path=/sleep?ms=3600000"], 5, "(Timeout)"),
        (["team/probe", "--path=/sleep?ms=3600000", "--timeout=50ms"], 5, "within --timeout"),
        (["probe"], 7, 'no function "default/probe"'),
    ],
)
def test_the_exit_code_says_what_went_wrong(invoke, words, code, cause):
    assert cause in invoke(*words, code=code)[1]


def test_json_says_whether_a_retry_is_safe(invoke):
    error = json.loads(invoke("team/broken", "-o", "json", code=4)[0])["error"]
    assert (error["reason"], error["notStarted"]) == ("StartFailed", True)


def test_a_node_that_is_away_is_safe_to_retry(corelane):
    with closed_port() as address:
        assert "kubectl corelane" in corelane.error("invoke", "a", "--addr", address, code=4)


def test_an_empty_address_does_not_mean_loopback(corelane, monkeypatch):
    monkeypatch.setenv("CORELANE_ADDR", "")
    assert "CORELANE_ADDR" in corelane.error("invoke", "a", code=2)


def test_doctor_checks_a_node_at_an_address(corelane, node):
    report = corelane.output("doctor", "--addr", node.address)
    assert re.search(r"^ok +cpu-manager .* 1 core, shared", report, re.MULTILINE)
