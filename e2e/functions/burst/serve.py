"""Serves the handler that $HANDLER names, on the inputs in the folder $INPUTS."""

import importlib
import json
import os
import signal
import sys
from collections.abc import Callable
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path


def load(module: str, inputs: Path) -> Callable[[], object]:
    handler = importlib.import_module(f"functions.burst.handlers.{module}")
    return lambda: handler.handle(inputs)


def main() -> None:
    handle = load(os.environ["HANDLER"], Path(os.environ["INPUTS"]))

    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"
        disable_nagle_algorithm = True

        def do_POST(self) -> None:
            self.rfile.read(int(self.headers.get("Content-Length", 0)))
            body = json.dumps(handle()).encode()
            self.send_response_only(200)
            self.send_header("Content-Type", "application/json")
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    ThreadingHTTPServer(("127.0.0.1", int(os.environ["PORT"])), Handler).serve_forever()


if __name__ == "__main__":
    main()
