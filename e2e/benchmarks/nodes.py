"""Two one-core nodes with every call sent to one of them, against one two-core node."""

import argparse
import json
import secrets
import statistics
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, ExitStack, contextmanager
from pathlib import Path
from typing import Any, TypeVar

from benchmarks.burst import image
from benchmarks.burst.storage import HOST, storage
from benchmarks.common import results
from functions.burst.mix import MIX, UPLOADER
from harness import certificates, tools
from harness.cli import corelane
from harness.network import ip, private_network
from harness.node import CPUS, Node
from harness.resources import policy

T = TypeVar("T")

DIRECTORY = results.DIRECTORY / "nodes"
ADDRESSES = ["10.79.0.1", "10.79.0.2"]
PORT = 7070
TARGET = 1.15


class Machine:
    """A thread in a network namespace of its own, since only one node in each may have egress."""

    def __init__(self, running: ExitStack) -> None:
        self._thread = running.enter_context(ThreadPoolExecutor(1))
        self._held = ExitStack()
        running.callback(self.do, self._held.close)
        self.keep(private_network())
        self.keep(storage(image.SIZED_INPUTS / UPLOADER.name))
        self.network = self.do(lambda: Path("/proc/thread-self").resolve() / "ns/net")

    def do(self, work: Callable[..., T], *arguments: Any) -> T:
        return self._thread.submit(work, *arguments).result()

    def keep(self, context: AbstractContextManager[T]) -> T:
        return self.do(lambda: self._held.enter_context(context))


class Setup:
    """What all nodes share: the functions, a certificate and a token."""

    def __init__(self, strategy: str) -> None:
        self.strategy, self.layout = strategy, image.build(image.SIZED_INPUTS)
        self.authority = certificates.authority(DIRECTORY, "ca")
        names = [f"IP:{address}" for address in [*ADDRESSES, "127.0.0.1"]]
        self.certificate = certificates.issue(self.authority, "node", *names)
        self.token, self.idle = DIRECTORY / "token", DIRECTORY / "idle.csv"
        self.token.write_text(secrets.token_hex())
        # Only response times are compared, so nominal idle times will do.
        self.idle.write_text(
            "function,idle\n" + "".join(f"{it.name},{it.idle_ms / 1000}\n" for it in MIX)
        )

    @contextmanager
    def node(self, name: str, cpus: list[int], peers: list[str]) -> Iterator[Node]:
        """After the paper's warm-up, which stays on this node."""
        flags = ["--egress", "--node-name", name, "--drain-delay", "0s", "--token-file", self.token]
        flags += ["--tls-cert", self.certificate.crt, "--tls-key", self.certificate.key]
        flags += ["--peer-ca", self.authority.crt, *(f"--peer={it}:{PORT}" for it in peers)]
        node = Node(DIRECTORY / name, cores=cpus, flags=flags)
        node.address, node.ca, node.token = (
            f"0.0.0.0:{PORT}",
            self.authority.crt,
            self.token.read_text(),
        )
        node.server_name = "127.0.0.1"

        def configure(**spec: Any) -> None:
            pool, egress = (
                f"{image.POOL_GIB_FOR_A_CORE * len(cpus)}Gi",
                {"allow": [{"address": HOST}]},
            )
            rules = policy(strategy=self.strategy, memoryPool=pool, egress=egress, **spec)
            node.apply(rules, *(image.resource(member, self.layout, 0) for member in MIX))

        configure(spillOver=False)
        with node:
            for member in MIX:
                calls = [node.send(member.name) for _ in cpus]
                if any(call.result().status != 200 for call in calls):
                    raise SystemExit(f"{member.name} fails on {name}:\n{node.stderr[-2000:]}")
            configure()
            node.wait("spill-over", lambda: node.stderr.count("configuration applied") == 2)
            yield node

    def burst(self, label: str, seed: int, options: argparse.Namespace) -> Any:
        output = corelane(
            *("bench", "--addr", f"https://127.0.0.1:{PORT}", "--quiet", "--label", label),
            *("--ca", self.authority.crt, "--token-file", self.token, "--idle", self.idle),
            *("--intensity", options.intensity, "--window", f"{options.window}s", "--seed", seed),
            *("--cores", 2, "--warm", 0, "--json", "-"),
        )
        return json.loads(output)["runs"][0]["overall"]


def measure(setup: Setup, cpu_sets: list[list[int]], options: argparse.Namespace) -> list[Any]:
    """Gives a row: the means over all seeds, and how many calls moved and failed."""
    label = f"{len(cpu_sets)} x {len(cpu_sets[0])}"
    with ExitStack() as running:
        machines = [Machine(running) for _ in cpu_sets]
        peers = ADDRESSES if len(machines) > 1 else []
        if peers:
            machines[0].do(
                ip, f"link add peer type veth peer name peer netns {machines[1].network}"
            )
        for machine, address in zip(machines, peers, strict=False):
            machine.do(ip, f"address add {address}/24 dev peer")
            machine.do(ip, "link set peer up")
        nodes = []
        for number, (machine, cpus) in enumerate(zip(machines, cpu_sets, strict=True)):
            others = peers[:number] + peers[number + 1 :]
            nodes.append(machine.keep(setup.node(f"{len(cpu_sets)}-{number}", cpus, others)))
        runs = []
        for seed in range(1, options.repetitions + 1):
            runs.append(machines[0].do(setup.burst, label, seed, options))
            print(f"{label}, seed {seed}: {runs[-1]['response_seconds']['mean']:.2f} s", flush=True)
        moved = machines[0].do(nodes[0].status)["mesh"]["handed"]
    times = [
        round(statistics.mean(run["response_seconds"][figure] for run in runs), 3)
        for figure in ("mean", "p75", "p95")
    ]
    counts = [sum(run[figure] for run in runs) for figure in ("calls", "cold_starts", "failed")]
    return [label, *times, *counts, moved]


def run(arguments: list[str]) -> results.Report:
    parser = argparse.ArgumentParser(prog="nodes", description=__doc__)
    parser.add_argument("--strategy", default="Adaptive")
    parser.add_argument("--intensity", type=int, default=60)
    parser.add_argument("--window", type=int, default=60, help="seconds in which calls arrive")
    parser.add_argument("--repetitions", type=int, default=3, help="sequences of calls")
    options = parser.parse_args(arguments)
    if len(CPUS) < 2 or options.repetitions < 1:
        parser.error("it needs two CPUs, and at least one repetition")
    for name in ("containerd", "runc", "nft", "ip"):
        tools.program(name)
    setup, (first, second) = Setup(options.strategy), CPUS[-2:]
    rows = [
        measure(setup, cpu_sets, options) for cpu_sets in ([[first, second]], [[first], [second]])
    ]
    header = ["Nodes x cores", "mean, s", "p75, s", "p95, s", "calls", "cold", "failed", "moved"]
    load = f"intensity {options.intensity}, {options.repetitions} x {options.window} s"
    ratio = rows[1][1] / rows[0][1]
    blocks = [
        f"{options.strategy}, {load}, over TLS.",
        results.table(header, rows),
        f"Two nodes over one, in mean response time: {ratio:.2f} (the target is {TARGET} at most).",
    ]
    return results.Report("Two real nodes behind one", blocks)
