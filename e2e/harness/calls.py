"""Puts a node's calls into a known state, by waiting on conditions and not on clocks."""

import uuid
from typing import Any

from harness.client import Pending
from harness.node import Node

FOR_EVER_MS = 3_600_000


def running(
    node: Node, function: str, ms: int = FOR_EVER_MS, on: Node | None = None, **request: Any
) -> Pending:
    """A call that the probe has begun, here or `on` a peer. It holds its core until it ends."""
    marker = uuid.uuid4().hex
    call = node.send(function, f"/sleep?ms={ms}&log={marker}", **request)
    node.wait("the call to run", lambda: marker in (on or node).logs)
    return call


def queued(node: Node, function: str, path: str = "/info", **request: Any) -> Pending:
    """A call that waits behind those before it."""
    before = node.status()["waitingCalls"]
    call = node.send(function, path, **request)
    wait_for_queue(node, before + 1)
    return call


def wait_for_queue(node: Node, length: int) -> None:
    node.wait(f"{length} waiting calls", lambda: node.status()["waitingCalls"] == length)
