"""Two nodes under steady load, while one is upgraded, drained or lost."""

import http.client
import time
import uuid
from collections import namedtuple
from contextlib import closing, contextmanager
from functools import partial

import grpc
import pytest

from harness.client import message
from harness.cluster import second_node
from harness.daemons import wait_for
from harness.faults import witness as witnesses
from harness.load import repeating
from harness.network import BRIDGE, ip
from harness.recipes import Site
from harness.release import PORT

# The operator stays on the node that is never lost.
VALUES = {"operator.nodeSelector": {"kubernetes.io/hostname": "node-1"}}
# Far below the function's timeout, and the minutes for which TCP would try.
PROMPTLY = 60

# `node` is None for a call that failed.
Outcome = namedtuple("Outcome", "node failure")


@pytest.fixture(scope="module")
def other(cluster, release):
    """The guest of node-2."""
    if cluster.kubelet.settings:
        release.uninstall()
        cluster.kubelet.restart()
    release.install(VALUES)
    ip(f"address add {witnesses.HOST}/32 dev {BRIDGE}")
    with second_node(cluster) as guest:
        wait_for("its agent", lambda: guest.name in release.kubectl("get", "pods", "--output=wide"))
        yield guest
    release.wait_until_serving()


@pytest.fixture
def app(other, release, install, set_policy):
    """A function, once both nodes serve it. Afterwards, each of its calls must have run once."""
    set_policy(egress={"allow": [{"address": witnesses.HOST}]})
    release.wait_until_serving()
    tenant = install(release.values)
    tenant.deploy("app", memory="64Mi", timeout="1h")
    with closing(witnesses.Witness()) as witness:
        app = App(release, tenant.key("app"))
        for node in "node-1", "node-2":
            app.wait_for_route(node, node)
        yield app
        runs = witness.finish()
    assert [mark for mark, count in runs.items() if count > 1] == []
    assert app.succeeded <= set(runs)


class App:
    def __init__(self, release, key):
        self.release, self.key = release, key
        self.succeeded = set()

    def path(self, mark, route="sleep"):
        return f"/{route}?ms=200&witness={witnesses.ADDRESS}&mark={mark}"

    def at(self, node):
        """A client of that node's agent."""
        return self.release.using(address=f"{self.release.agent(node)['status']['podIP']}:{PORT}")

    def wait_for_route(self, entry, runner):
        client = self.at(entry)

        def arrives():
            reply = client.call(self.key)
            return reply.status == 200 and reply.headers["Corelane-Node"] == runner

        wait_for(f"a call to {entry} to run on {runner}", arrives)

    def hold(self, client, node):
        """A call that runs on that node until its file in /tmp is removed."""
        mark, pod = uuid.uuid4().hex, self.release.agent(node)["metadata"]["name"]
        call = client.send(self.key, f"{self.path(mark, 'hold')}&log=held-{mark}")
        wait_for(f"a call to run on {node}", lambda: mark in self.release.kubectl("logs", pod))
        return call

    def over_new_connections(self, client):
        def call(path):
            reply = client.call(self.key, path)
            if reply.status == 200:
                return Outcome(reply.headers["Corelane-Node"], None)
            return Outcome(None, reply.error or reply.status)

        return call

    def over_one_connection(self, connection):
        def call(path):
            connection.request("POST", f"/fn/{self.key}{path}", headers=self.release.credentials)
            reply = connection.getresponse()
            body = reply.read()
            if reply.status == 200:
                return Outcome(reply.headers["Corelane-Node"], None)
            return Outcome(None, body)

        return call

    def over_one_channel(self, channel):
        invoke = channel.unary_unary("/corelane.v1.Invoker/Invoke")

        def call(path):
            request = message("InvokeRequest")(function=self.key, path=path)
            reply = invoke(request.SerializeToString(), metadata=self.release.metadata, timeout=300)
            return Outcome(message("InvokeResponse").FromString(reply).node, None)

        return call

    @contextmanager
    def load(self, *callers):
        """Each keeps calling, with no retry, from before the block until after it."""

        def call_once(caller):
            mark = uuid.uuid4().hex
            try:
                outcome = caller(self.path(mark))
            except (OSError, http.client.HTTPException, grpc.RpcError) as error:
                outcome = Outcome(None, f"{time.ctime()} {caller.__qualname__}: {error!r}")
            if outcome.node:
                self.succeeded.add(mark)
            return outcome

        with repeating(*(partial(call_once, it) for it in callers), pause=0.1) as outcomes:
            yield outcomes
        print(f"{len(outcomes)} calls, of which these failed: {failures(outcomes)}")

    @contextmanager
    def plain_load(self):
        """Through the Service: new connections, a kept one, and a gRPC channel."""
        release = self.release
        with closing(release.connect()) as connection, release.channel() as channel:
            callers = [self.over_one_connection(connection), self.over_one_channel(channel)]
            with self.load(self.over_new_connections(release), *callers) as outcomes:
                yield outcomes


def failures(outcomes):
    return [outcome.failure for outcome in outcomes if not outcome.node]


def wait_for_more(outcomes, count):
    goal = len(outcomes) + count
    wait_for(f"{count} more calls", lambda: len(outcomes) >= goal)


def test_a_rolling_upgrade_fails_no_call(release, app):
    old = {pod["metadata"]["name"] for pod in release.kubectl.get("pods")["items"]}
    newer = {f"{part}.podLabels": {"upgraded": "yes"} for part in ("agent", "operator")}

    with app.plain_load() as outcomes:
        release.install(VALUES | newer)
        wait_for(
            "the old pods to go", lambda: old.isdisjoint(release.kubectl("get", "pods").split())
        )
        wait_for_more(outcomes, 10)

    assert failures(outcomes) == []
    assert {outcome.node for outcome in outcomes} == {"node-1", "node-2"}


def test_draining_and_removing_a_node_fails_no_call(cluster, release, app):
    pod = release.agent("node-2")["metadata"]["name"]
    try:
        with app.plain_load() as outcomes:
            cluster.kubectl("drain", "node-2", "--ignore-daemonsets", "--timeout=5m")
            app.wait_for_route("node-2", "node-1")
            # A drain leaves DaemonSets. This evicts the agent, as the node's shutdown would.
            cluster.kubectl("taint", "node", "node-2", "retired:NoExecute")
            wait_for("the agent to go", lambda: pod not in release.kubectl("get", "pods"))
            wait_for_more(outcomes, 10)
    finally:
        cluster.kubectl("patch", "node", "node-2", '--patch={"spec": {"taints": null}}')
        cluster.kubectl("uncordon", "node-2")
        wait_for("its agent", lambda: "node-2" in release.kubectl("get", "pods", "--output=wide"))

    assert failures(outcomes) == []


@contextmanager
def switched_off(guest):
    guest.power.stop()
    yield


# The node does not come back from the last.
@pytest.mark.parametrize(
    "loss", [lambda guest: guest.unplugged(), switched_off], ids=["cut", "off"]
)
def test_a_lost_node_fails_only_the_calls_that_it_held(
    cluster, release, other, app, loss, tmp_path
):
    site = Site(tmp_path, release.ca)
    survivor, gateway = app.at("node-1"), site.client(release.token)
    staying = app.hold(survivor, "node-1")
    # So that every call would rather run on the node that will be lost.
    cluster.kubectl("cordon", "node-1")
    try:
        app.wait_for_route("node-1", "node-2")
        with site.haproxy():
            wait_for("the gateway", lambda: gateway.call(app.key).status == 200)
            forwarded = app.hold(survivor, "node-2")
            # It takes turns, so one of these goes straight there.
            passed = [app.hold(gateway, "node-2") for _ in range(2)]
            with app.load(app.over_new_connections(survivor)) as outcomes, loss(other):
                start = time.monotonic()
                replies = [call.result() for call in (forwarded, *passed)]
                print(f"the held calls failed within {(took := time.monotonic() - start):.1f} s")
                after = [gateway.call(app.key).status for _ in range(6)]
                wait_for_more(outcomes, 10)
    finally:
        cluster.kubectl("uncordon", "node-1")
        cluster.guest.run("rm -f /proc/[0-9]*/root/tmp/held-*")

    assert took < PROMPTLY
    assert replies[0].error == "PeerLost"
    assert all(reply.status in (502, 504) and not reply.not_started for reply in replies)
    assert after == [200] * 6
    # The one caller had at most one call there.
    assert failures(outcomes) in ([], ["PeerLost"])
    assert staying.result().status == 200
