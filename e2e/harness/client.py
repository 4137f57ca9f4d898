"""Calls a node over HTTP and gRPC."""

import functools
import http.client
import json
import re
import subprocess
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from harness import images, tools
from harness.resources import qualified

PATIENCE = 300


@dataclass(frozen=True)
class Reply:
    status: int
    headers: http.client.HTTPMessage
    body: bytes

    @property
    def text(self) -> str:
        return self.body.decode(errors="replace")

    @property
    def json(self) -> Any:
        assert self.status == 200, f"{self.status} {self.error}: {self.text}"
        return json.loads(self.body)

    @property
    def error(self) -> str | None:
        return self.headers["Corelane-Error"]

    @property
    def not_started(self) -> bool:
        return self.headers["Corelane-Not-Started"] == "true"

    @property
    def timings(self) -> dict[str, float]:
        """Milliseconds of `queue`, `run` and, after a cold start, `cold`."""
        header = ",".join(self.headers.get_all("Server-Timing", []))
        return {name: float(ms) for name, ms in re.findall(r"(\w+);dur=([\d.]+)", header)}

    @property
    def cold(self) -> bool:
        return "cold" in self.timings


@dataclass(frozen=True)
class Pending:
    """A request that has been written."""

    connection: http.client.HTTPConnection

    def result(self) -> Reply:
        try:
            response = self.connection.getresponse()
            return Reply(response.status, response.headers, response.read())
        finally:
            self.connection.close()

    def cancel(self) -> None:
        self.connection.close()


class Client:
    """A function's name may leave out the namespace `default`."""

    def __init__(self, address: str) -> None:
        self.address = address

    def call(self, function: str, path: str = "/", **request: Any) -> Reply:
        """Takes `body`, `method` and `headers`. Any status is returned, not raised."""
        return self.send(function, path, **request).result()

    def send(self, function: str, path: str = "/", **request: Any) -> Pending:
        return self.request(f"/fn/{qualified(function)}{path}", **request)

    def get(self, path: str) -> Reply:
        return self.request(path, method="GET").result()

    def request(
        self,
        path: str,
        body: bytes = b"",
        method: str = "POST",
        headers: Mapping[str, str] | None = None,
    ) -> Pending:
        connection = http.client.HTTPConnection(self.address, timeout=PATIENCE)
        connection.request(method, path, body or None, dict(headers or {}))
        return Pending(connection)

    def invoke(self, function: str, path: str = "", timeout: float = PATIENCE, **rest: Any) -> Any:
        """Takes the fields of InvokeRequest. Gives an InvokeResponse, or raises grpc.RpcError."""
        import grpc  # Not everything that uses this module has it.

        request = message("InvokeRequest")(function=qualified(function), path=path, **rest)
        options = [("grpc.max_receive_message_length", -1), ("grpc.enable_http_proxy", 0)]
        with grpc.insecure_channel(self.address, options) as channel:
            method: Any = channel.unary_unary("/corelane.v1.Invoker/Invoke")
            reply = method(request.SerializeToString(), timeout=timeout)
        return message("InvokeResponse").FromString(reply)


@functools.cache
def message(name: str) -> Any:
    """The class of a message in invoker.proto."""
    from google.protobuf import descriptor_pb2, message_factory

    root = tools.ROOT / "proto"
    source = root / "corelane/v1/invoker.proto"

    def compile_into(directory: Path) -> None:
        output = f"--descriptor_set_out={directory / 'set'}"
        subprocess.run([tools.program("protoc"), f"-I{root}", output, source], check=True)

    compiled = images.cached("proto", source.read_bytes(), compile_into) / "set"
    files = descriptor_pb2.FileDescriptorSet.FromString(compiled.read_bytes()).file
    return message_factory.GetMessages(files)[f"corelane.v1.{name}"]
