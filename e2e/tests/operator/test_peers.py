"""Agents find each other through EndpointSlices, and follow cordons, taints and pools."""

import subprocess

import pytest

from harness import tools
from harness.callers import caller_token
from harness.cluster import PROGRAMS
from harness.daemons import free_port, wait_for
from harness.network import GATEWAY, private_network
from harness.operated import operated
from harness.resources import function, policy

POOLS = {"a": "web", "b": "web", "c": "batch"}


@pytest.fixture(scope="module")
def module_cluster(tmp_path_factory):
    """An EndpointSlice may not hold a loopback address."""
    for name in *PROGRAMS, "grpcurl":
        tools.program(name)
    with private_network(), operated(tmp_path_factory.mktemp("cluster")) as cluster:
        yield cluster


@pytest.fixture(scope="module")
def agents(module_cluster):
    cluster = module_cluster
    cluster.kubectl("create", "namespace", "jobs")
    cluster.kubectl.apply(
        policy("web", nodeSelector={"pool": "web"}, namespaces=["default"]),
        policy("batch", nodeSelector={"pool": "batch"}, namespaces=["jobs"]),
        function("site", cluster.image),
    )
    cluster.kubectl.within("jobs").apply(
        function("jobs/report", cluster.image),
        function("jobs/open", cluster.image, access="Public"),
    )
    agents = {}
    for node, pool in POOLS.items():
        cluster.add_node(node, {"pool": pool})
        agents[node] = cluster.start_agent(node, address=f"{GATEWAY}:{free_port()}")
    for agent in agents.values():
        agent.wait_until_ready()
        publish(cluster, agent)
    for name in ("site", "jobs/report", "jobs/open"):
        cluster.wait(name)
    wait_for("peers", lambda: all(len(mesh(it)["peers"]) == 2 for it in agents.values()))
    return agents


def publish(cluster, agent, ready=True):
    host, port = agent.address.split(":")
    labels = {"kubernetes.io/service-name": "corelane-headless"}
    endpoint = {"addresses": [host], "nodeName": agent.name, "conditions": {"ready": ready}}
    cluster.system.apply(
        {
            "apiVersion": "discovery.k8s.io/v1",
            "kind": "EndpointSlice",
            "metadata": {"name": agent.name, "labels": labels},
            "addressType": "IPv4",
            "ports": [{"name": "calls", "port": int(port)}],
            "endpoints": [endpoint],
        }
    )


def mesh(agent):
    return agent.get("/statusz").json["mesh"]


def wait_until_served(entry, name, by):
    def check():
        reply = entry.call(name)
        assert reply.status == 200, reply.text
        return reply.headers["Corelane-Node"] == by

    wait_for(f"{name} to run on {by}", check)


@pytest.mark.parametrize(
    "taint", ["ToBeDeletedByClusterAutoscaler", "karpenter.sh/disrupted", "karpenter.sh/disruption"]
)
def test_an_autoscalers_taint_moves_calls_away(cluster, agents, taint):
    cluster.kubectl("taint", "node", "a", f"{taint}:NoSchedule")
    wait_until_served(agents["a"], "site", by="b")
    cluster.kubectl("taint", "node", "a", f"{taint}-")
    wait_until_served(agents["a"], "site", by="a")


def test_a_cordon_moves_calls_away_unless_no_peer_could_take_them(cluster, agents):
    cluster.kubectl("cordon", "a")
    wait_until_served(agents["a"], "site", by="b")
    assert agents["a"].get("/readyz").status == 200
    cluster.kubectl("cordon", "b", "c")
    wait_for("all to leave", lambda: all(mesh(it)["leaving"] for it in agents.values()))
    wait_until_served(agents["a"], "site", by="a")
    wait_until_served(agents["a"], "jobs/report", by="c")
    cluster.kubectl("uncordon", "a", "b", "c")
    wait_for("all to stay", lambda: not any(mesh(it)["leaving"] for it in agents.values()))


def test_a_call_reaches_the_only_pool_that_serves_it(cluster, agents):
    entry = agents["a"]
    wait_for("the function to be known", lambda: entry.call("jobs/report").status == 200)
    assert entry.call("jobs/report").headers["Corelane-Node"] == "c"
    assert entry.status("jobs/report") is None
    anonymous = entry.using(token=None)
    wait_until_served(anonymous, "jobs/open", by="c")
    assert [anonymous.call("jobs/report").status, entry.call("jobs/site").status] == [401, 404]

    publish(cluster, agents["c"], ready=False)
    wait_for("the peer to go", lambda: mesh(entry)["peers"] == [agents["b"].address])
    reply = entry.call("jobs/report")
    assert (reply.status, reply.error, reply.not_started) == (503, "NoPeer", True)
    publish(cluster, agents["c"])
    wait_for("the peer to return", lambda: entry.call("jobs/report").status == 200)


def test_not_even_an_admin_can_pass_for_a_peer(cluster, agents):
    """By grpcurl, since grpcio's threads stay in the network namespace where they began."""
    agent, token = agents["c"], caller_token(cluster.kubectl, "boss", "cluster-admin")
    command = [tools.program("grpcurl"), "-cacert", agent.ca, "-authority", agent.server_name]
    command += ["-import-path", tools.ROOT / "proto", "-proto", "corelane/mesh/v1/mesh.proto"]
    command += ["-H", f"corelane-authorization: Bearer {token}"]
    command += [agent.address, "corelane.mesh.v1.Mesh/Locate"]
    # No environment, so no proxy.
    done = subprocess.run(command, env={}, capture_output=True, text=True, check=False)
    assert "Code: PermissionDenied" in done.stderr
