"""Callers that never retry, and note how each call ended."""

import http.client
import json
import random
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self, cast

import grpc

from harness.client import PATIENCE, Client, message
from harness.daemons import wait_for
from harness.faults import witness
from harness.resources import qualified

CALLERS = 12
# A function, what it is asked to do, and how often. The longer ones get paused.
MIX = [
    ("quick", "/spin?ms=0", 900),
    ("other", "/spin?ms=1", 80),
    ("waits", "/sleep?ms=30", 16),
    ("computes", "/spin?ms=80", 4),
]
FUNCTIONS = [name for name, _, _ in MIX]
ANSWERED, BROKEN, HUNG = "answered", "connection broke", "hung"


@dataclass(frozen=True)
class Ending:
    # One of the three above, or the reason that the agent gave.
    outcome: str
    not_started: bool = False
    # Whose call the function says that it answered.
    mark: str | None = None


@dataclass(frozen=True)
class Call:
    mark: str
    # When its connection was opened.
    connected: float
    began: float
    ended: float
    ending: Ending


Send = Callable[[str, str], Ending]


class Load:
    """Half of the callers use HTTP and half gRPC, each on a connection of its own."""

    def __init__(self, client: Client, seed: int) -> None:
        self.calls: list[Call] = []
        self._client, self._seed = client, seed
        self._done = threading.Event()
        self._callers = [threading.Thread(target=self._call, args=[n]) for n in range(CALLERS)]
        message("InvokeRequest")

    def __enter__(self) -> Self:
        for caller in self._callers:
            caller.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._done.set()
        for caller in self._callers:
            caller.join()

    def wait_for_answers(self, count: int) -> None:
        """Returns once functions have answered that many more calls."""
        seen = len(self.calls)

        def enough() -> bool:
            assert all(caller.is_alive() for caller in self._callers), "a caller has failed"
            return sum(call.ending.outcome == ANSWERED for call in self.calls[seen:]) >= count

        wait_for(f"{count} answers", enough)

    def _call(self, caller: int) -> None:
        choices = random.Random(f"{self._seed}/{caller}")
        connect = self._over_grpc if caller % 2 else self._over_http
        send, connected, number = None, 0.0, 0
        while not self._done.is_set():
            began = time.monotonic()
            if not send:
                send, connected = connect(), began
            if not send:
                self._done.wait(0.1)
                continue
            ((name, path, _),) = choices.choices(MIX, [weight for _, _, weight in MIX])
            mark = f"{caller}-{(number := number + 1)}"
            ending = send(qualified(name), f"{path}&mark={mark}&witness={witness.ADDRESS}")
            self.calls.append(Call(mark, connected, began, time.monotonic(), ending))
            if ending.outcome in (BROKEN, HUNG):
                send = None
            if ending.outcome != ANSWERED:
                self._done.wait(0.2)

    def _over_http(self) -> Send | None:
        connection = self._client.connect()
        try:
            connection.connect()
        except OSError:
            return None

        def send(function: str, path: str) -> Ending:
            try:
                connection.request("POST", f"/fn/{function}{path}", None, self._client.credentials)
                reply = connection.getresponse()
                body = reply.read()
            except (OSError, http.client.HTTPException) as error:
                connection.close()
                return Ending(HUNG if isinstance(error, TimeoutError) else BROKEN)
            if reason := reply.headers["Corelane-Error"]:
                return Ending(reason, "Corelane-Not-Started" in reply.headers)
            return _answer(reply.status, body)

        return send

    def _over_grpc(self) -> Send | None:
        if not self._over_http():
            return None
        method = self._client.channel().unary_unary("/corelane.v1.Invoker/Invoke")
        metadata = self._client.metadata

        def send(function: str, path: str) -> Ending:
            request = message("InvokeRequest")(function=function, path=path).SerializeToString()
            try:
                reply = message("InvokeResponse").FromString(method(request, PATIENCE, metadata))
            except grpc.RpcError as error:
                if error.code() == grpc.StatusCode.DEADLINE_EXCEEDED:
                    return Ending(HUNG)
                trailers: dict[str, str] = dict(cast(Any, error.trailing_metadata() or ()))
                reason = trailers.get("corelane-error", BROKEN)
                return Ending(reason, "corelane-not-started" in trailers)
            return _answer(reply.status, reply.payload)

        return send


def _answer(status: int, body: bytes) -> Ending:
    if status != 200:
        return Ending(f"the function said {status}: {body!r}")
    return Ending(ANSWERED, mark=json.loads(body)["mark"])
