"""What tests of streams send to `functions/runtimes/wire.py`, and hear of it."""

import re
from pathlib import Path

from harness.node import Node

MIB = 1 << 20
FIRST_PART = b"HTTP/1.1 201 X\r\nX-A: b\r\nTransfer-Encoding: chunked\r\n\r\n5\r\nfirst\r\n"


def flood(mib: int) -> bytes:
    return b"".join(bytes([part]) * MIB for part in range(mib))


def sent(node: Node, mib: int) -> int:
    """How much of the only flood of this size the function has written."""
    return max(map(int, re.findall(rf"sent (\d+) of {mib} MiB", node.logs)), default=0)


def most_buffered_mib() -> int:
    """What can lie between the function and a caller that reads nothing: the agent's 32Mi, its
    smaller buffers, and two connections, whose own the kernel grows as it sees fit."""
    limits = (Path(f"/proc/sys/net/ipv4/tcp_{way}mem").read_text().split()[-1] for way in "rw")
    return 32 + 8 + 2 * sum(map(int, limits)) // MIB
