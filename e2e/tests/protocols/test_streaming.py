"""Replies flow as they are produced, and no caller holds a core or memory by reading slowly."""

import base64
import http.client
import json
import re
import subprocess

import grpc
import pytest

from harness import tools
from harness.node import Node
from harness.resources import function, policy
from harness.runtimes import python
from harness.wire import FIRST_PART, MIB, flood, sent

UNFINISHED = {"path": "/say?then=hang", "payload": FIRST_PART}


@pytest.fixture(scope="module")
def node(tmp_path_factory):
    """Under FIFO a call keeps its core to itself, so a core that is not freed shows."""
    resources = [
        policy(strategy="FIFO"),
        function("other"),
        python("wire", "@.wire", timeout="10m"),
        python("hasty", "@.wire", timeout="2s"),
    ]
    with Node(tmp_path_factory.mktemp("node"), *resources) as node:
        yield node


def test_http_gets_the_first_part_at_once_and_hanging_up_frees_the_core(node):
    call = node.send("wire", UNFINISHED["path"], body=FIRST_PART)
    reply = call.connection.getresponse()
    assert (reply.status, reply.headers["X-A"], reply.read(5)) == (201, "b", b"first")
    assert reply.headers["Corelane-Call-Id"]
    call.cancel()
    assert node.call("other").status == 200


def test_grpc_gets_the_first_part_at_once_and_cancelling_frees_the_core(node, stub, pb):
    stream = stub.InvokeStream(pb.InvokeRequest(function="default/wire", **UNFINISHED))
    head = next(stream)
    assert (head.status, pb.Header(name="x-a", value="b") in head.headers) == (201, True)
    assert (head.payload or next(stream).payload) == b"first"
    stream.cancel()
    assert node.call("other").status == 200


def wait_for_a_cut(node, name, error, **request):
    """A call whose time is up before its first part gets the `error`, and is made again."""

    def is_cut():
        try:
            reply = node.call(name, UNFINISHED["path"], body=FIRST_PART, **request)
        except (http.client.IncompleteRead, ConnectionResetError):
            return True
        assert (reply.status, reply.error) == (504, error)
        return False

    node.wait("a stream to be cut", is_cut)


def test_a_timeout_in_mid_stream_is_an_error(node, stub, pb):
    wait_for_a_cut(node, "hasty", "Timeout")
    with pytest.raises(grpc.RpcError) as failure:
        list(stub.InvokeStream(pb.InvokeRequest(function="default/hasty", **UNFINISHED)))
    assert failure.value.code() == grpc.StatusCode.DEADLINE_EXCEEDED
    assert dict(failure.value.trailing_metadata())["corelane-error"] == "Timeout"


def test_a_callers_deadline_ends_a_stream(node):
    node.call("wire")
    wait_for_a_cut(node, "wire", "DeadlineExceeded", headers={"Corelane-Timeout": "2s"})
    assert node.call("other").status == 200


def test_a_stream_may_be_larger_than_any_payload(node, stub, pb):
    assert node.call("wire", "/flood?mib=100").body == flood(100)
    request = pb.InvokeRequest(function="default/wire", path="/flood?mib=100")
    messages = list(stub.InvokeStream(request))
    assert b"".join(message.payload for message in messages) == flood(100)
    assert (messages[0].status, messages[-1].timings.run_micros > 0) == (200, True)
    with pytest.raises(grpc.RpcError, match="32Mi"):
        stub.Invoke(request)


def test_a_caller_that_leaves_at_the_announced_length_spares_the_sandbox(node):
    before = node.call("wire", "/count").json
    raw = b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n" % MIB + flood(1)
    for _ in range(20):
        assert node.call("wire", "/say", body=raw).body == flood(1)
    assert node.call("wire", "/count").json == before + 21


def test_a_reply_that_fits_the_buffer_frees_its_core_before_it_is_read(node):
    unread = node.send("wire", "/flood?mib=24")
    node.wait("the call to run", lambda: sent(node, 24))
    assert node.call("other").status == 200
    assert unread.result().body == flood(24)


def test_a_stalled_http_caller_holds_the_function_back_and_then_loses_the_core(node):
    stalled = node.send("wire", "/flood?mib=1000")
    node.wait("the call to run", lambda: sent(node, 1000))
    assert node.call("other").status == 200
    assert sent(node, 1000) < 64
    with pytest.raises((http.client.IncompleteRead, ConnectionResetError)):
        stalled.result()


@pytest.mark.parametrize("pausable", [True, False])
def test_under_adaptive_a_stalled_caller_delays_nobody_and_loses_nothing(serve, pausable):
    node = serve(function("other"), python("wire", "@.wire", timeout="10m", pausable=pausable))
    stalled = node.send("wire", "/flood?mib=99")
    node.wait("the buffer to fill", lambda: sent(node, 99) >= 32)
    assert node.call("other").status == 200
    assert stalled.result().body == flood(99)


def test_a_stalled_grpc_caller_is_told_why(node, stub, pb):
    stalled = stub.InvokeStream(pb.InvokeRequest(function="default/wire", path="/flood?mib=1001"))
    next(stalled)
    assert node.call("other").status == 200
    with pytest.raises(grpc.RpcError) as failure:
        list(stalled)
    assert dict(failure.value.trailing_metadata())["corelane-error"] == "CallerTooSlow"
    assert sent(node, 1001) < 128


def test_a_caller_that_catches_up_gets_everything(node):
    slow = node.send("wire", "/flood?mib=99")
    node.wait("the buffer to fill", lambda: sent(node, 99) >= 32)
    assert slow.result().body == flood(99)


def test_grpcurl_streams(node):
    raw = base64.b64encode(FIRST_PART + b"4\r\n end\r\n0\r\n\r\n").decode()
    request = json.dumps({"function": "default/wire", "path": "/say", "payload": raw})
    command = [tools.program("grpcurl"), "-plaintext", "-d", request, node.address]
    printed = subprocess.check_output([*command, "corelane.v1.Invoker/InvokeStream"], text=True)
    parts = re.findall(r'"payload": "(.*)"', printed)
    assert b"".join(map(base64.b64decode, parts)) == b"first end"
