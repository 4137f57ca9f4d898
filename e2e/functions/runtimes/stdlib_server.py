"""Python's own server: HTTP/1.0, on loopback alone, and unable to read a chunked request."""

import json
import os
from http.server import BaseHTTPRequestHandler, HTTPServer

from functions.runtimes.work import work


class Handler(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        length = int(self.headers["Content-Length"])
        reply = work(json.loads(self.rfile.read(length))) | {"length": length}
        self.send_response(200)
        self.end_headers()
        self.wfile.write(json.dumps(reply).encode())


if __name__ == "__main__":
    HTTPServer(("127.0.0.1", int(os.environ["PORT"])), Handler).serve_forever()
