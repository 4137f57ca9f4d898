"""Small servers that stand in for the world, on threads of the tests' own."""

import ipaddress
import socket
import socketserver
import threading
from collections.abc import Iterator
from contextlib import contextmanager


class WebServer(socketserver.ThreadingTCPServer):
    address_family = socket.AF_INET6


class TellAddress(socketserver.StreamRequestHandler):
    def handle(self) -> None:
        while self.rfile.readline().strip():
            pass
        self.wfile.write(self.client_address[0].removeprefix("::ffff:").encode())


class NameServer(socketserver.UDPServer):
    """Knows one name: web.media.svc.cluster.test."""

    def __init__(self, address: str, answer: str) -> None:
        self.answer = ipaddress.ip_address(answer).packed
        self.address_family = socket.AF_INET6 if ":" in address else socket.AF_INET
        super().__init__((address, 53), Resolve)


class Resolve(socketserver.DatagramRequestHandler):
    server: NameServer

    def handle(self) -> None:
        query, address = self.rfile.read(), self.server.answer
        question = query[12 : query.index(b"\0", 12) + 5]
        kind = b"\0\1\0\1" if len(address) == 4 else b"\0\x1c\0\1"
        known = question == b"\3web\5media\3svc\7cluster\4test\0" + kind
        answer = b"\xc0\x0c" + kind + bytes([0, 0, 0, 0, 0, len(address)]) + address
        counts = bytes([0, 1, 0, known, 0, 0, 0, 0])
        self.wfile.write(query[:2] + b"\x81\x80" + counts + question + answer * known)


@contextmanager
def serving(server: socketserver.BaseServer) -> Iterator[None]:
    with server:
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        try:
            yield
        finally:
            server.shutdown()
