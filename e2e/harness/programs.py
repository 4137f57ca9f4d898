"""The operator and a cluster's agent, as plain processes."""

import re
import shutil
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from harness import tools
from harness.callers import published_ca
from harness.client import Client, Reply
from harness.daemons import Daemon, free_port, wait_until_closed
from harness.kubectl import Kubectl
from harness.local import CALLS_DONE, DRAINING, LocalNode, await_exit, search_path
from harness.resources import qualified

NAMESPACE = "corelane"


@dataclass(frozen=True)
class AgentSettings:
    """What all the agents of one cluster have in common. `system` is in the release's namespace."""

    directory: Path
    system: Kubectl
    kubeconfig: Path
    ca: Path
    admin_token: str


class Program(Daemon):
    """`stop` kills it, and `terminate` lets it clean up."""

    def __init__(self, command: Sequence[object], log: Path, address: str, probe: str) -> None:
        # Probes go in cleartext, as the kubelet's do.
        self.probes = Client(address)
        super().__init__(command, log, lambda: self.probes.get(probe).status == 200)

    @property
    def pid(self) -> int:
        assert self._process, "it is not running"
        return self._process.pid

    def stop(self) -> None:
        if self._process:
            super().stop()
            wait_until_closed(self.probes.address)

    def terminate(self, hurry_at: str = CALLS_DONE) -> None:
        """An agent gets a second signal once it logs `hurry_at`."""
        if self._process:
            before = len(self.output)
            self._process.terminate()
            await_exit(self._process, lambda: hurry_at in self.output[before:])
        self.stop()


class Operator(Program):
    """It has only the rights that the chart gives it."""

    def __init__(
        self, directory: Path, kubeconfig: Path, identity: str, port: int, registries: Sequence[str]
    ) -> None:
        probes = f"127.0.0.1:{free_port()}"
        command = ["env", f"KUBECONFIG={kubeconfig}"]
        command += ["CORELANE_LOG=info,corelane_operator=debug"]
        command += [str(tools.binary("corelane-operator"))]
        command += [f"--namespace={NAMESPACE}", f"--identity={identity}"]
        command += [f"--listen=127.0.0.1:{port}", f"--probe-listen={probes}"]
        command += [f"--insecure-registry={address}" for address in registries]
        super().__init__(command, directory / f"{identity}.log", probes, "/readyz")

    def sent(self, node: str) -> list[int]:
        """How many functions each message to this node has held."""
        return [int(n) for n in re.findall(rf'sending node="{node}" functions=(\d+)', self.output)]


class Agent(LocalNode):
    """`corelane-agent run` with a containerd of its own. Calls to it are an administrator's."""

    def __init__(
        self,
        cluster: AgentSettings,
        name: str,
        token: str,
        operator_port: int,
        address: str,
        flags: Sequence[object],
    ) -> None:
        service = f"corelane.{NAMESPACE}.svc"
        super().__init__(address, ca=cluster.ca, token=cluster.admin_token, server_name=service)
        self.name = name
        self.token_file = cluster.directory / f"{name}.token"
        self.token_file.write_text(token)
        self.authority = published_ca(cluster.system, cluster.directory / f"{name}.crt")
        command = ["env", f"PATH={search_path()}", f"KUBECONFIG={cluster.kubeconfig}"]
        command += [str(tools.binary("corelane-agent")), "run", "--no-pod", f"--node-name={name}"]
        command += [f"--listen={self.address}", f"--state-dir={self.state_dir}"]
        command += [f"--operator=127.0.0.1:{operator_port}", f"--operator-ca={self.authority}"]
        command += [f"--operator-token={self.token_file}", "--drain-timeout=25s", *map(str, flags)]
        self.program = Program(command, cluster.directory / f"{name}.log", address, "/healthz")

    @property
    def logs(self) -> str:
        return self.program.output

    def get(self, path: str) -> Reply:
        """An agent that is not ready may have no certificate yet."""
        if path in ("/healthz", "/readyz"):
            return self.program.probes.get(path)
        return super().get(path)

    def status(self, function: str | None = None) -> Any:
        """The node's report, or one function's (None if the node does not have it)."""
        status = self.get("/statusz").json
        return status["functions"].get(qualified(function)) if function else status["node"]

    def close(self) -> None:
        self.program.terminate(hurry_at=DRAINING)
        shutil.rmtree(self.state_dir, ignore_errors=True)
