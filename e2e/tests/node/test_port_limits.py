"""What one caller can hold of the port."""

import http.client
import selectors
import socket
import struct
from contextlib import ExitStack, closing, suppress

import pytest

from harness.client import PATIENCE
from harness.node import Node
from harness.resources import function

HEADERS, SETTINGS, UNKNOWN = 1, 4, 0xEE
END_STREAM_AND_HEADERS, ACK = 5, 1
REPLY_BYTES = 60_000
SHARE = 48 << 20
FRAME_BYTES = 250 << 10


@pytest.fixture(scope="module")
def node(tmp_path_factory):
    flags = ["--max-connections=16", "--header-timeout=24h", "--idle-timeout=24h"]
    with Node(tmp_path_factory.mktemp("node"), function("a"), flags=flags) as node:
        yield node


def dial(node, source):
    host, _, port = node.address.rpartition(":")
    return socket.create_connection((host, int(port)), PATIENCE, (source, 0))


def status(connection):
    """None if the node has hung up."""
    with suppress(ConnectionError):
        connection.sendall(b"GET /fn/default/a/ HTTP/1.1\r\nHost: localhost\r\n\r\n")
        response = http.client.HTTPResponse(connection)
        response.begin()
        return response.status
    return None


def wait_for_the_end(connection):
    with suppress(ConnectionError):
        while connection.recv(1 << 16):
            pass


class Unread:
    """An HTTP/2 connection that gives its streams no window, so replies stay with the node."""

    def __init__(self, node, source):
        self.socket = dial(node, source)
        self.file = self.socket.makefile("rb")
        self.stream = -1
        self.socket.sendall(b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n")
        self.send(SETTINGS, 0, 0, struct.pack("!HI", 4, 0))

    def send(self, kind, flags, stream, payload=b""):
        head = len(payload).to_bytes(3) + struct.pack("!BBI", kind, flags, stream)
        self.socket.sendall(head + payload)

    def ask(self):
        """Whether the node took the call, and now holds its reply."""
        self.stream += 2
        path = f"/fn/default/a/bytes?count={REPLY_BYTES}".encode()
        block = b"\x82\x86\x04" + bytes([len(path)]) + path + b"\x01\x09localhost"
        self.send(HEADERS, END_STREAM_AND_HEADERS, self.stream, block)
        while True:
            length, kind, flags, stream = struct.unpack("!3sBBI", self.file.read(9))
            self.file.read(int.from_bytes(length))
            if kind == SETTINGS and not flags & ACK:
                self.send(SETTINGS, ACK, 0)
            if stream == self.stream:
                return kind == HEADERS and flags != END_STREAM_AND_HEADERS

    def close(self):
        self.file.close()
        self.socket.close()


def test_headers_are_limited_in_size_and_number(node):
    def answer(headers):
        try:
            return node.call("a", headers=headers).status
        except ConnectionError:
            # It hung up with some of them unread.
            return 431

    assert answer({"X": "x" * 60_000}) == 200
    assert answer({"X": "x" * 70_000}) == answer({"X": "x" * 200_000}) == 431
    assert answer({f"X-{number}": "x" for number in range(101)}) == 431


def test_one_address_cannot_take_every_connection(node):
    with ExitStack() as held:
        greedy = [status(held.enter_context(dial(node, "127.0.0.2"))) for _ in range(16)]
        assert 8 <= greedy.count(200) <= 12 and set(greedy) == {200, None}
        assert node.call("a").status == 200

    def is_welcome():
        with dial(node, "127.0.0.2") as connection:
            return status(connection) == 200

    node.wait("its share to come back", is_welcome)


def test_unread_http2_replies_are_counted(node):
    with closing(Unread(node, "127.0.0.3")) as unread:
        held = sum(unread.ask() for _ in range(2 * SHARE // REPLY_BYTES))
        assert 0.9 * SHARE < held * REPLY_BYTES < 1.2 * SHARE
        # Neither other addresses nor its own other connections pay for it.
        assert len(node.call("a", f"/bytes?count={REPLY_BYTES}").body) == REPLY_BYTES
        with dial(node, "127.0.0.3") as sibling:
            assert status(sibling) == 200


def test_unfinished_messages_of_anonymous_clients_are_counted(serve):
    node = serve(function("a"), flags=["--header-timeout=24h", "--idle-timeout=24h"])
    count = 2 * SHARE // FRAME_BYTES
    with ExitStack() as held, selectors.DefaultSelector() as still_open:
        for _ in range(count):
            client = held.enter_context(closing(Unread(node, "127.0.0.2")))
            still_open.register(client.socket, selectors.EVENT_READ)
            head = FRAME_BYTES.to_bytes(3) + struct.pack("!BBI", UNKNOWN, 0, 0)
            with suppress(ConnectionError):
                client.socket.sendall(head + bytes(FRAME_BYTES - 1))

        def fits():
            for ready, _ in still_open.select(0):
                with suppress(ConnectionError):
                    if ready.fileobj.recv(1 << 16):
                        continue
                still_open.unregister(ready.fileobj)
            return len(still_open.get_map()) * FRAME_BYTES < 1.1 * SHARE

        node.wait("those past the share to be closed", fits)
        assert len(still_open.get_map()) * FRAME_BYTES > 0.5 * SHARE
        assert node.call("a", "/echo", body=bytes(1 << 20)).body == bytes(1 << 20)
        with dial(node, "127.0.0.2") as sibling:
            assert status(sibling) == 200


def test_silent_connections_are_closed_but_not_one_whose_call_runs(serve):
    node = serve(function("a"), flags=["--header-timeout=2s", "--idle-timeout=2s"], ready=False)
    beginnings = [b"", b"\x16\x03\x01", b"GET /healthz HTTP/1.1\r\nHo", b"GET / HTTP/1.1\r\n\r\n"]

    def a_call_outlasts_the_silent():
        # The node also hangs up on a caller that is held up before it has asked.
        with suppress(ConnectionError, struct.error), ExitStack() as held:
            node.wait_until_ready()
            silent = []
            for beginning in beginnings:
                silent.append(held.enter_context(dial(node, "127.0.0.1")))
                silent[-1].sendall(beginning)
            unread = held.enter_context(closing(Unread(node, "127.0.0.1")))
            assert unread.ask()
            assert node.call("a", "/sleep?ms=5000").status == 200
            for connection in *silent, unread.socket:
                wait_for_the_end(connection)
            return True
        return False

    node.wait("a call that outlasts both timeouts", a_call_outlasts_the_silent)
