"""The faults. Each ends only a process that the run has started."""

import os
import random
import signal
import subprocess
import time
from collections.abc import Callable
from contextlib import suppress

from harness import footprint
from harness.daemons import Daemon, wait_for
from harness.faults.verdict import Span
from harness.node import Node
from harness.operated import Operated
from harness.programs import Agent

# Longer than the agent waits for an answer.
HANG_SECONDS = 2


class Injector:
    """`host` is a node with no functions, whose containerd outlives the agent as a cluster's does."""

    def __init__(self, cluster: Operated, agent: Agent, host: Node, seed: int) -> None:
        self.absences: list[Span] = []
        self._cluster, self._agent, self._host = cluster, agent, host
        self._choices = random.Random(seed)
        self._away: set[Daemon] = set()

    def plan(self, count: int) -> list[Callable[[], None]]:
        """Every kind, in a seeded order."""
        kinds = [self.kill_agent, self.stop_operator, self.stop_api_server, self.hang_containerd]
        kinds += [self.restart_containerd, self.kill_sandbox] * 2
        faults = [kinds[n % len(kinds)] for n in range(count)]
        self._choices.shuffle(faults)
        # The last agent lives long enough to show a leak of its own.
        last = [fault for fault in faults if fault != self.kill_agent][: count // 5]
        for fault in last:
            faults.remove(fault)
        return faults + last

    def inject(self, fault: Callable[[], None]) -> None:
        """An outage lasts through the next fault that is not one."""
        fault()
        if fault not in (self.stop_operator, self.stop_api_server):
            self.end_outages()

    def end_outages(self) -> None:
        # The operator is not ready without the API server.
        for daemon in (self._cluster.plane.api_server, self._cluster.operator):
            if daemon in self._away:
                daemon.start()
        self._away.clear()

    def stop_operator(self) -> None:
        self._away.add(self._cluster.operator)
        self._cluster.operator.stop()

    def stop_api_server(self) -> None:
        self._away.add(self._cluster.plane.api_server)
        self._cluster.plane.api_server.stop()

    def kill_sandbox(self) -> None:
        def killed() -> bool:
            with suppress(ProcessLookupError, IndexError):
                sandbox = self._choices.choice(footprint.sandboxes(self._agent))
                os.kill(footprint.members(sandbox)[0], signal.SIGKILL)
                return True
            return False

        wait_for("a sandbox to kill", killed)

    def restart_containerd(self) -> None:
        how = self._choices.choice([signal.SIGTERM, signal.SIGKILL])
        os.kill(containerd := footprint.containerd(self._host), how)
        self.kill_sandbox()
        # Else the next fault could be aimed at it as it goes, or start an agent that finds none.
        wait_for("containerd to end", lambda: not footprint.is_alive(containerd))
        wait_for("containerd to be back", self._containerd_answers)

    def _containerd_answers(self) -> bool:
        with suppress(subprocess.CalledProcessError):
            return bool(footprint.ctr(self._host, "version"))
        return False

    def hang_containerd(self) -> None:
        with footprint.hanging_containerd(self._host):
            self.kill_sandbox()
            time.sleep(HANG_SECONDS)

    def kill_agent(self) -> None:
        def any_is_frozen() -> bool:
            return any(map(footprint.is_frozen, footprint.sandboxes(self._agent)))

        wait_for("a frozen sandbox", any_is_frozen)
        began = time.monotonic()
        self._agent.program.stop()
        self._agent.program.start()
        # A new agent has no configuration or certificate until the operator gives them.
        self.end_outages()
        self._agent.wait_until_ready()
        self.absences.append((began, time.monotonic()))
