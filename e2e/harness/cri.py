"""A containerd's images as the kubelet sees them."""

import subprocess
from pathlib import Path

from harness import tools
from harness.client import PATIENCE


def has_image(socket: Path, name: str) -> bool:
    """By tag, digest or id. A Pod may run such an image if the kubelet has no record of it."""
    return _call(socket, "ImageStatus", _field(1, _field(1, name.encode()))) != b""


def has_images(socket: Path) -> bool:
    return _call(socket, "ListImages", b"") != b""


def pull(socket: Path, name: str, credentials: tuple[str, str]) -> None:
    auth = b"".join(_field(i, it.encode()) for i, it in enumerate(credentials, 1))
    _call(socket, "PullImage", _field(1, _field(1, name.encode())) + _field(2, auth))


def _field(number: int, value: bytes) -> bytes:
    """In protobuf, for a length that fits one byte."""
    assert len(value) < 128
    return bytes([number << 3 | 2, len(value)]) + value


def _call(socket: Path, method: str, request: bytes) -> bytes:
    """By curl, since grpcio's threads would stay in a test's network namespace for later tests."""
    command = [tools.program("curl"), "--silent", "--show-error", "--max-time", str(PATIENCE)]
    command += ["--noproxy", "*", "--unix-socket", str(socket), "--http2-prior-knowledge"]
    command += ["-Hcontent-type: application/grpc", "-Hte: trailers", "--data-binary", "@-"]
    command += [
        "--dump-header",
        "/dev/stderr",
        f"http://localhost/runtime.v1.ImageService/{method}",
    ]
    prefix = b"\0" + len(request).to_bytes(4)
    done = subprocess.run(command, input=prefix + request, capture_output=True, check=False)
    assert b"grpc-status: 0\r" in done.stderr, done.stderr
    return done.stdout[len(prefix) :]
