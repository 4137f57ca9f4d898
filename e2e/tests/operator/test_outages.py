"""Restarts, failover, idleness and malformed objects."""

import json

from harness.daemons import free_port, wait_for
from harness.resources import function


def version(agent, name):
    return agent.call(name, "/info").json["env"]["VERSION"]


def holder(cluster):
    return cluster.system.get("lease", "corelane-operator")["spec"].get("holderIdentity")


def test_a_broken_revision_stays_out_when_operator_and_agent_both_restart(cluster, agent, store):
    store("Secret", "fragile", VERSION="good")
    resource = function("fragile", cluster.image, envFrom=[{"secretRef": {"name": "fragile"}}])
    cluster.kubectl.apply(resource)
    working = cluster.wait("fragile")["revision"]

    # Nothing that runs, and nothing of the user's, still holds the value that worked.
    cluster.operator.stop()
    agent.program.terminate()
    store("Secret", "fragile", VERSION="bad", PROBE_CRASH="broken")
    agent.program.start()
    assert agent.get("/readyz").status == 503
    cluster.operator.start()
    agent.wait_until_ready()

    assert version(agent, "fragile") == "good"
    assert cluster.wait("fragile", "StartFailed")["revision"] == working
    assert version(agent, "fragile") == "good"
    cluster.kubectl("delete", "fn/fragile")


def test_agents_serve_without_the_operator_and_the_api_server_and_catch_up(cluster, agent):
    names = ["kept", "deleted", "replaced"]
    cluster.kubectl.apply(*(function(name, cluster.image, env={"VERSION": 1}) for name in names))
    for name in names:
        cluster.wait(name)

    cluster.operator.stop()
    cluster.kubectl("delete", "fn/deleted", "fn/replaced")
    cluster.kubectl.apply(function("replaced", cluster.image, env={"PROBE_CRASH": "broken"}))
    # Only a caller that the node knows gets in without the API server.
    assert agent.call("kept").status == 200
    cluster.plane.api_server.stop()
    assert version(agent, "kept") == "1"
    assert agent.call("kept", "/crash").status == 502
    assert agent.call("kept").cold
    assert agent.get("/readyz").status == 200

    cluster.plane.api_server.start()
    cluster.operator.start()
    cluster.wait("replaced", "StartFailed")
    wait_for("the deletion", lambda: agent.status("deleted") is None)
    assert agent.call("replaced").status == 503
    assert not agent.call("kept").cold
    cluster.kubectl("delete", "fn/replaced")


def test_the_leader_steps_down_without_the_api_server_and_returns_with_it(cluster, agent):
    cluster.plane.api_server.stop()
    wait_for("it to step down", lambda: "lost the lease" in cluster.operator.output)
    cluster.plane.api_server.start()
    cluster.kubectl.apply(function("afterwards", cluster.image))
    cluster.wait("afterwards")


def test_one_edit_sends_one_function_and_idleness_or_a_restart_writes_nothing(cluster, agent):
    names = [f"many-{i}" for i in range(5)]
    cluster.kubectl.apply(*(function(name, cluster.image) for name in names))
    for name in names:
        cluster.wait(name)
    before = len(cluster.operator.sent("node-a"))
    cluster.kubectl.apply(function("many-3", cluster.image, minWarm=2))
    wait_for("the edit", lambda: cluster.wait("many-3")["warmSandboxes"] == 2)
    assert cluster.operator.sent("node-a")[before:] == [1]

    # Counts may lag by five seconds, and a new leader holds back for fifteen.
    cluster.idle(renewals=8)
    writes = cluster.writes()
    cluster.operator.stop()
    cluster.operator.start()
    cluster.idle(renewals=10)
    assert cluster.writes() == writes


def test_a_malformed_object_breaks_nothing(cluster, agent):
    cluster.kubectl.apply(function("odd", cluster.image, env={"VERSION": 1}))
    cluster.wait("odd")
    # As if a later release had added a field, and this one had been rolled back to.
    cluster.operator.stop()
    schema = "/spec/versions/0/schema/openAPIV3Schema/properties/spec/properties"
    patch = [{"op": "add", "path": f"{schema}/novelty", "value": {"type": "string"}}]
    cluster.kubectl("patch", "crd/functions.corelane.dev", "--type=json", "-p", json.dumps(patch))

    def store_the_field():
        edit = ["--type=merge", "-p", '{"spec": {"novelty": "x"}}', "--output=json"]
        return "novelty" in json.loads(cluster.kubectl("patch", "fn/odd", *edit))["spec"]

    wait_for("the new schema", store_the_field)
    cluster.operator.start()
    assert "novelty" in cluster.wait("odd", "InvalidSpec")["Ready"]["message"]
    cluster.kubectl.apply(function("neighbour", cluster.image))
    cluster.wait("neighbour")
    assert version(agent, "odd") == "1"


def test_a_standby_does_nothing_until_the_leader_is_gone(cluster, agent):
    port = free_port()
    standby = cluster.start_operator("standby", port)
    cluster.add_node("node-b")
    other = cluster.start_agent("node-b", port=port)
    wait_for("a refusal", lambda: "standing by" in other.program.output)
    assert holder(cluster) == "operator" and "leading" not in standby.output

    cluster.operator.stop()
    cluster.kubectl.apply(function("failover", cluster.image))
    cluster.wait("failover")
    assert holder(cluster) == "standby" and other.call("failover").status == 200

    standby.terminate()
    assert holder(cluster) is None


def test_the_lease_belongs_to_the_release_so_that_uninstalling_removes_it(cluster, agent):
    (owner,) = cluster.system.get("lease", "corelane-operator")["metadata"]["ownerReferences"]
    assert owner["uid"] == cluster.system.get("serviceaccount", "corelane-agent")["metadata"]["uid"]
