"""What an agent and its containerd hold, by kind."""

import re
import subprocess
from collections import Counter
from contextlib import suppress
from pathlib import Path

from harness import footprint, tools
from harness.node import Node
from harness.programs import Agent


def of_sandboxes(agent: Agent, host: Node) -> dict[str, list[str]]:
    """Empty once every sandbox has gone."""
    named = footprint.processes(host).items()
    mounts = Path(f"/proc/{footprint.containerd(host)}/mounts").read_text()
    links = subprocess.check_output([tools.program("ip"), "-oneline", "link"], text=True)
    held = footprint.records(host) | {
        "processes": [f"{name} {pid}" for pid, name in named if name not in ("sh", "containerd")],
        "mounts": re.findall(r"\S+/rootfs\b", mounts),
        "cgroups": [str(it) for top in footprint.cgroups(agent) for it in top.glob("*/")],
        "interfaces": re.findall(r"clfn\d+", links),
        "files": [str(path) for path in agent.state_dir.glob("sandboxes/*")],
    }
    return {kind: found for kind, found in held.items() if found}


def descriptors(agent: Agent) -> Counter[str]:
    """Open files by path, and the rest by kind."""
    held: Counter[str] = Counter()
    for descriptor in Path(f"/proc/{agent.program.pid}/fd").iterdir():
        with suppress(FileNotFoundError):
            held[re.sub(r"\[\d+\]", "", str(descriptor.readlink()))] += 1
    return held


def of_agent(agent: Agent) -> dict[str, list[str]]:
    """Empty once it has exited too."""
    tables = subprocess.check_output([tools.program("nft"), "list", "tables"], text=True)
    held = {"cgroups": list(map(str, footprint.cgroups(agent))), "firewall": tables.splitlines()}
    return {kind: found for kind, found in held.items() if found}
