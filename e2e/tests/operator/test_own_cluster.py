"""What keeps tenants from the rest of a cluster whose addresses are public, as on GKE.

All of it runs in the two network namespaces of a World, which have no route out.
"""

import json
import shutil
import subprocess

import pytest

from harness import control_plane, cri, footprint, images, oci, tools
from harness.daemons import wait_for
from harness.network import ip
from harness.operated import operated
from harness.resources import function, policy
from harness.world import IPV4, IPV6, World, fetch
from releases import DIRECTORY

SERVICES, API_SERVICE, UNUSED_SERVICE = "198.51.100.0/25", "198.51.100.1", "198.51.100.77"
MORE_SERVICES, LATER_SERVICE = "203.0.113.64/28", "203.0.113.70"
PODS, POD = "198.51.100.128/25", "198.51.100.200"
NODE = "203.0.113.9"
STRAY_POD, ITS_NEIGHBOUR = "2001:db8:9::5", "2001:db8:9::6"


@pytest.fixture(scope="module")
def module_cluster(tmp_path_factory):
    directory = tmp_path_factory.mktemp("cluster")
    with World(directory, IPV4, IPV6) as world, pytest.MonkeyPatch.context() as patch:
        for address in API_SERVICE, UNUSED_SERVICE, LATER_SERVICE, POD, NODE:
            world.outside.submit(ip, f"address add {address} dev lo").result()
        for address in STRAY_POD, ITS_NEIGHBOUR:
            world.outside.submit(ip, f"address add {address} dev lo nodad").result()
        patch.setattr(control_plane, "SERVICE_RANGE", SERVICES)
        with operated(directory) as cluster:
            yield cluster


@pytest.fixture(scope="module")
def agent(module_cluster):
    agent = module_cluster.join("node-a", flags=["--egress"])
    module_cluster.kubectl.apply(function("a", module_cluster.image))
    module_cluster.wait("a")
    return agent


def is_closed(agent, address):
    """Something answers at each address, so a refusal is the firewall's."""
    outcome = fetch(agent, address)
    assert outcome in (IPV4.node, IPV6.node) or "Connection refused" in outcome
    return "refused" in outcome


def wait_until(agent, closed, *addresses):
    wait_for(addresses, lambda: all(is_closed(agent, it) == closed for it in addresses), 60)


def set_status(cluster, name, **status):
    patch = f"--patch={json.dumps({'status': status})}"
    cluster.kubectl("patch", name, "--subresource=status", "--type=merge", patch)


def test_services_are_closed_from_the_first_call_until_they_are_allowed(cluster, agent):
    assert is_closed(agent, API_SERVICE) and is_closed(agent, UNUSED_SERVICE)
    assert not is_closed(agent, IPV4.public)

    allow = [{"service": {"namespace": "default", "name": "kubernetes"}}]
    cluster.kubectl.apply(policy(egress={"allow": allow}))
    wait_until(agent, False, API_SERVICE)
    assert is_closed(agent, UNUSED_SERVICE)
    cluster.kubectl.apply(policy())
    wait_until(agent, True, API_SERVICE)


def test_the_operator_takes_a_service_for_no_public_registry(cluster, agent):
    cluster.kubectl.apply(function("inside", f"{API_SERVICE}/probe:1"))
    wait_for("a refusal", lambda: "has a private address" in str(cluster.status("inside")), 60)
    cluster.kubectl("delete", "fn/inside")


def test_ranges_nodes_and_pods_are_followed(cluster, agent):
    addresses = [POD, NODE, STRAY_POD, ITS_NEIGHBOUR]
    assert not any(is_closed(agent, it) for it in [*addresses, LATER_SERVICE])
    metadata = {"name": "more"}
    containers = [{"name": "main", "image": "never-runs"}]
    specs = {
        ("networking.k8s.io/v1", "ServiceCIDR"): {"cidrs": [MORE_SERVICES]},
        ("v1", "Node"): {"podCIDRs": [PODS], "podCIDR": PODS},
        ("v1", "ServiceAccount"): None,
        ("v1", "Pod"): {"containers": containers, "serviceAccountName": "more"},
    }
    for (version, kind), spec in specs.items():
        head = {"apiVersion": version, "kind": kind, "metadata": metadata}
        cluster.kubectl.apply(head | ({"spec": spec} if spec else {}))
    own = [{"type": "Hostname", "address": "more"}, {"type": "InternalIP", "address": NODE}]
    own.append({"type": "ExternalIP", "address": "0.0.0.0/0"})
    set_status(cluster, "node/more", addresses=own)
    set_status(cluster, "pod/more", podIP=STRAY_POD, podIPs=[{"ip": STRAY_POD}])
    wait_until(agent, True, *addresses, LATER_SERVICE)
    assert not is_closed(agent, IPV4.public) and not is_closed(agent, IPV6.public)

    cluster.kubectl("delete", "node/more", "pod/more")
    wait_until(agent, False, *addresses)


def test_the_private_images_that_0_1_0_left_lose_their_names_once(cluster, serve, tmp_path):
    host, source = serve(), cluster.private
    socket, files = footprint.socket(host), [oci.programs(tools.binary("probe"))]

    def leave(name, by_tag=False):
        """0.1.0 pulled by digest, through the CRI, and did no more."""
        layout = images.probe()
        if name != "current":
            layout = oci.build(tmp_path / name, files, Entrypoint=["probe"], Env=[f"NAME={name}"])
        image = source.push(layout, f"team:{name}")
        (manifest,) = json.loads((layout / "index.json").read_text())["manifests"]
        image = image if by_tag else f"{source.address}/team@{manifest['digest']}"
        cri.pull(socket, image, source.credentials)
        return image

    ours = leave("current")
    kubelets = [leave("tagged", by_tag=True), leave("other"), leave("pinned"), leave("running")]
    # ctr mounts the image itself, so it must see what containerd sees.
    inside = ["nsenter", "--mount", f"--target={footprint.containerd(host)}", tools.program("ctr")]
    create = ["containers", "create", f"--snapshotter={footprint.snapshotter(host)}"]
    subprocess.run([*inside, "--namespace=k8s.io", *create, kubelets[-1], "pod"], check=True)

    login = [{"name": "login"}]
    used = ["current", "tagged", "pinned", "running"]
    private = (function(it, f"{source.address}/team:{it}", imagePullSecrets=login) for it in used)
    cluster.kubectl.apply(source.pull_secret("login"), *private)
    agent = cluster.join("node-old", flags=[f"--containerd-socket={socket}"])
    for name in used:
        cluster.wait(name)
    agent.program.terminate()
    assert cri.has_image(socket, ours), "only an upgrade from 0.1.0 looks for it"
    for name, _, digest, *_ in map(str.split, footprint.ctr(host, "images", "list")[1:]):
        if kubelets[2].endswith(digest):
            footprint.ctr(host, "images", "label", name, "io.cri-containerd.pinned=pinned")

    shutil.copy(DIRECTORY / "0.1.0" / "succession.json", agent.state_dir)
    agent.program.start()
    agent.wait_until_ready()
    wait_for("the names to go", lambda: not cri.has_image(socket, ours), 60)
    assert all(cri.has_image(socket, it) for it in kubelets)
    assert len(footprint.ctr(host, "images", "list", "--quiet")) == 3 + 2 + 2 + 2
    assert agent.call("current").status == 200
    agent.program.terminate()


def test_an_api_server_without_service_cidrs_has_its_range_found(cluster, agent):
    cluster.kubectl("create", "service", "clusterip", "db", "--tcp=80", "--clusterip=198.51.100.99")
    cluster.operator.terminate()
    cluster.plane.api_server.stop()
    cluster.plane.api_server.command.append("--emulated-version=1.31")
    cluster.plane.api_server.start()
    assert "servicecidrs" not in cluster.kubectl("get", "--raw=/apis/networking.k8s.io/v1")
    cluster.operator.start()

    wait_until(agent, False, LATER_SERVICE)
    assert is_closed(agent, API_SERVICE) and is_closed(agent, UNUSED_SERVICE)
    assert not is_closed(agent, POD)
