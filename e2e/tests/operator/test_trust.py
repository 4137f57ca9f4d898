"""Only real agents get configuration, and only from the real operator."""

import queue
import socket
from contextlib import ExitStack

import grpc
import pytest
from google.protobuf.empty_pb2 import Empty
from google.protobuf.unknown_fields import UnknownFieldSet

from harness.client import PATIENCE, Client
from harness.daemons import wait_for
from harness.resources import function, policy

COMPLETE = 4
CONNECTIONS_PER_ADDRESS = 16


@pytest.fixture(scope="module")
def newcomer(module_cluster):
    """An agent that reads its token and authority again at each dial."""
    module_cluster.kubectl.apply(function("hello", module_cluster.image))
    module_cluster.add_node("node-a")
    module_cluster.add_node("node-b")
    return module_cluster.start_agent("node-a", token="not-a-token")


def wait_for_refusal(agent, words):
    wait_for(repr(words), lambda: words in agent.program.output)
    assert agent.get("/readyz").text == "waiting for the configuration\n"


@pytest.mark.parametrize(
    ("token", "words"),
    [
        ({"node": "node-a", "account": "corelane-operator"}, "not of the ServiceAccount"),
        ({"node": "node-a", "audience": "something-else"}, "not valid for the audience"),
        ({"node": "node-b"}, 'not bound to a pod on the node "node-a"'),
    ],
)
def test_another_token_gets_nothing(cluster, newcomer, token, words):
    newcomer.token_file.write_text(cluster.token(**token))
    wait_for_refusal(newcomer, words)


def operator(cluster):
    return Client(f"127.0.0.1:{cluster.port}", cluster.ca, None, "operator.corelane.invalid")


def first_config(cluster, node, token):
    """Every byte that the operator sends for this node, up to the end of its first config."""
    metadata = [("authorization", f"Bearer {token}"), ("corelane-node", node)]
    reports, received = queue.SimpleQueue(), b""
    reports.put(b"\x0a\x02{}")
    with operator(cluster).channel() as channel:
        sync = channel.stream_stream("/corelane.control.v1.Control/Sync")
        try:
            for config in sync(iter(reports.get, None), metadata=metadata, timeout=PATIENCE):
                received += config
                if COMPLETE in (
                    it.field_number for it in UnknownFieldSet(Empty.FromString(config))
                ):
                    return received
        finally:
            reports.put(None)
    raise AssertionError("the stream ended")


def test_a_node_gets_only_the_secrets_of_functions_that_it_serves(cluster, newcomer, store):
    cluster.add_node("vault", {"pool": "vault"})
    cluster.add_node("open", {"pool": "open"})
    pools = {"vault": "default", "open": "shop"}
    cluster.kubectl.apply(
        *(policy(it, nodeSelector={"pool": it}, namespaces=[pools[it]]) for it in pools)
    )
    for name in pools:
        cluster.wait(name, "NoNodes", "functionpolicy")
    store("Secret", "used", KEY="for-the-vault")
    store("Secret", "unused", KEY="for-nobody")
    cluster.kubectl.apply(
        function("teller", cluster.image, envFrom=[{"secretRef": {"name": "used"}}])
    )

    token = cluster.token("vault")
    wait_for("the Secret", lambda: b"for-the-vault" in first_config(cluster, "vault", token))
    assert b"for-nobody" not in first_config(cluster, "vault", token)
    assert b"for-the-vault" not in first_config(cluster, "open", cluster.token("open"))

    orphan = cluster.token("gone")
    cluster.system("delete", "pod/corelane-agent-gone", "--force", "--grace-period=0")

    def is_refused():
        with pytest.raises(grpc.RpcError) as refusal:
            first_config(cluster, "gone", orphan)
        return "pod or ServiceAccount is gone" in refusal.value.details()

    wait_for("a deleted pod's token to be refused", is_refused)
    cluster.kubectl("delete", "fn/teller", "node/vault", "node/open")


def test_silent_connections_shut_out_only_their_own_address(cluster, newcomer):
    token = cluster.token("node-b")
    with ExitStack() as held:
        target, source = ("127.0.0.1", cluster.port), ("127.0.0.9", 0)
        for _ in range(CONNECTIONS_PER_ADDRESS + 1):
            last = held.enter_context(socket.create_connection(target, PATIENCE, source))
        with pytest.raises(OSError, match=r"EOF|reset|Broken pipe|closed"):
            operator(cluster).secure(last)
        assert b"default/hello" in first_config(cluster, "node-b", token)


def test_an_operator_with_another_certificate_is_not_trusted(cluster, newcomer):
    newcomer.authority.write_text(cluster.plane.certificate.read_text())
    wait_for_refusal(newcomer, "invalid peer certificate")


def test_the_right_token_and_authority_work_until_the_node_is_deleted(cluster, newcomer):
    newcomer.authority.write_text(cluster.system.get("configmap/corelane-ca")["data"]["ca.crt"])
    newcomer.token_file.write_text(cluster.token("node-a"))
    cluster.wait("hello")

    cluster.kubectl("delete", "node/node-a")
    cluster.kubectl.apply(function("later", cluster.image))
    cluster.wait("later", "NoAgents")
    assert newcomer.status("later") is None
