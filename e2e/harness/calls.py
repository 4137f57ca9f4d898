"""Puts a node's calls into a known state, by waiting on conditions and not on clocks."""

import uuid
from typing import Any

from harness.client import Pending
from harness.local import LocalNode

FOR_EVER_MS = 3_600_000


def begun(
    node: LocalNode, function: str, path: str, on: LocalNode | None = None, **request: Any
) -> Pending:
    """A call that its function has begun, here or `on` a peer. It must print the query's `log`."""
    marker = uuid.uuid4().hex
    call = node.send(function, f"{path}{'&' if '?' in path else '?'}log={marker}", **request)
    node.wait("the call to run", lambda: marker in (on or node).logs)
    return call


def running(node: LocalNode, function: str, ms: int = FOR_EVER_MS, **options: Any) -> Pending:
    """A call in which the probe sleeps. It holds its core until it ends."""
    return begun(node, function, f"/sleep?ms={ms}", **options)


def queued(node: LocalNode, function: str, path: str = "/info", **request: Any) -> Pending:
    """A call that waits behind those before it."""
    before = node.waiting_calls()
    call = node.send(function, path, **request)
    wait_for_queue(node, before + 1)
    return call


def wait_for_queue(node: LocalNode, length: int) -> None:
    node.wait(f"{length} waiting calls", lambda: node.waiting_calls() == length)
