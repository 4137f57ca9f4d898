"""The cluster's DNS. CoreDNS runs beside the control plane, behind the usual Service."""

from pathlib import Path
from typing import Any

from harness import tools
from harness.daemons import Daemon, accepts
from harness.kubectl import Kubectl
from harness.network import DNS_SERVICE_ADDRESS, GATEWAY

PORT = 53


def cluster_dns(directory: Path, kubectl: Kubectl) -> Daemon:
    ports = [{"name": name, "protocol": name.upper(), "port": PORT} for name in ("udp", "tcp")]
    expose(kubectl.within("kube-system"), "kube-dns", ports, clusterIP=DNS_SERVICE_ADDRESS)
    config = directory / "Corefile"
    config.write_text(f""".:{PORT} {{
        bind {GATEWAY}
        kubernetes cluster.local {{
            kubeconfig {kubectl.kubeconfig} test
        }}
    }}""")
    command = [tools.program("coredns"), "-conf", config]
    return Daemon(command, directory / "coredns.log", lambda: accepts(GATEWAY, PORT))


def expose(kubectl: Kubectl, name: str, ports: list[Any], **spec: object) -> None:
    """Makes a Service of ports on the tests' side of the network."""
    kubectl.apply(
        {
            "apiVersion": "v1",
            "kind": "Service",
            "metadata": {"name": name},
            "spec": {"ports": ports, **spec},
        },
        {
            "apiVersion": "discovery.k8s.io/v1",
            "kind": "EndpointSlice",
            "metadata": {"name": name, "labels": {"kubernetes.io/service-name": name}},
            "addressType": "IPv4",
            "ports": ports,
            "endpoints": [{"addresses": [GATEWAY], "conditions": {"ready": True}}],
        },
    )
