"""Puts a node's calls into a known state, by waiting on conditions and not on clocks."""

import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from harness import footprint
from harness.client import Pending, Reply
from harness.local import LocalNode
from harness.node import Node
from harness.resources import Resource, policy

FOR_EVER_MS = 3_600_000


@dataclass(frozen=True)
class Begun(Pending):
    """A call whose function has printed `marker`."""

    marker: str


@dataclass(frozen=True)
class Held(Begun):
    """A call that the probe does not answer until it is released."""

    file: Path

    def release(self) -> None:
        # Its sandbox may have been ended.
        with suppress(FileNotFoundError, ProcessLookupError):
            self.file.unlink()

    def hang_up(self) -> None:
        super().cancel()

    def cancel(self) -> None:
        self.hang_up()
        self.release()


def begun(
    node: LocalNode, function: str, path: str, on: LocalNode | None = None, **request: Any
) -> Begun:
    """A call that its function has begun, here or `on` a peer. It must print the query's `log`."""
    marker = uuid.uuid4().hex
    call = node.send(function, f"{path}{'&' if '?' in path else '?'}log={marker}", **request)
    node.wait("the call to run", lambda: marker in (on or node).logs)
    return Begun(call.connection, marker)


def running(node: LocalNode, function: str, on: LocalNode | None = None, **request: Any) -> Held:
    """A call in which the probe waits, here or `on` a peer. It holds its core until it ends."""
    call = begun(node, function, "/hold", on, **request)
    return Held(call.connection, call.marker, held_file(on or node, call.marker))


def abandon(node: LocalNode, function: str, path: str) -> None:
    """Hangs up on a call that has begun. If its timeout comes first, the call is made again."""

    def has_left_first() -> bool:
        marker = uuid.uuid4().hex
        call = node.send(function, f"{path}?log={marker}")
        node.wait("the call to run or end", lambda: marker in node.logs or call.is_answered())
        if call.is_answered():
            assert call.result().error == "Timeout"
            return False
        call.cancel()
        return True

    node.wait("a call to leave", has_left_first)


def in_time(node: LocalNode, function: str, path: str = "/") -> Reply:
    """For a function whose timeout has to be short. A call that exceeds it is made again."""

    def attempt() -> Reply | None:
        reply = node.call(function, path)
        return None if reply.error == "Timeout" else reply

    reply: Reply = node.wait("a reply within the timeout", attempt)
    return reply


def held_file(node: LocalNode, marker: str) -> Path:
    """Waits for a sandbox to make /tmp/MARKER, as `/hold?log=MARKER` does until it is removed."""

    def find() -> Path | None:
        pids = (pid for it in footprint.containers(node) for pid in footprint.members(it))
        files = (Path(f"/proc/{pid}/root/tmp/{marker}") for pid in pids)
        return next(filter(os.path.exists, files), None)

    return Path(node.wait("the call to be held", find))


def queued(node: LocalNode, function: str, path: str = "/info", **request: Any) -> Pending:
    """A call that waits behind those before it."""
    before = node.waiting_calls()
    call = node.send(function, path, **request)
    wait_for_queue(node, before + 1)
    return call


def wait_for_queue(node: LocalNode, length: int) -> None:
    node.wait(f"{length} waiting calls", lambda: node.waiting_calls() == length)


def freeze(node: Node) -> None:
    """Cuts short the time for work after replies, with a strategy that has none."""
    own = node.resources
    spec: Any = next((it["spec"] for it in own if it["kind"] == "FunctionPolicy"), {})
    others = (it for it in own if it["kind"] != "FunctionPolicy")
    _configure(node, policy(**spec | {"strategy": "FC"}), *others)
    node.wait("all to freeze", lambda: all(map(footprint.is_frozen, footprint.sandboxes(node))))
    _configure(node, *own)


@contextmanager
def short_timeout(node: Node, function: str, timeout: str) -> Iterator[None]:
    """For the calls that are to run out of time, so that no other has to be quick.

    A timeout is no part of a revision, so the function keeps its sandboxes.
    """
    own = node.resources

    def shortened(resource: Resource) -> Resource:
        if resource["kind"] == "Function" and resource["metadata"]["name"] == function:
            return resource | {"spec": resource["spec"] | {"timeout": timeout}}
        return resource

    _configure(node, *map(shortened, own))
    try:
        yield
    finally:
        _configure(node, *own)


def _configure(node: Node, *resources: Resource) -> None:
    applied = node.stderr.count("configuration applied")
    node.apply(*resources)
    node.wait("the change", lambda: node.stderr.count("configuration applied") > applied)
