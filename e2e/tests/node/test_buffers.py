"""Namespaces share the room for payloads on their way in and out, with no `limits` set."""

import json
import select
import socket
import struct
import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from subprocess import PIPE

import grpc
import pytest

from harness import tools
from harness.client import PATIENCE, Pending, message
from harness.node import Node
from harness.resources import function, policy
from harness.wire import MIB

DATA, HEADERS, SETTINGS = 0, 1, 4
END_STREAM, END_HEADERS = 1, 4
PIECE = bytes(MIB // 4)


@pytest.fixture(scope="module")
def node(tmp_path_factory):
    """Uploads and replies get 128Mi each, of which one namespace may hold 96Mi."""
    resources = [
        policy(strategy="FIFO", queue={"maxBytes": "256Mi"}),
        function("greedy/a"),
        function("modest/a"),
    ]
    with Node(tmp_path_factory.mktemp("node"), *resources) as node:
        yield node


def dial(node):
    host, _, port = node.address.rpartition(":")
    return socket.create_connection((host, int(port)), PATIENCE)


def announce(node, length, headers=""):
    """Sends none of the body."""
    caller = dial(node)
    head = f"Host: localhost\r\nContent-Length: {length}\r\nExpect: 100-continue\r\n{headers}"
    caller.sendall(f"POST /fn/greedy/a/ HTTP/1.1\r\n{head}\r\n".encode())
    return caller


def status(caller):
    head = b""
    while not head.endswith(b"\r\n\r\n"):
        byte = caller.recv(1)
        assert byte, head
        head += byte
    return int(head.split()[1])


def upload(node, pieces, length=None):
    """Without a length it is chunked."""
    connection = node.connect()
    headers = {"Content-Length": str(length)} if length else {}
    connection.request("POST", "/fn/greedy/a/", pieces, headers)
    return Pending(connection).result().status


def assert_a_neighbour_can_upload(node):
    body = bytes(200 << 10)
    assert node.call("modest/a", "/echo", body=body).body == body
    assert node.call("modest/a", "/echo", body=iter([body])).body == body
    assert node.invoke("modest/a", "/echo", payload=body).payload == body
    assert node.call("modest/a", body=bytes(20 * MIB)).status == 200


@pytest.fixture
def stalled_uploads(node):
    """Uploads that hold all of their namespace's share."""

    def get_room():
        # An earlier test's callers may not all have been cleared away.
        caller = stack.enter_context(announce(node, 32 * MIB))
        return status(caller) == 100 and caller

    with ExitStack() as stack:
        yield [node.wait("room", get_room) for _ in range(3)]


def test_uploads_that_trickle_near_their_end_cost_a_neighbour_nothing(node):
    nearly_done, may_end = [], threading.Event()

    def pieces():
        yield bytes(15 * MIB)
        nearly_done.append(True)
        may_end.wait()
        yield b"."

    with ThreadPoolExecutor(9) as pool:
        uploads = [pool.submit(upload, node, pieces(), 15 * MIB + 1) for _ in range(9)]
        try:
            node.wait("as many as fit", lambda: len(nearly_done) >= 6)
            assert_a_neighbour_can_upload(node)
        finally:
            may_end.set()
    assert [it.result() for it in uploads] == [200] * 9


@pytest.mark.parametrize("length", [16 * len(PIECE), None], ids=["declared", "chunked"])
def test_more_slow_uploads_than_fit_all_pass(node, length):
    def pieces():
        for _ in range(16):
            time.sleep(0.01)
            yield PIECE

    with ThreadPoolExecutor(40) as pool:
        assert list(pool.map(lambda _: upload(node, pieces(), length), range(40))) == [200] * 40


def test_an_upload_is_not_asked_for_until_it_has_room(node, stalled_uploads):
    with announce(node, MIB) as patient, announce(node, MIB, "Corelane-Timeout: 0.2s\r\n") as hasty:
        assert status(hasty) == 504
        assert not select.select([patient], [], [], 0)[0]
        stalled_uploads[0].close()
        assert status(patient) == 100
        patient.sendall(bytes(MIB))
        assert status(patient) == 200


def test_more_uploads_than_may_wait_are_refused_before_they_send(node, stalled_uploads):
    with ExitStack() as stack:
        callers = [stack.enter_context(announce(node, MIB)) for _ in range(200)]
        refused, _, _ = select.select(callers, [], [], PATIENCE)
        assert {status(caller) for caller in refused} == {429}
        assert_a_neighbour_can_upload(node)


def test_small_uploads_that_stall_cost_a_neighbour_at_their_address_nothing(node):
    def stall():
        caller = stack.enter_context(announce(node, 60_001, f"X: {'x' * 60_000}\r\n"))
        is_let_in = status(caller) == 100
        if is_let_in:
            caller.sendall(bytes(60_000))
        return is_let_in

    with ExitStack() as stack:
        while stall():
            pass
        assert node.call("modest/a", body=bytes(60_000), headers={"X": "x" * 60_000}).status == 200
        assert_a_neighbour_can_upload(node)


def test_http_2_uploads_without_a_length_take_only_the_room_that_they_need(node):
    command = [tools.program("curl"), "-sS", "--noproxy", "*", "--http2-prior-knowledge", "-T-"]
    command += [f"http://{node.address}/fn/greedy/a/info"]
    callers = [subprocess.Popen(command, stdin=PIPE, stdout=PIPE) for _ in range(10)]
    for caller in callers:
        caller.stdin.write(bytes(3 * MIB))
    replies = [json.loads(caller.communicate()[0]) for caller in callers]
    assert [reply["body_bytes"] for reply in replies] == [3 * MIB] * 10


def test_a_grpc_upload_with_no_room_is_refused_at_its_first_bytes(node, stalled_uploads):
    def frame(kind, flags, stream, payload):
        return len(payload).to_bytes(3) + struct.pack("!BBI", kind, flags, stream) + payload

    request = message("InvokeRequest")(function="greedy/a", payload=bytes(MIB))
    start = struct.pack("!BI", 0, request.ByteSize()) + request.SerializeToString()[:100]
    # POST, http, :path, :authority and content-type.
    head = b"\x83\x86\x04\x1b/corelane.v1.Invoker/Invoke\x01\x09localhost"
    head += b"\x0f\x10\x10application/grpc"
    with dial(node) as caller, caller.makefile("rb") as replies:
        caller.sendall(b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n" + frame(SETTINGS, 0, 0, b""))
        caller.sendall(frame(HEADERS, END_HEADERS, 1, head) + frame(DATA, 0, 1, start))
        stream = 0
        while stream != 1:
            length, kind, flags, stream = struct.unpack("!3sBBI", replies.read(9))
            replies.read(int.from_bytes(length))
        assert (kind, flags) == (HEADERS, END_STREAM | END_HEADERS)

    with pytest.raises(grpc.RpcError, match="no room") as refusal:
        node.invoke("greedy/a", payload=request.payload)
    trailers = dict(refusal.value.trailing_metadata())
    assert (trailers["corelane-error"], trailers["corelane-not-started"]) == ("QueueFull", "true")


def test_unread_replies_cost_a_neighbour_nothing(node):
    def leave_unread():
        caller = stack.enter_context(dial(node))
        caller.sendall(f"GET /fn/greedy/a/bytes?count={15 * MIB} HTTP/1.0\r\n\r\n".encode())
        return status(caller)

    with ExitStack() as stack:
        while (last := leave_unread()) == 200:
            pass
        assert last == 502
        assert len(node.invoke("modest/a", f"/bytes?count={20 * MIB}").payload) == 20 * MIB
