"""Keeps calls going while something changes."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from threading import Event
from typing import TypeVar

T = TypeVar("T")


@contextmanager
def repeating(*callers: Callable[[], T], pause: float) -> Iterator[list[T]]:
    """Each is called once before the block, over and over during it, and once after it."""
    done = Event()

    def keep_calling(caller: Callable[[], T]) -> None:
        while not done.wait(pause):
            results.append(caller())
        results.append(caller())

    with ThreadPoolExecutor(len(callers)) as pool:
        results = list(pool.map(lambda caller: caller(), callers))
        running = [pool.submit(keep_calling, caller) for caller in callers]
        try:
            yield results
        finally:
            done.set()
    for caller in running:
        caller.result()
