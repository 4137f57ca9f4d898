"""Background programs that end with the tests, and waiting on conditions."""

import itertools
import random
import socket
import subprocess
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Self, TypeVar

from harness import workers

T = TypeVar("T")
# Below the ports that the kernel hands out, so that nothing takes one before its program binds it.
# For the same reason, each worker has its own.
PORTS = range(20000 + workers.INDEX, 30000, workers.COUNT)
_next_index = itertools.count(random.randrange(len(PORTS)))


def wait_for(what: str, condition: Callable[[], T | None], timeout: float = 300) -> T:
    """Polls until the condition gives something true, and returns that."""
    deadline = time.monotonic() + timeout
    pause = 0.05
    while not (result := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited {timeout} s for {what}")
        time.sleep(pause)
        pause = min(pause * 1.5, 1)
    return result


def free_port() -> int:
    """Never the same twice in a run, so it stays free while its program restarts."""
    for index in itertools.islice(_next_index, len(PORTS)):
        with socket.socket() as trial, suppress(OSError):
            trial.bind(("", port := PORTS[index % len(PORTS)]))
            return port
    raise OSError(f"no port in {PORTS} is free")


def accepts(host: str, port: int) -> bool:
    with socket.socket() as client:
        client.settimeout(1)
        return client.connect_ex((host, port)) == 0


def wait_until_closed(address: str) -> None:
    """A killed program's port and locks last until each child that it had just forked moves on."""
    host, _, port = address.rpartition(":")
    wait_for(f"{address} to close", lambda: not accepts(host, int(port)))


def whole_lines(log: Path) -> str:
    """A read may catch a line half written."""
    text = log.read_text(errors="replace")
    return text[: text.rfind("\n") + 1]


class Daemon:
    """A program that logs to a file. It may be stopped and started again."""

    def __init__(self, command: Sequence[object], log: Path, ready: Callable[[], object]) -> None:
        self.command = [str(word) for word in command]
        self.log = log
        self._ready = ready
        self._process: subprocess.Popen[bytes] | None = None

    def start(self) -> None:
        """Returns once the program is ready."""
        with self.log.open("ab") as log:
            # The death signal covers a test run that is itself killed.
            process = self._process = subprocess.Popen(
                ["setpriv", "--pdeathsig=KILL", *self.command],
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )

        def ready() -> object:
            if process.poll() is not None:
                tail = self.log.read_text(errors="replace")[-2000:]
                raise RuntimeError(f"{self.command[0]} exited:\n{tail}")
            try:
                return self._ready()
            except ConnectionError:
                # Nobody listens yet.
                return False

        try:
            wait_for(f"{self.command[0]} to start (see {self.log})", ready)
        except BaseException:
            self.stop()
            raise

    @property
    def output(self) -> str:
        return whole_lines(self.log)

    def stop(self) -> None:
        if self._process:
            self._process.kill()
            self._process.wait()
            self._process = None

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()
