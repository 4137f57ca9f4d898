"""Each node follows one FunctionPolicy."""

import pytest

from harness.calls import running, wait_for_queue
from harness.daemons import wait_for
from harness.resources import function, policy


@pytest.fixture(scope="module")
def gpu(module_cluster, agent):
    return module_cluster.join("node-gpu", {"pool": "gpu"})


def applied(cluster, name, reason="Applied"):
    return cluster.wait(name, reason, kind="functionpolicy")


def test_the_default_exists_and_shows_its_nodes_and_cores(cluster, agent, gpu):
    wait_for("both nodes", lambda: applied(cluster, "default")["nodes"] == 2)
    header, row = (line.split() for line in cluster.kubectl("get", "fnpolicy").splitlines())
    shown = dict(zip(header, row, strict=True))
    node = agent.status()
    assert (shown["NAME"], shown["STRATEGY"]) == ("default", node["strategy"])
    assert (shown["NODES"], shown["CORES"]) == ("2", str(2 * len(node["cpus"])))
    assert (shown["MODE"], shown["READY"], shown["OVERLAP"]) == ("shared", "True", "False")


def test_the_closer_policy_wins_and_both_name_the_overlap(cluster, agent, gpu):
    default = agent.status()["strategy"]
    cluster.kubectl.apply(policy("gpu", nodeSelector={"pool": "gpu"}, strategy="SEPT"))
    assert "gpu wins over default on node-gpu" in applied(cluster, "gpu")["Overlap"]["message"]
    assert (agent.status()["strategy"], gpu.status()["strategy"]) == (default, "SEPT")
    wait_for("the loser", lambda: applied(cluster, "default")["Overlap"]["status"] == "True")

    cluster.kubectl("label", "node/node-a", "pool=gpu")
    wait_for("the relabelled node", lambda: agent.status()["strategy"] == "SEPT")
    cluster.kubectl("delete", "fnpolicy/gpu")
    wait_for("the default", lambda: {a.status()["strategy"] for a in (agent, gpu)} == {default})


def test_a_new_strategy_loses_no_queued_call(cluster, agent):
    cluster.kubectl.apply(policy(strategy="FIFO"), function("busy", cluster.image, timeout="1h"))
    applied(cluster, "default")
    cluster.wait("busy")
    wait_for("this node to have it", lambda: agent.status("busy"))
    blockers = [running(agent, "busy") for _ in agent.status()["cpus"]]
    queued = [agent.send("busy", "/echo", body=b"%d" % i) for i in range(20)]
    wait_for_queue(agent, 20)

    cluster.kubectl.apply(policy(strategy="RECT"))
    applied(cluster, "default")
    assert agent.status()["strategy"] == "RECT"
    # Deleting would refuse the queue, so the cores are freed by hanging up.
    for blocker in blockers:
        blocker.cancel()
    assert [call.result().body for call in queued] == [b"%d" % i for i in range(20)]


def test_a_function_that_fits_only_one_node_is_proven_there(cluster, agent, gpu):
    cluster.kubectl("label", "node/node-a", "size=small")
    cluster.kubectl.apply(policy("small", nodeSelector={"size": "small"}, memoryPool="128Mi"))
    applied(cluster, "small")
    cluster.kubectl.apply(function("large", cluster.image, memory="512Mi"))
    cluster.wait("large")
    assert gpu.status("large")["started"]

    cluster.kubectl.apply(function("huge", cluster.image, memory="64Ti"))
    cluster.wait("huge", "ExceedsMemoryPool")
    cluster.kubectl("delete", "fnpolicy/small")


def test_an_allowed_service_is_followed(cluster, agent):
    allow = [{"service": {"namespace": "default", "name": "db"}}, {"address": "10.9.0.0/16"}]
    cluster.kubectl.apply(policy(egress={"allow": allow}))
    assert "default/db" in applied(cluster, "default", "UnknownService")["Ready"]["message"]
    cluster.kubectl("create", "service", "clusterip", "db", "--tcp=5432")
    applied(cluster, "default")

    cluster.kubectl("delete", "service/db")
    cluster.kubectl("create", "service", "clusterip", "db", "--clusterip=None")
    applied(cluster, "default", "UnknownService")
    labels = {"kubernetes.io/service-name": "db", "service.kubernetes.io/headless": ""}
    endpoints = {
        "apiVersion": "discovery.k8s.io/v1",
        "kind": "EndpointSlice",
        "metadata": {"name": "db-1", "labels": labels},
        "addressType": "IPv4",
        "endpoints": [{"addresses": ["10.8.0.5"]}],
    }
    cluster.kubectl.apply(endpoints)
    applied(cluster, "default")
