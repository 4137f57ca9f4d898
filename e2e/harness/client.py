"""Calls a node over HTTP and gRPC."""

import copy
import functools
import http.client
import json
import re
import select
import socket
import ssl
import subprocess
import tempfile
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from harness import tools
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

    def is_answered(self) -> bool:
        """Only without TLS, whose own messages would pass for an answer."""
        return bool(select.select([self.connection.sock], [], [], 0)[0])

    def cancel(self) -> None:
        self.connection.close()


class Connection(http.client.HTTPConnection):
    def __init__(self, client: "Client") -> None:
        super().__init__(client.address, timeout=PATIENCE)
        self._client = client

    def connect(self) -> None:
        super().connect()
        self.sock = self._client.secure(self.sock)


class Client:
    """A function's name may leave out the namespace `default`. With `ca`, it uses TLS."""

    def __init__(
        self,
        address: str,
        ca: Path | None = None,
        token: str | None = None,
        server_name: str | None = None,
        identity: tuple[Path, Path] | None = None,
    ) -> None:
        self.address, self.ca, self.token = address, ca, token
        self.server_name, self.identity = server_name, identity

    def using(self, **changes: Any) -> Self:
        """A copy with another address, ca, token, server_name or identity."""
        changed = copy.copy(self)
        vars(changed).update(changes)
        return changed

    @property
    def credentials(self) -> dict[str, str]:
        return {"Corelane-Authorization": f"Bearer {self.token}"} if self.token else {}

    def connect(self) -> http.client.HTTPConnection:
        """Requests on it need `credentials`."""
        return Connection(self)

    def secure(self, connection: socket.socket) -> socket.socket:
        if not self.ca:
            return connection
        context = ssl.create_default_context(cafile=self.ca)
        if self.identity:
            context.load_cert_chain(*self.identity)
        name = self.server_name or self.address.rpartition(":")[0].strip("[]")
        return context.wrap_socket(connection, server_hostname=name)

    def channel(self) -> Any:
        """For gRPC. Requests on it need `metadata`."""
        import grpc  # Not everything that uses this module has it.

        options: list[tuple[str, Any]] = [
            ("grpc.max_receive_message_length", -1),
            ("grpc.enable_http_proxy", 0),
            ("grpc.use_local_subchannel_pool", 1),
        ]
        if not self.ca:
            return grpc.insecure_channel(self.address, options)
        if self.server_name:
            options.append(("grpc.ssl_target_name_override", self.server_name))
        chain, key = [path.read_bytes() for path in self.identity or ()] or (None, None)
        trust = grpc.ssl_channel_credentials(self.ca.read_bytes(), key, chain)
        return grpc.secure_channel(self.address, trust, options)

    @property
    def metadata(self) -> tuple[tuple[str, str], ...]:
        return tuple((name.lower(), value) for name, value in self.credentials.items())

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
        connection = self.connect()
        connection.request(method, path, body or None, {**self.credentials, **(headers or {})})
        return Pending(connection)

    def invoke(self, function: str, path: str = "", timeout: float = PATIENCE, **rest: Any) -> Any:
        """Takes the fields of InvokeRequest. Gives an InvokeResponse, or raises grpc.RpcError."""
        request = message("InvokeRequest")(function=qualified(function), path=path, **rest)
        with self.channel() as channel:
            method = channel.unary_unary("/corelane.v1.Invoker/Invoke")
            reply = method(request.SerializeToString(), timeout=timeout, metadata=self.metadata)
        return message("InvokeResponse").FromString(reply)


def message(name: str) -> Any:
    """The class of a message in invoker.proto."""
    return messages("corelane/v1/invoker.proto")[f"corelane.v1.{name}"]


@functools.cache
def messages(*sources: str) -> dict[str, Any]:
    """The classes in these files of `proto` and in those that they import, by full name."""
    from google.protobuf import descriptor_pb2, message_factory

    with tempfile.NamedTemporaryFile() as compiled:
        options = [f"-I{tools.ROOT / 'proto'}", "--include_imports", f"-o{compiled.name}"]
        subprocess.run([tools.program("protoc"), *options, *sources], check=True)
        files = descriptor_pb2.FileDescriptorSet.FromString(Path(compiled.name).read_bytes()).file
    return dict(message_factory.GetMessages(files))
