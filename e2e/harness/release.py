"""The packaged chart and the image, installed on a test cluster from its registry."""

import json
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from harness import chart, product_image, tools
from harness.callers import admin_token, published_ca
from harness.client import Client
from harness.cluster import Cluster
from harness.daemons import accepts, wait_for
from harness.kubectl import CommandFailed

NAME = "corelane"
PORT = 7070
NAMESPACE = "corelane-system"
AGENT = "app.kubernetes.io/component=agent"
OPERATOR = "app.kubernetes.io/component=operator"


class Release(Client):
    """Its calls go through the Service, as an administrator's."""

    def __init__(self, cluster: Cluster) -> None:
        super().__init__(
            "", token=admin_token(cluster.kubectl), server_name=f"{NAME}.{NAMESPACE}.svc"
        )
        self.cluster = cluster
        self.kubectl = cluster.kubectl.within(NAMESPACE)
        self.values: Mapping[str, object] | None = None
        self.notes = ""
        layout = product_image.build(tools.CACHE / "images" / f"corelane-{tools.BIN.name}")
        cluster.registry.push(layout, "corelane:test")
        self._chart = chart.publish(cluster.registry)

    def install(self, values: Mapping[str, object]) -> None:
        """Installs or upgrades, unless it has these values. Keys are as for `helm --set`."""
        if values == self.values:
            return
        registries = [self.cluster.registry.address, self.cluster.private_registry.address]
        site = {
            "image.repository": f"{registries[0]}/corelane",
            "image.tag": "test",
            "operator.registries.insecure": registries,
        }
        flags = [f"--set-json={key}={json.dumps(to)}" for key, to in {**site, **values}.items()]
        flags += ["--install", "--create-namespace", "--reset-values", "--wait", "--timeout=8m"]
        self.notes = self.kubectl.helm("upgrade", NAME, *self._chart, *flags)
        self.values = values
        self.ca = published_ca(self.kubectl, self.cluster.plane.directory / "corelane-ca.crt")
        self.address = f"{self.kubectl.get('service', NAME)['spec']['clusterIP']}:{PORT}"
        self.wait_until_serving()

    def uninstall(self) -> None:
        self.kubectl.helm("uninstall", NAME, "--ignore-not-found")
        self.values = None
        wait_for("the pods to go", lambda: not self.kubectl.get("pods")["items"])

    def wait_until_serving(self) -> None:
        """A ready pod comes a little before kube-proxy's rules for it."""

        def answers() -> bool:
            with suppress(OSError):
                # A connection made too soon hangs for minutes, so first try with a short limit.
                return (
                    accepts(self.address.partition(":")[0], PORT)
                    and self.get("/readyz").status == 200
                )
            return False

        self.kubectl("rollout", "status", f"daemonset/{NAME}-agent", "--timeout=8m")
        wait_for("the Service to answer", answers)

    def agent(self, node: str = "node-1") -> Any:
        there = f"--field-selector=spec.nodeName={node}"
        (pod,) = self.kubectl.get("pods", f"--selector={AGENT}", there)["items"]
        return pod

    def logs(self) -> str:
        return self.kubectl("logs", f"--selector={AGENT}", "--tail=-1")

    def sandbox_cgroups(self) -> list[str]:
        found = self.cluster.guest.run(
            "find /sys/fs/cgroup -ignore_readdir_race -type d -name 'corelane-*' || true"
        )
        return found.split()

    def leftovers(self) -> list[str]:
        """Everything on the node that is named after a sandbox."""
        lists = "; ".join(f"ctr -n k8s.io {kind} list" for kind in ("containers", "snapshots"))
        lists += "; ctr -n k8s.io leases list; cat /proc/mounts; find /run/corelane /run/containerd"
        lines = self.cluster.guest.run(f"{lists} -maxdepth 3 || true").splitlines()
        return [line for line in lines if "corelane-" in line] + self.sandbox_cgroups()

    def describe(self) -> str:
        """What to look at when a test fails."""
        parts = []
        for command in (
            "get pods",
            "get functions,functionpolicies --all-namespaces --output=yaml",
            "events",
            f"logs --selector={OPERATOR} --tail=60",
            f"logs --selector={AGENT} --tail=100",
        ):
            try:
                parts.append(self.kubectl(*command.split())[-12000:])
            except CommandFailed as failure:
                parts.append(str(failure))
        return "\n".join(parts)
