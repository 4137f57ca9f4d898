"""On a real node, a function reaches nothing of the node's or of another tenant's."""

import re

import pytest

from harness import images
from harness.daemons import wait_for
from harness.network import BRIDGE, GATEWAY, ip
from harness.servers import TellAddress, WebServer, serving
from harness.world import LINK_LOCAL

MIB = 1 << 20
CANARY = "/etc/canary"
TOKEN = "open-sesame-4711"


@pytest.fixture
def neighbour(install):
    return install()


@pytest.fixture
def link_local_stand_in():
    ip(f"address add {LINK_LOCAL[0]} dev {BRIDGE}")
    with serving(server := WebServer(("", 0), TellAddress)):
        yield LINK_LOCAL[0], server.server_address[1]
    ip(f"address delete {LINK_LOCAL[0]}/32 dev {BRIDGE}")


def attempt(tenant, path):
    """Gives the error, if any."""
    return tenant.call("app", path).json["error"]


def is_refused(tenant, address):
    if "Connection refused" not in (attempt(tenant, f"/fetch?address={address}") or ""):
        return False
    return wait_for("the firewall to own up", lambda: f"to {address} was" in tenant.release.logs())


def reason(tenant, name, expected):
    condition = f'jsonpath={{.status.conditions[?(@.type=="Ready")].reason}}={expected}'
    return tenant.kubectl("wait", f"--for={condition}", f"function/{name}", "--timeout=5m")


def test_no_policy_opens_the_agent_a_sandbox_or_a_link_local_address(
    cluster, release, tenant, neighbour, set_policy, link_local_stand_in
):
    host, port = link_local_stand_in
    set_policy(egress={"allow": [{"address": "0.0.0.0/0"}]})
    tenant.deploy("app")
    neighbour.deploy("app")
    assert attempt(tenant, f"/fetch?address={GATEWAY}:{port}") is None
    assert cluster.guest.run(f"curl --silent --http0.9 http://{host}:{port}")

    routes = neighbour.call("app", "/read?path=/proc/net/fib_trie").json["content"]
    (sandbox,) = set(re.findall(r"169\.254\.\d+\.\d+", routes)) - {"169.254.64.0", "169.254.64.1"}
    agent = release.agent()["status"]["podIP"]
    closed = [release.address, f"{agent}:7070", f"{agent}:7071", "169.254.64.1:7070"]
    for address in [*closed, f"{sandbox}:8080", f"{host}:{port}"]:
        assert is_refused(tenant, address), address


def test_the_agents_node_port_is_closed_too(cluster, release, tenant, set_policy):
    set_policy(egress={"allow": [{"address": "0.0.0.0/0"}]})
    tenant.deploy("app")
    service = ["patch", "service", "corelane", "--patch"]
    system = cluster.kubectl.within(release.agent()["metadata"]["namespace"])
    system(*service, '{"spec": {"type": "NodePort"}}')
    try:
        port = system.get("service", "corelane")["spec"]["ports"][0]["nodePort"]
        address = f"{cluster.guest.address}:{port}"

        def closed():
            attempt(tenant, f"/fetch?address={address}")
            return f"to {address} was refused" in release.logs()

        wait_for("the port to close", closed)
    finally:
        system(*service, '{"spec": {"type": "ClusterIP"}}')


def test_the_nodes_files_and_containerd_are_out_of_reach(cluster, tenant):
    socket = "/run/containerd/containerd.sock"
    cluster.guest.put({CANARY: "alive"})
    cluster.guest.run(f"test -S {socket}")
    tenant.deploy("app")
    assert attempt(tenant, "/read?path=/etc/hosts") is None
    tokens = ["/var/run/corelane/token/token", "/run/secrets/kubernetes.io/serviceaccount/token"]
    for root in "", "/../..", "/proc/1/root", "/proc/1/cwd/..", "/proc/2/root":
        assert "No such file" in attempt(tenant, f"/dial?path={root}{socket}")
        for file in CANARY, *tokens:
            assert "No such file" in attempt(tenant, f"/read?path={root}{file}")
    for device in "/dev/nvme0n1", "/dev/mem", "/dev/kmsg":
        assert "No such file" in attempt(tenant, f"/read?path={device}")


def test_another_namespaces_secret_is_out_of_reach(tenant, neighbour):
    neighbour.kubectl("create", "secret", "generic", "keys", f"--from-literal=token={TOKEN}")
    mounts = [{"path": "/keys", "secret": {"name": "keys"}}]
    neighbour.deploy("app", mounts=mounts, envFrom=[{"secretRef": {"name": "keys"}}])
    assert neighbour.call("app", "/read?path=/keys/token").json["content"] == TOKEN

    tenant.apply("thief", mounts=mounts)
    reason(tenant, "thief", "InvalidReference")
    tenant.deploy("app", envFrom=[{"secretRef": {"name": "keys", "optional": True}}])
    assert "No such file" in attempt(tenant, "/read?path=/keys/token")
    assert TOKEN not in tenant.call("app").text + tenant.release.logs()


def test_another_namespaces_private_image_is_out_of_reach(cluster, tenant, neighbour, set_policy):
    image = cluster.private_registry.push(images.probe(), "private:1")
    neighbour.kubectl.apply(cluster.private_registry.pull_secret("login"))
    neighbour.deploy("app", image=image, imagePullSecrets=[{"name": "login"}])
    pinned = neighbour.kubectl.get("function", "app")["status"]["image"]
    tenant.apply("by-tag", image)
    assert "access is denied" in tenant.failure("by-tag")["message"]

    # The operator then takes a digest as it stands, and leaves the matter to the node.
    set_policy(registries=[cluster.private_registry.address])
    tenant.apply("by-digest", pinned)
    assert "fails on" in tenant.failure("by-digest")["message"]
    assert tenant.call("by-digest").status == 503

    container = {"name": "main", "image": pinned, "imagePullPolicy": "Never"}
    pod = {"metadata": {"name": "thief"}, "spec": {"containers": [container]}}
    tenant.kubectl.apply({"apiVersion": "v1", "kind": "Pod", **pod})
    try:
        absent = "{.status.containerStatuses[0].state.waiting.reason}=ErrImageNeverPull"
        tenant.kubectl("wait", f"--for=jsonpath={absent}", "pod/thief", "--timeout=5m")
    finally:
        tenant.kubectl("delete", "pod", "thief", "--now")


@pytest.mark.parametrize("attack", ["fork_bomb", "full_tmp", "memory_hog", "log_flood"])
def test_a_neighbours_calls_stay_correct(tenant, neighbour, attack):
    def fork_bomb():
        assert "EAGAIN" in attempt(tenant, "/bomb")

    def full_tmp():
        errors = [attempt(tenant, f"/write?path=/tmp/{n}&bytes={8 * MIB}") for n in range(17)]
        assert "No space left" in errors[-1]

    def memory_hog():
        assert tenant.call("app", "/allocate?mib=1024").error == "OutOfMemory"

    def log_flood():
        assert tenant.call("app", f"/log?message={'~' * 2000}&count=16000").status == 200
        wait_for(
            "lines to be dropped",
            lambda: tenant.call("app", "/info?log=x") and "log rate limit" in tenant.release.logs(),
        )

    tenant.deploy("app", timeout="10m")
    neighbour.deploy("app")
    with neighbour.load("app", "/write?path=/tmp/mine&mark=mine&log=steady") as replies:
        locals()[attack]()
        seen = len(replies)
        wait_for("more calls", lambda: len(replies) > seen + 10)
    assert {(reply.json["mark"], reply.json["error"]) for reply in replies} == {("mine", None)}
    neighbour.deploy("cold")
    assert neighbour.call("cold").status == 200
