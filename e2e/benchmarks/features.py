"""Times each feature through each interface that has it, on a small and a large input.

One agent runs under a real operator and API server, with TLS and tokens. gRPC and HTTP are Python's
clients on a kept connection, whose own time counts, and commands are whole processes. `corelane` is
handed its token and authority, which `kubectl corelane` gets for itself. With no kubelet, neither
goes through a port-forward.
"""

import argparse
import itertools
import os
import shutil
import statistics
import time
from collections import defaultdict
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple
from unittest.mock import patch

from benchmarks.common import results
from harness import images
from harness.cli import corelane
from harness.client import Client, messages
from harness.collector import Collector
from harness.node import Node
from harness.operated import Operated, operated
from harness.resources import function
from harness.terminal import Terminal

DIRECTORY = results.DIRECTORY / "features"
SECONDS_FOR_EACH, MOST_ROUNDS = 0.5, 200
WEB_SERVER = ["busybox", "httpd", "-f", "-p", "8080"]


class Size(NamedTuple):
    bytes: int
    variables: int
    lines: int
    functions: int
    calls: int
    simulated_calls: int


SIZES = [Size(2, 1, 10, 2, 100, 100), Size(8 << 20, 1000, 5000, 100, 20_000, 100_000)]
Action = Callable[[], object]


def message(name: str) -> Any:
    sources = (f"corelane/v1/{file}.proto" for file in ("admin", "exec", "logs"))
    return messages(*sources)[f"corelane.v1.{name}"]


def kept_connection(client: Client) -> Callable[..., bytes]:
    connection = client.connect()

    def request(path: str, body: bytes | None = None) -> bytes:
        connection.request("POST" if body else "GET", path, body, client.credentials)
        reply = connection.getresponse()
        assert reply.status == 200, f"{path} gave {reply.status}"
        return reply.read()

    return request


def write_trace(calls: int, functions: int, duration: float) -> Path:
    """Calls go round the functions, and the calls of one core just fit."""
    rows = (f"{n * duration:.4f},idle-{n % functions},{duration}\n" for n in range(calls))
    path = DIRECTORY / "trace.csv"
    path.write_text("arrival,function,duration\n" + "".join(rows))
    return path


class Timings:
    def __init__(self) -> None:
        self.rows: dict[tuple[str, str, str], list[str]] = defaultdict(list)

    def time(self, feature: str, grows: str, actions: dict[str, Action]) -> None:
        """`grows` is the field of Size that the actions, one for each interface, depend on."""
        for interface, action in actions.items():
            action()
            took: list[float] = []
            while len(took) < 3 or (sum(took) < SECONDS_FOR_EACH and len(took) < MOST_ROUNDS):
                began = time.perf_counter()
                action()
                took.append(time.perf_counter() - began)
            self.rows[feature, grows, interface].append(f"{statistics.median(took) * 1000:,.2f}")

    def table(self) -> str:
        rows = []
        for (feature, grows, interface), millis in self.rows.items():
            sizes = " → ".join(f"{getattr(size, grows):,}" for size in SIZES)
            rows.append([feature, f"{sizes} {grows.replace('_', ' ')}", interface, *millis])
        return results.table(["Feature", "Input", "Through", "Small, ms", "Large, ms"], rows, 3)


class Interfaces:
    """One agent, and each interface to it."""

    def __init__(self, cluster: Operated, timings: Timings) -> None:
        self.cluster, self.time = cluster, timings.time
        self.agent = cluster.join("node-a")
        self.channel = self.agent.channel()
        self.terminal = Terminal(
            DIRECTORY / "home", cluster.plane.kubeconfig, f"--addr={self.agent.address}"
        )
        self.serial = itertools.count()
        token = DIRECTORY / "token"
        token.write_text(cluster.admin_token)
        self.direct = [
            f"--addr={self.agent.address}",
            f"--ca={cluster.ca}",
            f"--token-file={token}",
        ]
        busybox = cluster.public.push(images.busybox(), "busybox:1")
        shell = function("shell", busybox, command=WEB_SERVER, memory="16Mi", minWarm=1)
        self.apply(function("probe", cluster.image, minWarm=1), shell)

    def apply(self, *functions: Any) -> None:
        self.cluster.kubectl.apply(*functions)
        names = (f"function/{each['metadata']['name']}" for each in functions)
        self.cluster.kubectl("wait", "--for=condition=Ready", *names, "--timeout=5m")

    def command(self, name: str, *arguments: object, **options: Any) -> dict[str, Action]:
        alone = ["corelane", name, *self.direct]
        return {
            "corelane": partial(self.terminal.run, *alone, *arguments, **options),
            "kubectl": partial(self.terminal.plugin, name, *arguments, **options),
        }

    def rpc(self, method: str, request: Any) -> dict[str, Action]:
        """On the wire, one reply is a stream of one."""
        call = self.channel.unary_stream(f"/corelane.v1.{method}")
        encoded = request.SerializeToString()
        return {"gRPC": lambda: list(call(encoded, metadata=self.agent.metadata))}

    def deploying(self, size: Size) -> None:
        env = {f"V{n}": "x" * 100 for n in range(size.variables)}
        flags = ["--image", self.cluster.image, "--memory=16Mi", *(f"-e{k}={env[k]}" for k in env)]

        def name() -> str:
            return f"new-{next(self.serial)}"

        actions: dict[str, Action] = {
            "kubectl": lambda: self.terminal.plugin("deploy", name(), *flags),
            "kubectl apply, wait": lambda: self.apply(
                function(name(), self.cluster.image, env, memory="16Mi")
            ),
        }
        self.time("deploy, until Ready", "variables", actions)

    def calling(self, size: Size) -> None:
        payload, file = b"x" * size.bytes, DIRECTORY / "payload"
        file.write_bytes(payload)
        request = message("InvokeRequest")(function="default/probe", path="/echo", payload=payload)
        http: dict[str, Action] = {
            "HTTP": partial(kept_connection(self.agent), "/fn/default/probe/echo", payload)
        }
        commands = self.command("invoke", "probe", "--path=/echo", f"--data=@{file}")
        self.time("invoke", "bytes", self.rpc("Invoker/Invoke", request) | http | commands)

        words = ["busybox", "head", f"-c{size.bytes}", "/dev/zero"]
        start = message("ExecInput")(start={"function": "default/shell", "command": words})
        commands = self.command("exec", "shell", "--", *words)
        self.time("exec", "bytes", self.rpc("Exec/Run", start) | commands)

    def inspecting(self, size: Size) -> None:
        """With that many functions deployed, and that many calls behind them."""
        names = (f"idle-{n}" for n in range(size.functions))
        self.apply(*(function(name, self.cluster.image, memory="16Mi") for name in names))
        load = ["--trace", write_trace(size.calls, size.functions, 0.0005), "--idle-calls=1"]
        self.command("bench", *load, "--quiet")["corelane"]()
        reply = self.agent.call("probe", f"/log?message={'x' * 80}&count={size.lines}")
        call = reply.headers["Corelane-Call-Id"]

        logs = self.rpc("Logs/Read", message("LogsRequest")(namespace="default", call_id=call))
        commands = self.command("logs", "probe", f"--call={call}")
        self.agent.wait(
            "the lines", lambda: str(commands["corelane"]()).count("x" * 80) == size.lines
        )
        self.time("logs", "lines", logs | commands)
        explain = self.rpc("Admin/Explain", message("ExplainRequest")(call_id=call))
        self.time("explain", "calls", explain | self.command("explain", call))
        record = self.rpc("Admin/RecentCalls", message("RecentCallsRequest")())
        self.time("record", "calls", record | self.command("record"))
        top = self.rpc("Admin/Snapshot", message("SnapshotRequest")())
        self.time("top", "functions", top | self.command("top", "--once"))
        # It finds that the chart's pods do not run.
        self.time("doctor", "functions", self.command("doctor", code=None))
        for page in ("/metrics", "/statusz"):
            self.time(page, "functions", {"HTTP": partial(kept_connection(self.agent), page)})


def simulating(timings: Timings, size: Size) -> None:
    saved = DIRECTORY / "runs.json"
    workload = ["--trace", write_trace(size.simulated_calls, size.functions, 0.1), "--cores=2"]
    simulate = partial(corelane, "simulate", *workload, "--strategy=Adaptive", "--save", saved)
    timings.time("simulate", "simulated_calls", {"corelane": simulate})
    report = partial(corelane, "report", saved, "--html", DIRECTORY / "report.html")
    timings.time("report", "simulated_calls", {"corelane": report})


def tracing(timings: Timings) -> None:
    """On a standalone node, without TLS."""
    with Collector(DIRECTORY) as collector:
        settings = {"off": {}, "on": {"OTEL_EXPORTER_OTLP_ENDPOINT": collector.endpoint}}
        for state, env in settings.items():
            with patch.dict(os.environ, env), Node(DIRECTORY, function("probe", minWarm=1)) as node:
                for size in SIZES:
                    echo = partial(
                        kept_connection(node), "/fn/default/probe/echo", b"x" * size.bytes
                    )
                    timings.time(f"invoke, tracing {state}", "bytes", {"HTTP": echo})
        assert "Span #" in collector.output, "no call was traced"


def run(arguments: list[str]) -> results.Report:
    argparse.ArgumentParser(prog="features", description=__doc__).parse_args(arguments)
    shutil.rmtree(DIRECTORY, ignore_errors=True)
    DIRECTORY.mkdir(parents=True)
    timings = Timings()
    with operated(DIRECTORY / "cluster") as cluster:
        interfaces = Interfaces(cluster, timings)
        for size in SIZES:
            interfaces.calling(size)
            interfaces.inspecting(size)
        for size in SIZES:
            interfaces.deploying(size)
    for size in SIZES:
        simulating(timings, size)
    tracing(timings)
    return results.Report("Each feature through each interface", ["Medians.", timings.table()])
