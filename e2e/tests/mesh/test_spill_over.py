"""Which calls are forwarded, and what a lost peer costs."""

import signal
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from threading import Event

import grpc
import pytest

from harness.calls import queued, running, wait_for_queue
from harness.client import PATIENCE
from harness.node import Node
from harness.relay import Relay
from harness.resources import function, policy

# Under it, a sleeping call keeps its core and the next one queues.
FIFO = policy(strategy="FIFO")
BOTH = function("a", timeout="10m", minWarm=1)
# No peer has it, so its call is sure to hold the node that it is sent to.
BLOCKER = function("blocker", timeout="10m")


def named(name, *peers):
    return ["--node-name", name, "--drain-delay", "0s", *(f"--peer={peer}" for peer in peers)]


def node_of(reply):
    assert reply.status == 200, reply.text
    return reply.headers["Corelane-Node"]


@pytest.fixture(scope="module")
def far(tmp_path_factory):
    edited = function("edited", env={"VERSION": 1}, minWarm=1)
    with Node(tmp_path_factory.mktemp("far"), FIFO, BOTH, edited, flags=named("far")) as node:
        yield node


@pytest.fixture(scope="module")
def link(far):
    with Relay(far.address) as relay:
        yield relay


@pytest.fixture(scope="module")
def near(tmp_path_factory, link):
    resources = [FIFO, BOTH, BLOCKER, function("edited", env={"VERSION": 2})]
    with Node(tmp_path_factory.mktemp("near"), *resources, flags=named("near", link.address)) as it:
        yield it


def test_a_call_is_forwarded_only_from_a_busy_node_and_only_to_its_own_revision(near):
    assert node_of(near.call("a")) == "near"
    blocker = running(near, "blocker")
    edited = queued(near, "edited")
    assert node_of(near.call("a")) == "far"
    blocker.cancel()
    reply = edited.result()
    assert (node_of(reply), reply.json["env"]["VERSION"]) == ("near", "2")


def test_a_call_is_forwarded_at_most_once(serve, near):
    entry = serve(FIFO, flags=named("entry", near.address))
    blocker = running(near, "blocker")
    forwarded = entry.send("a")
    wait_for_queue(near, 1)
    assert node_of(near.call("a")) == "far"
    blocker.cancel()
    assert node_of(forwarded.result()) == "near"


def test_without_spill_over_a_node_neither_gives_nor_takes(serve, far):
    alone = serve(policy(spillOver=False), BLOCKER, flags=named("alone", far.address))
    entry = serve(FIFO, flags=named("entry", alone.address))
    assert [alone.call("a").status, entry.call("blocker").status] == [404, 404]
    alone.apply(FIFO, BLOCKER)
    alone.wait(
        "calls to be forwarded",
        lambda: alone.call("a").status == entry.call("blocker").status == 200,
    )


@contextmanager
def cut(_, link):
    link.cut()
    try:
        yield
    finally:
        link.mend()


@contextmanager
def frozen(far, _):
    far.process.send_signal(signal.SIGSTOP)
    try:
        yield
    finally:
        far.process.send_signal(signal.SIGCONT)


@contextmanager
def killed(far, _):
    far.stop(signal.SIGKILL)
    try:
        yield
    finally:
        far.start()


@pytest.mark.parametrize("fault", [cut, frozen, killed])
def test_a_lost_peer_fails_only_the_call_that_it_held(near, far, link, fault):
    blocker = running(near, "blocker")
    held = running(near, "a", on=far)
    marker = held.marker
    with fault(far, link):
        later = queued(near, "a", f"/?log=later-{marker}")
        lost = held.result()
        assert (lost.status, lost.error, lost.not_started) == (502, "PeerLost", False)
        blocker.cancel()
        assert node_of(later.result()) == "near"
        held.release()
    blocker = running(near, "blocker")
    assert node_of(near.call("a")) == "far"
    blocker.cancel()
    assert (f"] {marker}" in near.logs, f"later-{marker}" in far.logs) == (False, False)


def test_a_peer_that_is_lost_as_it_drains_fails_its_last_call(serve):
    far = serve(FIFO, BOTH, flags=[*named("far"), "--drain-timeout", "1h"])
    with Relay(far.address) as link:
        near = serve(FIFO, flags=named("near", link.address))
        held = running(near, "a", on=far)
        far.process.terminate()
        near.wait(
            "its goodbye",
            lambda: near.call("missing").status == 404 and "avoiding the peer" in near.stderr,
        )
        link.cut()
        lost = held.result()
    assert (lost.status, lost.error, lost.not_started) == (502, "PeerLost", False)


@pytest.mark.parametrize("not_started", [True, False])
def test_only_a_call_that_has_not_started_comes_back_and_with_its_age(serve, message, not_started):
    """The peer is a stand-in for a newer release: it takes one call, and then gives up on it."""
    offers, answer, part = (
        message(f"corelane.mesh.v1.{it}") for it in ("Offers", "Answer", "ReplyPart")
    )
    unknown_field, has_call, may_answer = b"\xc0\x3e\x07", Event(), Event()

    def exchange(request, _):
        keys = [offer.function.key for offer in offers.FromString(request).offers]
        taken = int(keys[:1] == ["default/a"] and not has_call.is_set())
        return answer(taken=taken, load=[0] * 99).SerializeToString() + unknown_field

    def run(parts, _):
        list(parts)
        has_call.set()
        may_answer.wait(PATIENCE)
        failure = {"reason": "NoGpu", "http_status": 503, "not_started": not_started}
        yield part(node="newer", failure=failure).SerializeToString() + unknown_field

    methods = {
        "Exchange": grpc.unary_unary_rpc_method_handler(exchange),
        "Run": grpc.stream_stream_rpc_method_handler(run),
    }
    handler = grpc.method_handlers_generic_handler("corelane.mesh.v1.Mesh", methods)
    peer = grpc.server(ThreadPoolExecutor(), [handler])
    address = f"127.0.0.1:{peer.add_insecure_port('127.0.0.1:0')}"
    peer.start()
    try:
        node = serve(FIFO, BOTH, BLOCKER, flags=named("near", address))
        blocker = running(node, "blocker")
        older = node.send("a", "/info")
        node.wait("the call to be forwarded", has_call.is_set)
        newer = queued(node, "a")
        may_answer.set()
        if not_started:
            wait_for_queue(node, 2)
            blocker.cancel()
            assert [it.result().json["calls"] for it in (older, newer)] == [1, 2]
        else:
            reply = older.result()
            assert (reply.status, reply.error, reply.not_started) == (503, "NoGpu", False)
            blocker.cancel()
            assert newer.result().json["calls"] == 1
    finally:
        may_answer.set()
        peer.stop(None).wait()
