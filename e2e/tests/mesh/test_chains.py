"""Chains of functions that cross nodes."""

import pytest

from harness.chains import TRACE, chain
from harness.node import Node
from harness.resources import function, policy


@pytest.fixture(scope="module")
def near(tmp_path_factory):
    """It has only `here`, and its peer only `there`, each also in the namespace `other`.

    Each has one core, which a parent holds.
    """

    def node(name):
        resources = [policy(strategy="FIFO"), function(name, memory="32Mi", timeout="24h")]
        resources.append(function(f"other/{name}", memory="32Mi", access="Public"))
        return Node(tmp_path_factory.mktemp(name), *resources, flags=["--drain-delay=0s"])

    near, far = node("here"), node("there")
    near.flags.append(f"--peer={far.address}")
    far.flags.append(f"--peer={near.address}")
    with near, far:
        near.wait("its peer", lambda: near.call("there").status == 200)
        far.wait("its peer", lambda: far.call("here").status == 200)
        yield near


def test_a_chain_that_comes_back_gets_a_core_and_keeps_its_trace(near):
    reply = near.call("here", chain("there", "here"), headers={"traceparent": TRACE})
    assert dict(reply.json["headers"])["traceparent"] == TRACE


def test_it_gets_that_core_in_another_namespace_too(near):
    assert near.call("here", chain("there", "other/there", "other/here")).status == 200


def test_depth_is_counted_across_nodes(near):
    assert near.call("here", chain(*["there", "here"] * 8)).status == 200
    reply = near.call("here", chain("there", "here", endless=1))
    assert (reply.status, reply.headers["Child-Error"]) == (508, "TooDeep")
