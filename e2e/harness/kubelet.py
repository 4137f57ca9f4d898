"""Makes a guest a node: containerd, the kubelet and kube-proxy under systemd."""

import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from harness.daemons import wait_for
from harness.guest import Guest
from harness.kubectl import Kubectl
from harness.network import DNS_SERVICE_ADDRESS, GATEWAY, ip
from harness.registry import Registry


@dataclass
class Kubelet:
    guest: Guest
    kubectl: Kubectl
    pause_image: str
    settings: dict[str, Any] = field(default_factory=dict)

    @property
    def pod_range(self) -> str:
        return f"10.244.{self.guest.number}.0/24"

    def join(self, registries: list[Registry]) -> None:
        files: dict[str, str | Path] = {
            "/etc/kubernetes/kubeconfig": self.kubectl.kubeconfig,
            "/etc/cni/net.d/pods.conflist": json.dumps(self._pod_network()),
        }
        for registry in registries:
            hosts = f"/etc/containerd/certs.d/{registry.address}/hosts.toml"
            files[hosts] = f'server = "http://{registry.address}"\n'
        self.guest.put(files)
        ip(f"route add {self.pod_range} via {self.guest.address}")
        self.restart()
        # Else a pod on another node would answer the tests directly, and not as the Service.
        masquerade = f"iptables -t nat -A POSTROUTING -s {GATEWAY} -o eth0 -j MASQUERADE"
        self.guest.run(f"{masquerade}; systemctl start kube-proxy")

    def route_to(self, other: "Kubelet") -> None:
        self.guest.run(f"ip route replace {other.pod_range} via {other.guest.address}")

    def restart(self, **settings: Any) -> None:
        """Takes `cgroup_driver` and fields of KubeletConfiguration. Remove the pods first."""
        self.settings = dict(settings)
        cgroup_driver = settings.pop("cgroup_driver", "systemd")
        self.guest.put(
            {
                "/etc/containerd/config.toml": self._containerd_config(cgroup_driver),
                "/etc/kubernetes/kubelet.json": json.dumps(_kubelet_config() | settings),
            }
        )
        self.guest.run("systemctl stop kubelet; rm -f /var/lib/kubelet/cpu_manager_state")
        # Registering anew is what tells this kubelet's report from the last one's.
        self.kubectl("delete", "node", self.guest.name, "--ignore-not-found")
        self.guest.run("systemctl restart containerd; systemctl start kubelet")
        wait_for(f"{self.guest.name} to be ready", self._is_ready)

    def _is_ready(self) -> bool:
        nodes = self.kubectl.get("nodes", f"--field-selector=metadata.name={self.guest.name}")
        return any(
            condition["type"] == "Ready" and condition["status"] == "True"
            for node in nodes["items"]
            for condition in node["status"].get("conditions", [])
        )

    def _pod_network(self) -> dict[str, Any]:
        addresses = {"type": "host-local", "subnet": self.pod_range}
        bridge = {
            "type": "bridge",
            "isDefaultGateway": True,
            "hairpinMode": True,
            "ipam": addresses,
        }
        return {"cniVersion": "1.0.0", "name": "pods", "plugins": [bridge]}

    def _containerd_config(self, cgroup_driver: str) -> str:
        # The kubelet asks containerd which driver to use.
        return f"""
            version = 3
            [plugins."io.containerd.cri.v1.images"]
            pinned_images.sandbox = "{self.pause_image}"
            registry.config_path = "/etc/containerd/certs.d"
            [plugins."io.containerd.cri.v1.runtime"]
            cni.bin_dirs = ["/usr/lib/cni"]
            containerd.runtimes.runc.runtime_type = "io.containerd.runc.v2"
            containerd.runtimes.runc.options.SystemdCgroup = {json.dumps(cgroup_driver == "systemd")}
        """


def _kubelet_config() -> dict[str, object]:
    return {
        "apiVersion": "kubelet.config.k8s.io/v1beta1",
        "kind": "KubeletConfiguration",
        "clusterDNS": [DNS_SERVICE_ADDRESS],
        "clusterDomain": "cluster.local",
        # Only the tests can reach it, and the API server has no client certificate.
        "authentication": {"anonymous": {"enabled": True}, "webhook": {"enabled": False}},
        "authorization": {"mode": "AlwaysAllow"},
        # Chores that cost an emulated CPU dearly.
        "localStorageCapacityIsolation": False,
        "makeIPTablesUtilChains": False,
        "volumeStatsAggPeriod": "1h",
    }
