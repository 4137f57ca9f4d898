"""The storage server that the uploader talks to."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

from functions.burst.mix import UPLOADER
from harness.network import ip, neighbour
from harness.servers import serving

NEAR_END, HOST, PORT = "10.78.0.1", "10.78.0.2", 9000
ADDRESS = f"{HOST}:{PORT}"
# It answers as late as a distant store would. A call makes two requests.
LATENCY_SECONDS = UPLOADER.waiting_ms / 1000 / 2


class Handler(SimpleHTTPRequestHandler):
    """It shares the machine's cores, so it does little: an upload is read and dropped."""

    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_PUT(self) -> None:
        left = int(self.headers["Content-Length"])
        while left and (chunk := self.rfile.read(min(left, 1 << 18))):
            left -= len(chunk)
        self.send_response(400 if left else 204)
        self.end_headers()

    def send_response(self, code: int, message: str | None = None) -> None:
        time.sleep(LATENCY_SECONDS)
        self.send_response_only(code, message)

    def copyfile(self, source: Any, outputfile: Any) -> None:
        self.connection.sendfile(source)


class Server(ThreadingHTTPServer):
    request_queue_size = 128


@contextmanager
def storage(folder: Path) -> Iterator[None]:
    """Serves the folder at ADDRESS. Call it within `private_network`.

    A function may not reach its own node, so the server is one link away, in a second namespace.
    """
    with neighbour("storage", NEAR_END, HOST):
        server = Server((HOST, PORT), partial(Handler, directory=str(folder)))
    with serving(server):
        try:
            yield
        finally:
            ip("link delete storage")
