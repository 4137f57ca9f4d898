"""What a node holds on the machine, as the kernel and containerd see it."""

import errno
import hashlib
import os
import signal
import subprocess
import tomllib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from harness import tools
from harness.local import LocalNode
from harness.node import Node

CGROUPS = Path("/sys/fs/cgroup")
RUNC_INIT = "runc\0init\0"
OUR_INIT = ".corelane-init\n"


def cgroups(node: LocalNode) -> list[Path]:
    """The parent of its sandboxes, in each hierarchy that has it."""
    name = "corelane-" + hashlib.sha256(bytes(node.state_dir.resolve())).hexdigest()[:12]
    return [*CGROUPS.glob(name), *CGROUPS.glob(f"*/{name}")]


def containers(node: LocalNode) -> list[Path]:
    """Each container's cgroup, in the hierarchy that freezes it."""
    parents = (path for path in cgroups(node) if path.parent in (CGROUPS, CGROUPS / "freezer"))
    return [child for parent in parents for child in parent.iterdir() if child.is_dir()]


def sandboxes(node: LocalNode) -> list[Path]:
    """The containers that run a function's program, which a precreated one does not."""
    return [cgroup for cgroup in containers(node) if _programs(cgroup) - {RUNC_INIT}]


def precreated(node: Node) -> list[Path]:
    """Waits until it has a container that is set up but not started, and gives all such."""

    def find() -> list[Path]:
        created = [line.split()[0] for line in ctr(node, "tasks", "list") if "CREATED" in line]
        return [cgroup for cgroup in containers(node) if cgroup.name in created]

    return list(node.wait("a precreated container", find))


def crash_to_nothing(node: Node, function: str) -> None:
    """Ends the node's only sandbox, and the precreated container that follows it."""
    assert node.call(function, "/crash").error == "Crashed"
    (container,) = precreated(node)
    os.kill(members(container)[0], signal.SIGKILL)
    node.wait("their removal", lambda: not any(records(node).values()))


def is_frozen(sandbox: Path) -> bool:
    state = _read(sandbox / "freezer.state") or _read(sandbox / "cgroup.events")
    return "FROZEN" in state or "frozen 1" in state


def members(sandbox: Path) -> list[int]:
    """Its processes, but for the init that Corelane adds."""
    pids = _read(sandbox / "cgroup.procs").split()
    return [int(pid) for pid in pids if _read(Path(f"/proc/{pid}/comm")) != OUR_INIT]


def processes(node: Node) -> dict[int, str]:
    """The names of all that it has started, directly or not."""
    assert node.process
    children: dict[int, list[tuple[int, str]]] = {}
    for entry in Path("/proc").glob("[0-9]*"):
        if stat := _stat(int(entry.name)):
            name, (_, parent, *_) = stat
            children.setdefault(int(parent), []).append((int(entry.name), name))
    found = list(children.get(node.process.pid, []))
    for pid, _ in found:
        found += children.get(pid, [])
    return dict(found)


def is_alive(pid: int) -> bool:
    stat = _stat(pid)
    return stat is not None and stat[1][0] != "Z"


def cpu_seconds(pid: int) -> float:
    stat = _stat(pid)
    assert stat, f"process {pid} has ended"
    user, system = map(int, stat[1][11:13])
    return (user + system) / os.sysconf("SC_CLK_TCK")


def containerd(node: Node) -> int:
    """The process id of its private containerd, once that runs."""

    def find() -> int | None:
        pids = [pid for pid, name in processes(node).items() if name == "containerd"]
        # A child has its parent's name until it runs a shim.
        return pids[0] if pids and is_alive(pids[0]) else None

    return int(node.wait("containerd", find))


@contextmanager
def hanging_containerd(node: Node) -> Iterator[None]:
    pid = containerd(node)
    os.kill(pid, signal.SIGSTOP)
    try:
        yield
    finally:
        with suppress(ProcessLookupError):
            os.kill(pid, signal.SIGCONT)


def socket(node: Node) -> Path:
    """That of its private containerd."""
    return node.state_dir / "containerd.sock"


def ctr(node: Node, *arguments: str) -> list[str]:
    """The lines that `ctr` prints about its private containerd."""
    command = [tools.program("ctr"), "--address", str(socket(node)), "--namespace", "k8s.io"]
    return subprocess.check_output([*command, *arguments], text=True).splitlines()


def remove_all(node: Node, *kinds: str) -> None:
    """Behind the node's back. A kind is `images` or `leases`."""
    for kind in kinds:
        for name in ctr(node, kind, "list", "--quiet"):
            ctr(node, kind, "rm", "--sync", name)


def snapshotter(node: Node) -> str:
    config = tomllib.loads(socket(node).readlink().with_name("config.toml").read_text())
    return str(config["plugins"]["io.containerd.grpc.v1.cri"]["containerd"]["snapshotter"])


def snapshots(node: Node, *arguments: str) -> list[str]:
    return ctr(node, "snapshots", "--snapshotter", snapshotter(node), *arguments)


def records(node: Node) -> dict[str, list[str]]:
    """The sandboxes that its private containerd has any trace of."""
    active = [line.split()[0] for line in snapshots(node, "list") if "Active" in line]
    listed = {kind: sorted(ctr(node, kind, "list", "--quiet")) for kind in ("containers", "tasks")}
    return listed | {"snapshots": sorted(active)}


def _programs(cgroup: Path) -> set[str]:
    commands = (_read(Path(f"/proc/{pid}/cmdline")) for pid in members(cgroup))
    return {command.rpartition("/")[2] for command in commands if command}


def _stat(pid: int) -> tuple[str, list[str]] | None:
    """A process's name, and the fields after it."""
    head, _, fields = _read(Path(f"/proc/{pid}/stat")).rpartition(")")
    return (head.partition("(")[2], fields.split()) if head else None


def _read(file: Path) -> str:
    """Empty if its process or cgroup has gone, as any may between being listed and read."""
    try:
        return file.read_text(errors="replace")
    except OSError as error:
        if error.errno in (errno.ENOENT, errno.ESRCH, errno.ENODEV):
            return ""
        raise
