"""Ways to reach the probe, timed by h2load."""

import struct
import subprocess
import uuid
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from benchmarks.overhead.pinning import DIRECTORY, PROXY_CPU, on
from harness import tools
from harness.client import Client, message

SMALL = b"{}"
# A batch opens a connection, and may find its sandbox frozen.
WARM_UP_SHARE = 10


@dataclass(frozen=True)
class Route:
    h2load: list[str]
    # The probe's own count shows that calls arrived, which a gRPC call's HTTP status does not.
    served: Callable[[], int] | None = None

    def latencies(self, calls: int) -> list[float]:
        """Microseconds, one call at a time."""
        discarded = calls // WARM_UP_SHARE
        return [micros for _, micros in self._run(calls + discarded)[discarded:]]

    def rate(self, calls: int, connections: int) -> float:
        """Calls a second, between the first and the last tenth."""
        ends = sorted(start + micros for start, micros in self._run(calls, connections))
        steady = ends[calls // WARM_UP_SHARE : -calls // WARM_UP_SHARE]
        return 1e6 * (len(steady) - 1) / (steady[-1] - steady[0])

    def _run(self, calls: int, connections: int = 1) -> list[tuple[int, int]]:
        log = DIRECTORY / "h2load.log"
        log.unlink(missing_ok=True)
        before = self.served() if self.served else 0
        command = [tools.program("h2load"), f"--requests={calls}", f"--clients={connections}"]
        command += [f"--log-file={log}", *self.h2load]
        subprocess.run(on(PROXY_CPU, command), check=True, stdout=subprocess.DEVNULL)
        rows = [line.split() for line in log.read_text().splitlines()]
        arrived = self.served() - before - 1 if self.served else calls
        if not calls == arrived == sum(status == "200" for _, status, _ in rows):
            raise RuntimeError(f"some calls did not reach the function: {self.h2load}")
        return [(int(start), int(micros)) for start, _, micros in rows]


def http(client: Client, paths: Sequence[str], payload: bytes = SMALL) -> Route:
    return Route(["--h1", *_request(client, payload), *(_url(client, path) for path in paths)])


def grpc(client: Client, path: str = "/", payload: bytes = SMALL) -> Route:
    request = message("InvokeRequest")(function="default/probe", path=path, payload=payload)
    encoded = request.SerializeToString()
    options = _request(client, struct.pack(">BI", 0, len(encoded)) + encoded)
    options += ["--header=content-type: application/grpc", "--header=te: trailers"]
    options.append(_url(client, "/corelane.v1.Invoker/Invoke"))
    return Route(options, lambda: int(client.call("probe", "/info").json["calls"]))


def _request(client: Client, payload: bytes) -> list[str]:
    body = DIRECTORY / f"{uuid.uuid4().hex}.body"
    body.write_bytes(payload)
    headers = (f"--header={name}: {value}" for name, value in client.credentials.items())
    return [f"--data={body}", *headers]


def _url(client: Client, path: str) -> str:
    return f"{'https' if client.ca else 'http'}://{client.address}{path}"
