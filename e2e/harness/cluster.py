"""A whole test cluster: the control plane, registries and DNS here, and guests as its nodes."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from harness import images, oci, tools
from harness.control_plane import SERVICE_RANGE, ControlPlane, control_plane
from harness.dns import cluster_dns
from harness.guest import Guest, guest, install_guest
from harness.kubectl import Kubectl
from harness.kubelet import Kubelet
from harness.network import GATEWAY, ip, private_network
from harness.registry import Registry, registry

PROGRAMS = [
    *("etcd", "kube-apiserver", "kube-controller-manager", "kube-scheduler", "coredns"),
    *("kubectl", "helm", "openssl", "docker-registry", "htpasswd", "skopeo", "busybox", "protoc"),
    *("haproxy", "jq"),
]


@dataclass(frozen=True)
class Cluster:
    plane: ControlPlane
    kubectl: Kubectl
    guest: Guest
    kubelet: Kubelet
    registry: Registry
    private_registry: Registry


@contextmanager
def cluster(directory: Path) -> Iterator[Cluster]:
    """Meanwhile this thread is on the cluster's network, and can reach its Services."""
    for name in PROGRAMS:
        tools.program(name)
    install_guest()
    with ExitStack() as running:
        start = running.enter_context
        start(private_network())
        plane = start(control_plane(directory, GATEWAY))
        start(cluster_dns(directory, plane.kubectl))
        public = start(registry(directory / "registry", GATEWAY))
        private = start(registry(directory / "private-registry", GATEWAY, ("reader", "password")))
        node = start(guest(directory))
        kubelet = Kubelet(node, plane.kubectl, public.push(_pause(), "pause:latest"))
        kubelet.join([public, private])
        ip(f"route add {SERVICE_RANGE} via {node.address}")
        yield Cluster(plane, plane.kubectl, node, kubelet, public, private)


@contextmanager
def second_node(cluster: Cluster) -> Iterator[Guest]:
    """Boots and joins another guest. Afterwards the cluster forgets it, even if it has died."""
    kubectl = cluster.kubectl
    with guest(cluster.plane.directory, number=2) as node:
        kubelet = Kubelet(node, kubectl, cluster.kubelet.pause_image)
        kubelet.route_to(cluster.kubelet)
        cluster.kubelet.route_to(kubelet)
        try:
            kubelet.join([cluster.registry, cluster.private_registry])
            yield node
        finally:
            node.power.stop()
            kubectl("delete", "node", node.name, "--ignore-not-found")
            its_own = f"--field-selector=spec.nodeName={node.name}"
            for pod in kubectl.get("pods", "--all-namespaces", its_own)["items"]:
                name, namespace = pod["metadata"]["name"], pod["metadata"]["namespace"]
                kubectl.within(namespace)("delete", "pod", name, "--force", "--ignore-not-found")
            ip(f"route flush {kubelet.pod_range}")


def _pause() -> Path:
    # A pod's own container gets no PATH.
    command = ["/usr/local/bin/busybox", "sleep", "inf"]
    files = oci.programs(tools.program("busybox"))
    return oci.build(images.DIRECTORY / "pause", [files], Entrypoint=command)
