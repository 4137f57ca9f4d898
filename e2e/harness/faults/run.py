"""Puts an operated agent through the faults, under load."""

import time
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from harness import footprint, tools
from harness.cluster import PROGRAMS
from harness.daemons import wait_for
from harness.faults import leftovers, witness
from harness.faults.injector import Injector
from harness.faults.load import FUNCTIONS, Load
from harness.faults.verdict import violations
from harness.node import Node
from harness.operated import Operated, operated
from harness.programs import Agent
from harness.resources import function, policy

# Its API server connections come and go. More may stay idle, for up to three minutes.
SPARE_SOCKETS = 2


@dataclass(frozen=True)
class Report:
    faults: Counter[str]
    outcomes: Counter[str]
    violations: list[str]
    leftovers: dict[str, list[str]]
    seconds: float


def run(directory: Path, seed: int, calls: int, faults: int) -> Report:
    for program in (*PROGRAMS, "ip", "nft"):
        tools.program(program)
    with (
        witness.witnessed_network() as counter,
        operated(directory / "cluster") as cluster,
        Node(directory / "host") as host,
    ):
        flags = ["--egress", f"--containerd-socket={footprint.socket(host)}"]
        agent = cluster.join("node", flags=flags)
        _deploy(cluster)
        _withdraw(cluster, agent, host)
        idle = leftovers.descriptors(agent) + Counter({"socket:": SPARE_SOCKETS})
        _deploy(cluster)

        began = time.monotonic()
        injector = Injector(cluster, agent, host, seed)
        plan = injector.plan(faults)
        with Load(agent, seed) as load:
            for fault in plan:
                load.wait_for_answers(calls // faults)
                injector.inject(fault)
            injector.end_outages()
            load.wait_for_answers(calls // faults)
        seconds = time.monotonic() - began

        left = _withdraw(cluster, agent, host)
        left |= _settled(lambda: {"descriptors": list(leftovers.descriptors(agent) - idle)})
        agent.program.terminate()
        return Report(
            Counter(fault.__name__.replace("_", " ") for fault in plan),
            Counter(call.ending.outcome for call in load.calls),
            list(violations(load.calls, counter.finish(), injector.absences)),
            left | leftovers.of_agent(agent),
            seconds,
        )


def _deploy(cluster: Operated) -> None:
    cluster.kubectl.apply(policy(egress={"allow": [{"address": witness.HOST}]}))
    for name in FUNCTIONS:
        cluster.kubectl.apply(function(name, cluster.image, memory="64Mi"))
    # Never called, so that some sandbox is always frozen.
    cluster.kubectl.apply(function("idle", cluster.image, memory="64Mi", minWarm=1))
    for name in (*FUNCTIONS, "idle"):
        cluster.wait(name)


def _withdraw(cluster: Operated, agent: Agent, host: Node) -> dict[str, list[str]]:
    """Deletes the functions, and gives what stays of their sandboxes."""
    cluster.kubectl("delete", "functions", "--all")
    return _settled(lambda: leftovers.of_sandboxes(agent, host))


def _settled(look: Callable[[], dict[str, list[str]]]) -> dict[str, list[str]]:
    """Looks no more once nothing is there, since a later look may catch a file being saved."""
    with suppress(TimeoutError):
        wait_for("all to be removed", lambda: not any(look().values()))
        return {}
    return {kind: found for kind, found in look().items() if found}
