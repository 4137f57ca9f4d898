"""A call that runs on a peer is the call that its caller made, and gets the same answer."""

import contextlib
import http.client
import json
import os
import re
import subprocess

import grpc
import pytest

from harness import tools
from harness.calls import running, wait_for_queue
from harness.client import message
from harness.node import Node
from harness.resources import function, policy
from harness.runtimes import python
from harness.wire import FIRST_PART, MIB, flood, sent

# Under it a call keeps its core to itself, so a core that is not freed shows.
FIFO = policy(strategy="FIFO")


@pytest.fixture(scope="module")
def far(tmp_path_factory):
    resources = [
        function("away", timeout="10m"),
        function("broken", env={"PROBE_CRASH": "oops"}),
        python("wire", "@.wire", timeout="10m"),
    ]
    directory = tmp_path_factory.mktemp("far")
    with Node(directory, FIFO, *resources, flags=["--node-name", "far"]) as node:
        yield node


@pytest.fixture(scope="module")
def near(tmp_path_factory, far):
    """It lacks the peer's functions, so their calls are sure to be forwarded."""
    flags = ["--node-name", "near", "--peer", far.address, "--drain-delay", "0s"]
    with Node(tmp_path_factory.mktemp("near"), FIFO, function("home"), flags=flags) as node:
        yield node


def test_the_function_sees_the_same_request(near, far):
    headers = {"X-Latin": "caf\xe9", "X-Forwarded-For": "10.1.2.3", "Corelane-Node": "forged"}
    request = {"path": "/a%20b?log=hello", "method": "PUT", "body": b"12345", "headers": headers}
    home, forwarded = (near.call(name, **request) for name in ("home", "away"))
    assert [it.headers.get_all("Corelane-Node") for it in (home, forwarded)] == [["near"], ["far"]]
    for field in ("method", "path", "headers", "body_bytes"):
        assert forwarded.json[field] == home.json[field]
    assert forwarded.headers["Corelane-Core"] == str(far.cpus[0])
    assert {"queue", "run"} <= set(forwarded.timings)
    far.wait(
        "its log", lambda: f"{forwarded.headers['Corelane-Call-Id']} stdout] hello" in far.logs
    )


def test_large_payloads_pass_whole_over_every_route(near):
    body, path = os.urandom(5 * MIB), "/echo?status=503&header=X-A:b"
    plain = near.call("away", path, body=body)
    assert (plain.status, plain.headers["X-A"], plain.error, plain.body) == (503, "b", None, body)
    reply = near.invoke("away", path, payload=body)
    assert (reply.status, reply.node, reply.payload) == (503, "far", body)
    assert reply.timings.run_micros > 0


def test_boto3_reaches_the_peer(near, lambda_client):
    reply = lambda_client(near).invoke(FunctionName="wire", Payload=json.dumps([1]))
    assert reply["Payload"].read().endswith(b"\r\n\r\n[1]")
    assert reply["ResponseMetadata"]["HTTPHeaders"]["corelane-node"] == "far"


@pytest.mark.parametrize(("name", "path"), [("away", "/crash?code=7"), ("broken", "/")])
def test_an_error_is_the_peers_own(near, far, name, path):
    def seen(node):
        reply = node.call(name, path)
        with pytest.raises(grpc.RpcError) as failure:
            node.invoke(name, path)
        trailers = dict(failure.value.trailing_metadata())
        assert trailers["corelane-node"] == reply.headers["Corelane-Node"] == "far"
        assert trailers["corelane-error"] == reply.error
        assert ("corelane-not-started" in trailers) == reply.not_started == (name == "broken")
        return reply.status, reply.error, failure.value.code()

    assert seen(near) == seen(far)


@pytest.mark.parametrize("name", ["missing", "other/away"])
def test_a_function_that_no_node_has_is_unknown(near, name):
    reply = near.call(name)
    assert (reply.status, reply.error, reply.not_started) == (404, "UnknownFunction", True)


def test_the_peer_drops_a_call_that_is_late_or_whose_caller_has_gone(near, far):
    busy = running(near, "away", on=far)
    late = near.call("away", "/?log=too-late", headers={"Corelane-Timeout": "300ms"})
    assert (late.status, late.error) == (504, "DeadlineExceeded")
    wait_for_queue(far, 0)
    waiting = near.send("away", "/?log=abandoned")
    wait_for_queue(far, 1)
    waiting.cancel()
    wait_for_queue(far, 0)
    busy.cancel()
    assert near.call("away", "/?log=next").status == 200
    far.wait("the next call's log", lambda: "] next" in far.logs)
    assert not re.search("too-late|abandoned", far.logs)


def test_a_reply_streams_and_hanging_up_frees_the_peers_core(near):
    call = near.send("wire", "/say?then=hang", body=FIRST_PART)
    reply = call.connection.getresponse()
    assert (reply.status, reply.headers["X-A"], reply.read(5)) == (201, "b", b"first")
    reply.close()
    call.cancel()
    assert near.call("away").status == 200


def test_a_failure_in_mid_stream_is_no_whole_reply(near):
    # The reply breaks off, unless the crash came before any of it was passed on.
    with contextlib.suppress(http.client.IncompleteRead, ConnectionResetError):
        assert near.call("wire", "/say?then=exit", body=FIRST_PART).error == "Crashed"
    request = message("InvokeRequest")(
        function="default/wire", path="/say?then=exit", payload=FIRST_PART
    )
    with near.channel() as channel, pytest.raises(grpc.RpcError) as failure:
        list(channel.unary_stream("/corelane.v1.Invoker/InvokeStream")(request.SerializeToString()))
    trailers = dict(failure.value.trailing_metadata())
    assert (trailers["corelane-error"], "corelane-not-started" in trailers) == ("Crashed", False)


def test_a_caller_that_does_not_read_holds_up_its_function_and_not_the_link(near, far):
    reply = near.send("wire", "/flood?mib=96").connection.getresponse()
    far.wait("the peer's buffer to fill", lambda: sent(far, 96) >= 32)
    assert near.call("missing").status == 404
    assert sent(far, 96) < 96
    assert reply.read() == flood(96)


def test_payloads_that_are_with_a_peer_hold_back_uploads_and_not_replies(serve, far):
    # A namespace's uploads then get 96Mi.
    small = policy(queue={"maxBytes": "64Mi"})
    flags = ["--peer", far.address, "--drain-delay", "0s"]
    entry = serve(small, python("own", "@.wire", timeout="10m"), flags=flags)
    calls, body = [running(entry, "away", on=far)], bytes(31 * MIB)
    try:
        for waiting in range(1, 4):
            calls.append(entry.send("away", body=body))
            wait_for_queue(far, waiting)
        assert len(entry.invoke("own", "/flood?mib=6").payload) == 6 * MIB
        with pytest.raises(grpc.RpcError, match="no room"):
            entry.invoke("own", payload=bytes(6 * MIB))
    finally:
        for call in reversed(calls):
            call.cancel()
    wait_for_queue(far, 0)


def test_another_user_of_the_machine_cannot_pass_for_a_peer(far):
    def status(user):
        # Debian 12's curl may hang on an answer that overtakes its upload.
        command = [tools.program("nghttp"), "-vn", "--data=-", "-Hcontent-type: application/grpc"]
        command += [f"http://{far.address}/corelane.mesh.v1.Mesh/Locate"]
        done = subprocess.run(command, input=bytes(5), user=user, capture_output=True, check=True)
        return int(re.search(rb"grpc-status: (\d+)", done.stdout)[1])

    assert [status("root"), status("nobody")] == [0, grpc.StatusCode.PERMISSION_DENIED.value[0]]
