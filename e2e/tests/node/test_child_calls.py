"""Functions that call each other through CORELANE_URL."""

import json

import pytest

from harness import images
from harness.calls import running, wait_for_queue
from harness.chains import TRACE, chain
from harness.local import DRAINING
from harness.node import Node
from harness.resources import STRATEGIES, function, policy
from harness.runtimes import aws, order, whisk

FOR_EVER = "/sleep?ms=86400000&log="
CROWD = b"""
import http.client, os

def status(connection):
    connection.request("GET", "/fn/default/b")
    return connection.getresponse().status

def connect():
    connection = http.client.HTTPConnection(os.environ["CORELANE_URL"].removeprefix("http://"))
    connection.connect()
    return connection

def main(order):
    held = [connect() for _ in range(order["hold"])]
    while True:
        try:
            return {"one_more": status(connect()), "last_held": status(held[-1])}
        except ConnectionError:
            continue  # A refusal does not wait long for its request.
"""


def small(name, **spec):
    """A parent's time runs through every cold start below it."""
    return function(name, memory="32Mi", timeout="24h", **spec)


@pytest.fixture(scope="module")
def node(tmp_path_factory):
    resources = [
        policy(memoryPool="8Gi"),
        *(small(name) for name in ("a", "b", "c", "other/closed")),
        small("held"),
        small("other/open", access="Public"),
        small("many", concurrency=4),
        aws("lambda"),
        *whisk("whisk"),
        *whisk("crowd", CROWD),
    ]
    with Node(tmp_path_factory.mktemp("node"), *resources) as node:
        yield node


def outcome(reply):
    return reply.status, reply.headers["Child-Error"]


@pytest.mark.parametrize("strategy", STRATEGIES)
def test_twenty_chains_at_once_finish_on_one_core(serve, strategy):
    node = serve(policy(strategy=strategy), *map(small, "abc"), cores=1)
    calls = [node.send("a", chain("b", "c", then="/echo"), body=b"%d" % n) for n in range(20)]
    assert [call.result().text for call in calls] == [str(n) for n in range(20)]


@pytest.mark.parametrize("strategy", ["Adaptive", "FIFO", "Shared"])
def test_a_pool_too_small_for_one_chain_fails_the_call_and_says_why(serve, strategy):
    """Nothing here times out within the client's patience."""
    pool = policy(strategy=strategy, memoryPool="64Mi", queue={"maxWait": "24h"})
    node = serve(pool, *map(small, "abc"), cores=1)
    reply = node.call("a", chain("b", "c"))
    assert outcome(reply) == (503, "ChainTooLarge")
    assert "memoryPool" in reply.text
    assert node.call("a", chain("b")).status == 200


@pytest.mark.parametrize("name", ["lambda", "whisk"])
def test_the_other_protocols_call_too(node, name):
    assert (
        json.loads(order(node, name, call="/fn/default/b/x").result().json["child"])["path"] == "/x"
    )


@pytest.mark.parametrize(
    "path", ["/", "/statusz", "/metrics", "/2015-03-31/functions/b/invocations"]
)
def test_it_serves_nothing_else(node, path):
    address = node.call("a", "/env").json["env"]["CORELANE_URL"].removeprefix("http://")
    response = node.call("a", f"/fetch?address={address}&path={path}").json["response"]
    assert " 404 " in response and "serves only /fn/" in response


def test_without_a_cluster_other_namespaces_are_closed_unless_public(node):
    assert outcome(node.call("a", chain("other/open"))) == (200, None)
    assert outcome(node.call("a", chain("missing"))) == (404, "UnknownFunction")
    for target in ("other/closed", "other/missing"):
        assert outcome(node.call("a", chain(target))) == (403, "PermissionDenied")
    assert outcome(node.call("a", chain("other/open", "b"))) == (403, "PermissionDenied")


def test_large_payloads_pass_both_ways(node):
    body = bytes(range(256)) * (20 << 10)
    assert node.call("a", chain("b", "c", then="/echo"), body=body).body == body


@pytest.mark.parametrize("first", ["a", "many"])
def test_a_function_may_copy_all_its_headers_into_a_call(node, first):
    reply = node.call(first, chain("b", "c", copy=1), body=b"12345", headers={"X-Mine": "1"}).json
    assert (reply["body_bytes"], dict(reply["headers"])["x-mine"]) == (5, "1")
    assert not [name for name, _ in reply["headers"] if name.startswith("corelane-")]


def test_the_trace_goes_down_the_chain(node):
    trace = {"traceparent": TRACE, "tracestate": "a=b", "baggage": "c=d"}
    seen = dict(node.call("a", chain("b", "c"), headers=trace).json["headers"])
    assert {name: seen[name] for name in trace} == trace


def test_a_child_may_have_a_shorter_deadline_of_its_own(node):
    path = chain("held", then=FOR_EVER + "brief", header="Corelane-Timeout:50ms")
    assert outcome(node.call("a", path)) == (504, "DeadlineExceeded")


@pytest.mark.parametrize("first", ["a", "many"])
@pytest.mark.parametrize("options", [{}, {"copy": 1}, {"header": "Corelane-Depth:0"}])
def test_endless_recursion_ends_in_a_clear_error(node, first, options):
    reply = node.call(first, chain(first, endless=1, **options))
    assert outcome(reply) == (508, "TooDeep")
    assert "16" in reply.text


def test_the_longest_chain_runs(node):
    assert outcome(node.call("a", chain(*["a"] * 16))) == (200, None)
    assert outcome(node.call("a", chain(*["a"] * 17))) == (508, "TooDeep")


def test_a_sandbox_that_serves_no_call_cannot_make_one(serve):
    command = ["busybox", "sh", "-c", "busybox wget -qO- $CORELANE_URL/fn/default/b"]
    node = serve(function("early", images.busybox(), command=command), small("b"))
    assert node.call("early").error == "StartFailed"
    assert "409 Conflict" in node.status("early")["failure"]["message"]
    assert node.status("b")["warmSandboxes"] == 0


def test_a_sandboxs_connections_are_limited(node):
    assert outcome(node.call("a", chain("many", fan=200))) == (200, None)
    assert order(node, "crowd", hold=257).result().json == {"one_more": 429, "last_held": 200}
    assert outcome(node.call("a", chain("b"))) == (200, None)


def test_a_draining_node_still_runs_the_children_of_its_calls(serve):
    """The queue holds the parent until the drain has begun."""
    functions = map(small, ("a", "b", "blocker"))
    node = serve(policy(strategy="FIFO"), *functions, cores=1, flags=["--drain-timeout=1h"])
    blocker = running(node, "blocker")
    parent = node.send("a", chain("b"))
    wait_for_queue(node, 1)
    node.process.terminate()
    node.wait("the drain", lambda: DRAINING in node.stderr)
    blocker.cancel()
    assert outcome(parent.result()) == (200, None)
