"""Counts how often each call began, outside the agent and its sandboxes."""

import socket
import threading
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager

from harness.network import ip, neighbour, private_network

NODE, HOST, PORT = "192.0.2.2", "192.0.2.1", 9
ADDRESS = f"{HOST}:{PORT}"
SO_RCVBUFFORCE = 33


class Witness:
    """The probe sends it a datagram as each call begins."""

    def __init__(self) -> None:
        self._runs: Counter[str] = Counter()
        self._socket = socket.socket(type=socket.SOCK_DGRAM)
        self._socket.setsockopt(socket.SOL_SOCKET, SO_RCVBUFFORCE, 16 << 20)
        self._socket.bind(("", PORT))
        self._reader = threading.Thread(target=self._read, daemon=True)
        self._reader.start()

    def _read(self) -> None:
        while mark := self._socket.recv(64):
            self._runs[mark.decode()] += 1

    def finish(self) -> Counter[str]:
        """Stops counting, and gives the runs by call."""
        self._socket.sendto(b"", (HOST, PORT))
        self._reader.join()
        return self._runs

    def close(self) -> None:
        self.finish()
        self._socket.close()


@contextmanager
def witnessed_network() -> Iterator[Witness]:
    """Moves this thread into a network namespace whose one neighbour holds the witness."""
    with private_network():
        with neighbour("uplink", NODE, HOST):
            witness = Witness()
        ip(f"route add default via {HOST}")
        try:
            yield witness
        finally:
            witness.close()
