"""What the agent holds: idle, for each warm sandbox, and for each queued call."""

import os
import re
import resource
import time
from pathlib import Path

from benchmarks.common import results
from benchmarks.overhead.pinning import DIRECTORY
from harness import footprint
from harness.calls import running, wait_for_queue
from harness.client import message
from harness.node import Node
from harness.resources import function, policy

SANDBOXES, QUEUED, IDLE_SECONDS = 500, 5000, 20
KIB, MIB = 1 << 10, 1 << 20


def report() -> str:
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    rows = [*_sandboxes(), *(_queued(interface) for interface in ("gRPC", "HTTP/1.1"))]
    return results.table(["Measure", "Corelane", "Target"], rows)


def _sandboxes() -> list[list[str]]:
    pool = policy(memoryPool="16Gi")
    with Node(DIRECTORY, pool, function("first", minWarm=1, memory="16Mi")) as node:
        assert node.process
        pid = node.process.pid
        time.sleep(2)
        idle, others, machine = _resident(pid), _others(node), _available()
        functions = [function(f"f{n}", minWarm=10, memory="16Mi") for n in range(SANDBOXES // 10)]
        node.apply(pool, function("first", minWarm=1, memory="16Mi"), *functions)
        node.wait("them", lambda: _warm(node) > SANDBOXES)
        time.sleep(5)
        cpu = _cpu_seconds(pid)
        time.sleep(IDLE_SECONDS)
        busy = (_cpu_seconds(pid) - cpu) / IDLE_SECONDS
        each = (_resident(pid) - idle) / SANDBOXES
        processes = (_others(node) - others) / SANDBOXES
        in_all = (machine - _available()) / SANDBOXES
    return [
        ["an idle agent", f"{idle / MIB:.1f} MiB", "30 MiB"],
        ["each warm sandbox, in the agent", f"{each / KIB:.0f} KiB", "100 KiB"],
        [f"CPU with {SANDBOXES} warm sandboxes and no calls", f"{busy:.2%} of a core", "0.5%"],
        ["each sandbox's shim and share of containerd", f"{processes / MIB:.1f} MiB", ""],
        ["each sandbox in all, with the kernel and the probe", f"{in_all / MIB:.1f} MiB", ""],
    ]


def _queued(interface: str) -> list[str]:
    """HTTP/1.1 needs a connection for each call, and gRPC one for all."""
    with Node(DIRECTORY, policy(strategy="FIFO"), function("probe", timeout="1h")) as node:
        assert node.process
        holder = running(node, "probe")
        before = _resident(node.process.pid)
        with node.channel() as channel:
            invoke = channel.unary_unary("/corelane.v1.Invoker/Invoke")
            request = message("InvokeRequest")(function="default/probe").SerializeToString()
            send = (lambda: invoke.future(request)) if interface == "gRPC" else None
            calls = [send() if send else node.send("probe") for _ in range(QUEUED)]
            wait_for_queue(node, QUEUED)
            each = (_resident(node.process.pid) - before) / QUEUED
            for call in (*calls, holder):
                call.cancel()
    return [f"each queued call, over {interface}", f"{each / KIB:.1f} KiB", "2 KiB"]


def _warm(node: Node) -> int:
    return sum(report["warmSandboxes"] for report in node.status()["functions"].values())


def _others(node: Node) -> int:
    named = footprint.processes(node).items()
    pids = (pid for pid, name in named if name.startswith("containerd"))
    return sum(_field(f"/proc/{pid}/smaps_rollup", "Pss") for pid in pids)


def _resident(pid: int) -> int:
    return _field(f"/proc/{pid}/status", "VmRSS")


def _available() -> int:
    return _field("/proc/meminfo", "MemAvailable")


def _field(path: str, name: str) -> int:
    (kib,) = re.findall(rf"^{name}:\s*(\d+)", Path(path).read_text(), re.MULTILINE)
    return int(kib) * KIB


def _cpu_seconds(pid: int) -> float:
    user, system = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[11:13]
    return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")
