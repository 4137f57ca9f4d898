"""The test cluster's network: a namespace of its own, with no route out."""

import ctypes
import os
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from harness import tools

BRIDGE = "cluster"
GATEWAY = "10.77.0.1"
DNS_SERVICE_ADDRESS = "10.96.0.10"
CLONE_NEWNET = 0x40000000


def ip(arguments: str) -> None:
    subprocess.run([tools.program("ip"), *arguments.split()], check=True)


@contextmanager
def private_network() -> Iterator[None]:
    """Moves this thread, and what it starts, into a namespace that ends with them."""
    libc = ctypes.CDLL(None, use_errno=True)
    with Path("/proc/thread-self/ns/net").open() as outside:
        _check(libc.unshare(CLONE_NEWNET))
        try:
            ip("link set lo up")
            # A bridge with no address of its own changes it as ports come and go.
            ip(f"link add {BRIDGE} address 52:54:00:77:00:00 up type bridge")
            ip(f"address add {GATEWAY}/24 dev {BRIDGE}")
            yield
        finally:
            _check(libc.setns(outside.fileno(), CLONE_NEWNET))


@contextmanager
def neighbour(link: str, near: str, far: str) -> Iterator[None]:
    """Meanwhile this thread is at `far`, one link away. A socket keeps that namespace alive."""
    with Path("/proc/thread-self/ns/net").open() as home, private_network():
        path = f"/proc/{os.getpid()}/fd/{home.fileno()}"
        ip(f"link add downlink up type veth peer name {link} netns {path}")
        ip(f"address add {far}/24 dev downlink")
        yield
    ip(f"link set {link} up")
    ip(f"address add {near}/24 dev {link}")


def _check(result: int) -> None:
    if result:
        code = ctypes.get_errno()
        raise OSError(code, f"cannot change the network namespace: {os.strerror(code)}")
