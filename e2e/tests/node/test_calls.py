"""What callers send and get, over each interface."""

import json
import random
import subprocess

import grpc
import pytest

from harness import tools
from harness.node import Node
from harness.resources import function

LIMIT = 32 << 20


@pytest.fixture(scope="module")
def node(tmp_path_factory):
    echo = function("team/echo", minWarm=1, env={"GREETING": "hello"})
    with Node(tmp_path_factory.mktemp("node"), echo, flags=["--node-name", "n1"]) as node:
        yield node


def run(*command, **options):
    return subprocess.run(command, capture_output=True, check=False, **options)


def invoke(node, *arguments, **options):
    return run(tools.binary("corelane"), "invoke", "--addr", node.address, *arguments, **options)


def test_http_passes_the_request_on_without_our_headers(node):
    headers = {"X-Mine": "1", "Corelane-Timeout": "5m", "Corelane-Node": "forged"}
    seen = node.call("team/echo", "/a%2Fb?c=d", body=b"12345", method="PUT", headers=headers).json
    assert (seen["method"], seen["path"], seen["body_bytes"]) == ("PUT", "/a%2Fb?c=d", 5)
    got = dict(seen["headers"])
    assert (got["x-mine"], got["content-length"], got["host"]) == ("1", "5", node.address)
    assert not [name for name in got if name.startswith("corelane-")]
    assert (seen["env"]["GREETING"], seen["env"]["PORT"]) == ("hello", "8080")


def test_an_http_reply_says_where_and_how_long(node):
    reply = node.call("team/echo", "/sleep?ms=20")
    assert reply.headers["Corelane-Node"] == "n1"
    assert reply.headers["Corelane-Call-Id"] != node.call("team/echo").headers["Corelane-Call-Id"]
    assert reply.timings.keys() == {"queue", "run"}
    assert reply.timings["run"] >= 20


def test_a_functions_own_503_cannot_pass_for_a_refusal(node):
    forged = "header=Corelane-Not-Started:true&header=Corelane-Error:Draining&header=X-Own:1"
    reply = node.call("team/echo", f"/echo?status=503&{forged}")
    assert (reply.status, reply.error, reply.not_started) == (503, None, False)
    assert reply.headers["X-Own"] == "1"


def test_grpc_is_ok_whatever_the_functions_status(node):
    reply = node.invoke("team/echo", "/echo?status=418&header=A:1&header=A:2", payload=b"\0\xff")
    assert (reply.status, reply.payload, reply.cold) == (418, b"\0\xff", False)
    assert (reply.node, [reply.core]) == ("n1", node.cpus)
    assert [header.value for header in reply.headers if header.name == "a"] == ["1", "2"]
    assert reply.timings.run_micros > 0


@pytest.mark.parametrize("size", [5 << 20, LIMIT])
def test_a_large_payload_comes_back_intact(node, size):
    payload = random.Random(1).randbytes(size)
    assert node.call("team/echo", "/echo", body=payload).body == payload
    assert node.invoke("team/echo", "/echo", payload=payload).payload == payload


@pytest.mark.parametrize("size", [70_000, 1 << 20])
def test_a_reply_that_comes_in_pieces_costs_no_sandbox(node, size):
    before = node.call("team/echo", "/info").json["instance"]
    for _ in range(20):
        assert len(node.call("team/echo", f"/bytes?count={size}").body) == size
    assert node.call("team/echo", "/info").json["instance"] == before


def test_one_byte_over_the_limit_is_refused_by_name(node):
    reply = node.call("team/echo", body=bytes(LIMIT + 1))
    assert (reply.status, reply.error, reply.not_started) == (413, "PayloadTooLarge", True)
    assert "32Mi" in reply.text
    for size in (LIMIT + 1, LIMIT + (1 << 20)):
        with pytest.raises(grpc.RpcError) as refusal:
            node.invoke("team/echo", payload=bytes(size))
        assert refusal.value.code() == grpc.StatusCode.RESOURCE_EXHAUSTED
        assert "32Mi" in refusal.value.details()


@pytest.mark.parametrize(
    ("name", "status", "code", "reason"),
    [
        ("team/nobody", 404, grpc.StatusCode.NOT_FOUND, "UnknownFunction"),
        ("team/", 400, grpc.StatusCode.INVALID_ARGUMENT, "MalformedRequest"),
    ],
)
def test_a_refusal_says_that_the_call_never_started(node, name, status, code, reason):
    reply = node.call(name)
    assert (reply.status, reply.error, reply.not_started) == (status, reason, True)
    with pytest.raises(grpc.RpcError) as refusal:
        node.invoke(name)
    trailers = dict(refusal.value.trailing_metadata())
    assert refusal.value.code() == code
    assert (trailers["corelane-error"], trailers["corelane-not-started"]) == (reason, "true")


def test_a_malformed_deadline_is_named(node):
    reply = node.call("team/echo", headers={"Corelane-Timeout": "soon"})
    assert reply.status == 400
    assert "Corelane-Timeout" in reply.text


def test_log_lines_carry_the_function_and_stay_text(node):
    reply = node.call("team/echo", "/log?message=red%1B[31m%0Dline&stream=stderr")
    tag = f"team/echo {node.status('team/echo')['serving']} {reply.headers['Corelane-Call-Id']}"
    node.wait("the line", lambda: f"[{tag} stderr] red\\u{{1b}}[31m\\rline\n" in node.logs)


def test_grpcurl_lists_checks_and_invokes(node):
    def grpcurl(*arguments, data="{}"):
        command = [tools.program("grpcurl"), "-plaintext"]
        command += [] if arguments == ("list",) else ["-d", data]
        return subprocess.check_output([*command, node.address, *arguments], text=True)

    assert "corelane.v1.Invoker" in grpcurl("list").split()
    assert json.loads(grpcurl("grpc.health.v1.Health/Check")) == {"status": "SERVING"}
    request = json.dumps({"function": "team/echo", "path": "/echo", "payload": "aGk="})
    assert json.loads(grpcurl("corelane.v1.Invoker/Invoke", data=request))["payload"] == "aGk="


def test_the_cli_takes_text_files_and_stdin(node, tmp_path):
    (tmp_path / "payload").write_bytes(b"\0file")
    echo = ("team/echo", "--path", "/echo", "-d")
    assert invoke(node, *echo, "text").stdout == b"text"
    assert invoke(node, *echo, f"@{tmp_path / 'payload'}").stdout == b"\0file"
    assert invoke(node, *echo, "@-", input=b"piped").stdout == b"piped"
