"""Only real agents get configuration, and only from the real operator."""

import pytest

from harness.daemons import wait_for
from harness.resources import function


@pytest.fixture(scope="module")
def stranger(module_cluster):
    """An agent that reads its token and authority again at each dial."""
    module_cluster.kubectl.apply(function("hello", module_cluster.image))
    module_cluster.add_node("node-a")
    module_cluster.add_node("node-b")
    return module_cluster.start_agent("node-a", token="not-a-token")


def wait_for_refusal(agent, words):
    wait_for(repr(words), lambda: words in agent.program.output.splitlines()[-1])
    assert agent.status("hello") is None and agent.get("/readyz").status == 503


@pytest.mark.parametrize(
    ("token", "words"),
    [
        ({"node": "node-a", "account": "corelane-operator"}, "not of the ServiceAccount"),
        ({"node": "node-a", "audience": "something-else"}, "not valid for the audience"),
        ({"node": "node-b"}, 'not bound to a pod on the node "node-a"'),
    ],
)
def test_another_token_gets_nothing(cluster, stranger, token, words):
    stranger.token.write_text(cluster.token(**token))
    wait_for_refusal(stranger, words)


def test_an_operator_with_another_certificate_is_not_trusted(cluster, stranger):
    stranger.authority.write_text(cluster.plane.certificate.read_text())
    wait_for_refusal(stranger, "invalid peer certificate")


def test_the_right_token_and_authority_work_until_the_node_is_deleted(cluster, stranger):
    stranger.authority.write_text(cluster.system.get("configmap/corelane-ca")["data"]["ca.crt"])
    stranger.token.write_text(cluster.token("node-a"))
    cluster.wait("hello")

    cluster.kubectl("delete", "node/node-a")
    cluster.kubectl.apply(function("later", cluster.image))
    cluster.wait("later", "NoAgents")
    assert stranger.status("later") is None
