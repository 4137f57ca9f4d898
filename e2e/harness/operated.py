"""The real operator and real agents on a control plane, as plain processes with no kubelet."""

import os
import re
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from harness import images, tools
from harness.callers import admin_token, published_ca
from harness.client import PATIENCE, Client, Reply
from harness.control_plane import ControlPlane, control_plane
from harness.daemons import Daemon, accepts, free_port, wait_for
from harness.registry import registry
from harness.resources import qualified

NAMESPACE = "corelane"


class Program(Daemon):
    """`stop` kills it, and `terminate` lets it clean up."""

    @property
    def pid(self) -> int:
        assert self._process, "it is not running"
        return self._process.pid

    @property
    def output(self) -> str:
        return self.log.read_text(errors="replace")

    def terminate(self) -> None:
        if self._process:
            self._process.terminate()
            self._process.wait(PATIENCE)
        self.stop()


class Operator(Program):
    """It has only the rights that the chart gives it."""

    def __init__(self, cluster: "Operated", identity: str, port: int) -> None:
        probes = Client(f"127.0.0.1:{(probe_port := free_port())}")
        command = ["env", f"KUBECONFIG={cluster.operator_kubeconfig}"]
        command += ["RUST_LOG=info,corelane_operator=debug", str(tools.binary("corelane-operator"))]
        command += [f"--namespace={NAMESPACE}", f"--identity={identity}"]
        command += [f"--listen=127.0.0.1:{port}", f"--probe-listen={probes.address}"]
        command += [f"--insecure-registry={it.address}" for it in (cluster.public, cluster.private)]
        super().__init__(
            command,
            cluster.directory / f"{identity}.log",
            lambda: accepts("127.0.0.1", probe_port) and probes.get("/readyz").status == 200,
        )

    def sent(self, node: str) -> list[int]:
        """How many functions each message to this node has held."""
        return [int(n) for n in re.findall(rf'sending node="{node}" functions=(\d+)', self.output)]


class Agent(Client):
    """`corelane-agent run` with a containerd of its own. Calls to it are an administrator's."""

    def __init__(
        self,
        cluster: "Operated",
        name: str,
        token: str,
        operator_port: int,
        address: str,
        flags: Sequence[object],
    ) -> None:
        super().__init__(address, cluster.ca, cluster.admin_token, f"corelane.{NAMESPACE}.svc")
        host, _, port = address.rpartition(":")
        self.name = name
        self.token_file = cluster.directory / f"{name}.token"
        self.token_file.write_text(token)
        self.authority = published_ca(cluster.system, cluster.directory / f"{name}.crt")
        # Short, as it will hold sockets.
        self.state_dir = Path(tempfile.mkdtemp(prefix="corelane-agent-", dir="/var/tmp"))
        folders = [str(Path(tools.program(name)).parent) for name in ("containerd", "runc")]
        command = ["env", f"PATH={os.pathsep.join([*os.get_exec_path(), *folders])}"]
        command += [f"KUBECONFIG={cluster.agent_kubeconfig}"]
        command += [str(tools.binary("corelane-agent")), "run", "--no-pod", f"--node-name={name}"]
        command += [f"--listen={self.address}", f"--state-dir={self.state_dir}"]
        command += [f"--operator=127.0.0.1:{operator_port}", f"--operator-ca={self.authority}"]
        command += [f"--operator-token={self.token_file}", "--drain-timeout=25s", *map(str, flags)]
        self.program = Program(
            command,
            cluster.directory / f"{name}.log",
            lambda: accepts(host, int(port)) and self.get("/healthz").status == 200,
        )

    def get(self, path: str) -> Reply:
        """Probes go as the kubelet's do, since the agent may have no certificate yet."""
        if path in ("/healthz", "/readyz"):
            return Client(self.address).get(path)
        return super().get(path)

    def wait_until_ready(self) -> None:
        wait_for(f"{self.name} to be ready", lambda: self.get("/readyz").status == 200)

    def status(self, function: str | None = None) -> Any:
        """The node's report, or one function's (None if the node does not have it)."""
        status = self.get("/statusz").json
        return status["functions"].get(qualified(function)) if function else status["node"]

    def close(self) -> None:
        self.program.terminate()
        shutil.rmtree(self.state_dir, ignore_errors=True)


class Operated:
    """A control plane with the chart installed. Its pods never run: these processes stand in."""

    def __init__(self, plane: ControlPlane, running: ExitStack) -> None:
        self.plane, self.kubectl, self.directory = plane, plane.kubectl, plane.directory
        self.system = plane.kubectl.within(NAMESPACE)
        self._running = running
        self.public = running.enter_context(registry(self.directory / "public"))
        private = registry(self.directory / "private", credentials=("user", "hunter2-pull"))
        self.private = running.enter_context(private)
        self.image = self.public.push(images.probe(), "probe:1")
        chart = tools.ROOT / "charts" / "corelane"
        self.system.helm("install", "corelane", chart, "--create-namespace")
        self.kubectl("wait", "--for=condition=Established", "crd", "--all")
        token = self.system("create", "token", "corelane-operator", "--duration=24h").strip()
        self.operator_kubeconfig = plane.write_kubeconfig("operator", token)
        token = self.system("create", "token", "corelane-agent", "--duration=24h").strip()
        self.agent_kubeconfig = plane.write_kubeconfig("agent", token)
        self.admin_token = admin_token(self.kubectl)
        self.port = free_port()
        self.operator = self.start_operator("operator", self.port)
        self.ca = published_ca(self.system, self.directory / "ca.crt")

    def start_operator(self, identity: str, port: int) -> Operator:
        return self._running.enter_context(Operator(self, identity, port))

    def add_node(self, name: str, labels: dict[str, str] | None = None) -> None:
        metadata = {"name": name, "labels": labels or {}}
        self.kubectl.apply({"apiVersion": "v1", "kind": "Node", "metadata": metadata})

    def token(
        self, node: str, account: str = "corelane-agent", audience: str = "corelane-operator"
    ) -> str:
        """What the kubelet of `node` would project into a pod of this ServiceAccount."""
        name = f"{account}-{node}"
        containers = [{"name": "agent", "image": "never-runs"}]
        spec = {"nodeName": node, "serviceAccountName": account, "containers": containers}
        self.system.apply(
            {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name}, "spec": spec}
        )
        bound = ["--bound-object-kind=Pod", f"--bound-object-name={name}", "--duration=24h"]
        return self.system("create", "token", account, f"--audience={audience}", *bound).strip()

    def start_agent(
        self,
        node: str,
        token: str | None = None,
        port: int | None = None,
        address: str | None = None,
        flags: Sequence[object] = (),
    ) -> Agent:
        """`port` is the operator's, and `address` where the agent listens."""
        address = address or f"127.0.0.1:{free_port()}"
        agent = Agent(self, node, token or self.token(node), port or self.port, address, flags)
        self._running.callback(agent.close)
        agent.program.start()
        return agent

    def join(self, node: str, labels: dict[str, str] | None = None) -> Agent:
        """Adds a Node, and returns its agent once that is ready."""
        self.add_node(node, labels)
        agent = self.start_agent(node)
        agent.wait_until_ready()
        return agent

    def status(self, name: str, kind: str = "function") -> dict[str, Any]:
        """With the conditions by type. It is empty until it describes the latest generation."""
        namespace, name = qualified(name).split("/")
        resource = self.kubectl.within(namespace).get(kind, name)
        status = resource.get("status", {})
        if status.get("observedGeneration") != resource["metadata"]["generation"]:
            return {}
        return dict(status, **{condition["type"]: condition for condition in status["conditions"]})

    def wait(self, name: str, reason: str = "Started", kind: str = "function") -> dict[str, Any]:
        """Returns the status once Ready has this reason."""

        def check() -> dict[str, Any] | None:
            status = self.status(name, kind)
            return status if status and status["Ready"]["reason"] == reason else None

        try:
            return wait_for(f"{name} to be {reason}", check)
        except TimeoutError as timeout:
            raise TimeoutError(f"{timeout}; its status is {self.status(name, kind)}") from None

    def writes(self) -> int:
        """Requests so far to change any kind that the operator writes, except its Lease."""
        kinds = "functions|functionpolicies|secrets|events"
        counter = rf'^apiserver_request_total.*resource="(?:{kinds})".*verb="(\w+)".* (\d+)$'
        counts = re.findall(counter, self.kubectl("get", "--raw=/metrics"), re.MULTILINE)
        return sum(int(count) for verb, count in counts if verb not in ("GET", "LIST", "WATCH"))

    def idle(self, renewals: int) -> None:
        """Lets the operator live through this many renewals of its lease, two seconds apart."""
        seen = set()

        def enough() -> bool:
            seen.add(self.system.get("lease", "corelane-operator")["spec"]["renewTime"])
            return len(seen) > renewals

        wait_for("the lease to be renewed", enough)


@contextmanager
def operated(directory: Path) -> Iterator[Operated]:
    with ExitStack() as running:
        yield Operated(running.enter_context(control_plane(directory, controllers=False)), running)
