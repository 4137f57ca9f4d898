"""The real operator and real agents on a control plane, as plain processes with no kubelet."""

import json
import re
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from harness import images, tools
from harness.callers import admin_token, published_ca
from harness.control_plane import ControlPlane, control_plane
from harness.daemons import free_port, wait_for
from harness.programs import NAMESPACE, Agent, AgentSettings, Operator
from harness.registry import registry
from harness.resources import qualified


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
        self.kubectl.wait_for_definitions()
        self.operator_kubeconfig = self._kubeconfig("operator")
        self.admin_token = admin_token(self.kubectl)
        self.port = free_port()
        self.operator = self.start_operator("operator", self.port)
        self.ca = published_ca(self.system, self.directory / "ca.crt")
        self._agents = AgentSettings(
            self.directory, self.system, self._kubeconfig("agent"), self.ca, self.admin_token
        )

    def _kubeconfig(self, component: str) -> Path:
        token = self.system("create", "token", f"corelane-{component}", "--duration=24h").strip()
        return self.plane.write_kubeconfig(component, token)

    def start_operator(self, identity: str, port: int) -> Operator:
        registries = [self.public.address, self.private.address]
        operator = Operator(self.directory, self.operator_kubeconfig, identity, port, registries)
        return self._running.enter_context(operator)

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
        agent = Agent(
            self._agents, node, token or self.token(node), port or self.port, address, flags
        )
        self._running.callback(agent.close)
        agent.program.start()
        return agent

    def join(
        self, node: str, labels: dict[str, str] | None = None, flags: Sequence[object] = ()
    ) -> Agent:
        """Adds a Node, and returns its agent once that is ready."""
        self.add_node(node, labels)
        agent = self.start_agent(node, flags=flags)
        agent.wait_until_ready()
        return agent

    def add_pod(self, workload: str, node: str, port_name: str, address: str) -> None:
        """One of a workload's, as its controller and a kubelet would show it, at this address."""
        pod = self.system.get(workload)["spec"]["template"]
        name = pod["metadata"]["name"] = f"{port_name}-{node}"
        pod["spec"]["nodeName"] = node
        host, _, number = address.partition(":")
        (port,) = (it for it in pod["spec"]["containers"][0]["ports"] if it["name"] == port_name)
        port["containerPort"] = int(number)
        self.system.apply({"apiVersion": "v1", "kind": "Pod", **pod})
        status = json.dumps({"status": {"podIP": host}})
        self.system("patch", "pod", name, "--subresource=status", f"--patch={status}")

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
