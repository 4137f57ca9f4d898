"""The latency that Corelane adds to a warm no-op call, beside that of an HAProxy hop."""

import argparse
import os
import statistics
import struct
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

from benchmarks import results
from harness import tools
from harness.client import Client, message
from harness.daemons import Daemon, accepts, free_port
from harness.node import CPUS, Node
from harness.resources import function

DIRECTORY = results.DIRECTORY / "overhead"
CLIENT_CPU, FUNCTION_CPU = CPUS[0], CPUS[-1]
PAYLOAD = b"{}"
# Each batch opens a connection, and may find its sandbox frozen.
DISCARDED = 100
PLACEMENTS = {
    "The client and the proxy share a CPU": {CLIENT_CPU},
    "The kernel places the client and the proxy": set(CPUS),
}


@dataclass
class Route:
    """One way to reach the function, and the latencies seen on it in microseconds."""

    name: str
    h2load: list[str]
    # The probe's own count shows that calls arrived, which a gRPC call's HTTP status does not.
    counter: tuple[Client, str]
    baseline: "Route | None" = None
    micros: list[int] = field(default_factory=list)

    def measure(self, calls: int, cpus: set[int]) -> None:
        log = DIRECTORY / "h2load.log"
        log.unlink(missing_ok=True)
        total, before = calls + DISCARDED, self._calls_served()
        command = [*taskset(cpus), tools.program("h2load")]
        command += [f"--requests={total}", f"--log-file={log}", *self.h2load]
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
        rows = [line.split() for line in log.read_text().splitlines()]
        succeeded = sum(status == "200" for _, status, _ in rows)
        if not total == succeeded == self._calls_served() - before - 1:
            raise RuntimeError(f"{self.name}: some calls did not reach the function")
        self.micros += [int(micros) for _, _, micros in rows[DISCARDED:]]

    def percentile(self, percent: int) -> float:
        return statistics.quantiles(self.micros, n=100)[percent - 1]

    def _calls_served(self) -> int:
        client, path = self.counter
        return int(client.get(path).json["calls"])


def routes(node: Node, direct: str, http1: str, http2: str) -> list[Route]:
    request = message("InvokeRequest")(function="default/probe", payload=PAYLOAD)
    encoded = request.SerializeToString()
    (DIRECTORY / "grpc.body").write_bytes(struct.pack(">BI", 0, len(encoded)) + encoded)
    (DIRECTORY / "http.body").write_bytes(PAYLOAD)
    post = [f"--data={DIRECTORY / 'http.body'}"]
    grpc = [f"--data={DIRECTORY / 'grpc.body'}", "--header=content-type: application/grpc"]
    grpc += ["--header=te: trailers", f"http://{node.address}/corelane.v1.Invoker/Invoke"]
    http = ["--h1", *post, f"http://{node.address}/fn/default/probe/"]
    plain, sandboxed = (Client(direct), "/info"), (node, "/fn/default/probe/info")
    hop1 = Route("HAProxy, HTTP/1.1", ["--h1", *post, f"http://{http1}/"], plain)
    hop2 = Route("HAProxy, HTTP/2", [*post, f"http://{http2}/"], plain)
    return [
        Route("No proxy", ["--h1", *post, f"http://{direct}/"], plain),
        hop1,
        Route("Corelane, HTTP/1.1", http, sandboxed, hop1),
        hop2,
        Route("Corelane, gRPC", grpc, sandboxed, hop2),
    ]


@contextmanager
def haproxy_to_probe(cpus: set[int]) -> Iterator[list[str]]:
    """Gives the addresses of the probe, and of the proxy for HTTP/1.1 and for HTTP/2."""
    ports = [free_port() for _ in range(3)]
    direct, http1, http2 = addresses = [f"127.0.0.1:{port}" for port in ports]
    config = DIRECTORY / "haproxy.cfg"
    config.write_text(f"""
        global
            nbthread 1
            maxconn 100
        listen probe
            mode http
            bind {http1}
            bind {http2} proto h2
            http-reuse always
            timeout connect 1m
            timeout client 1m
            timeout server 1m
            server probe {direct}
""")
    probe = ["env", "PROBE_HOST=127.0.0.1", f"PORT={ports[0]}"]
    probe += [*taskset({FUNCTION_CPU}), str(tools.binary("probe"))]
    proxy = [*taskset(cpus), tools.program("haproxy"), "-db", "-f", config]
    with (
        Daemon(probe, DIRECTORY / "probe.log", lambda: accepts("127.0.0.1", ports[0])),
        Daemon(proxy, DIRECTORY / "haproxy.log", lambda: accepts("127.0.0.1", ports[1])),
    ):
        yield addresses


def taskset(cpus: set[int]) -> list[str]:
    return ["taskset", "--cpu-list", ",".join(map(str, cpus))]


def pin(pid: int, cpus: set[int]) -> None:
    for thread in Path(f"/proc/{pid}/task").iterdir():
        with suppress(ProcessLookupError):
            os.sched_setaffinity(int(thread.name), cpus)


def tabulate(measured: list[Route]) -> str:
    def added(route: Route, percent: int) -> float:
        return route.percentile(percent) - measured[0].percentile(percent)

    def row(route: Route) -> list[str]:
        cells = [f"{route.percentile(percent):.0f}" for percent in (50, 99)]
        cells += [f"{added(route, p):.0f}" if route is not measured[0] else "" for p in (50, 99)]
        hop = added(route.baseline, 50) if route.baseline else 0
        return [route.name, *cells, f"{added(route, 50) / hop:.1f}×" if hop > 0 else ""]

    header = ["Route", "p50 µs", "p99 µs", "Added p50", "Added p99", "Added p50 over the hop's"]
    return results.table(header, map(row, measured))


def main() -> None:
    parser = argparse.ArgumentParser(prog="overhead", description=__doc__)
    parser.add_argument("--rounds", type=int, default=20, help="turns that each route gets")
    parser.add_argument("--calls", type=int, default=1000, help="calls in each turn")
    options = parser.parse_args()
    DIRECTORY.mkdir(parents=True, exist_ok=True)
    method = (
        f"One call at a time from h2load, {options.rounds} interleaved rounds of {options.calls} "
        "for each route. The function is the same program on the same CPU throughout: in a "
        "sandbox behind Corelane, and a plain process otherwise."
    )
    report = [f"{results.machine()}.", method]
    warm = function("probe", minWarm=1)
    with Node(DIRECTORY, warm, cores=[FUNCTION_CPU]) as node:
        assert node.process
        for placement, cpus in PLACEMENTS.items():
            pin(node.process.pid, cpus)
            with haproxy_to_probe(cpus) as addresses:
                measured = routes(node, *addresses)
                for route in measured * options.rounds:
                    route.measure(options.calls, cpus)
            report += [f"{placement}:", tabulate(measured)]
    text = "\n\n".join(report) + "\n"
    (DIRECTORY / "report.md").write_text(text)
    print(text)


if __name__ == "__main__":
    main()
