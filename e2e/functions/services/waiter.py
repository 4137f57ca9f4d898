"""An asynchronous function whose calls wait: for a time, or to be let go."""

import asyncio
import os
import threading
from collections import defaultdict

from functions.services.server import NotYet, serve

gates: defaultdict[str, asyncio.Event] = defaultdict(asyncio.Event)
refusals_left = int(os.environ.get("UNREADY_PROBES", "0"))


async def wait(seconds: str = "0") -> None:
    await asyncio.sleep(float(seconds))


async def hold(gate: str) -> None:
    await gates[gate].wait()


async def release(gate: str) -> None:
    gates[gate].set()


async def spin() -> None:
    """Computes for ever, on a thread of its own."""
    await asyncio.to_thread(sum, iter(lambda: 0, 1))


async def freeze() -> None:
    """Blocks the event loop for ever."""
    threading.Event().wait()


async def ready() -> int:
    global refusals_left
    if refusals_left > 0:
        refusals_left -= 1
        raise NotYet
    return refusals_left


async def unready_probes() -> int:
    return refusals_left


serve(wait, hold, release, spin, freeze, ready, unready_probes)
