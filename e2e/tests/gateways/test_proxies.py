"""The recipes in docs/gateways.md, on real HAProxy and Traefik."""

import json
import re
import subprocess
import uuid
from contextlib import contextmanager

import pytest

from harness import certificates, tools
from harness.calls import held_file
from harness.chart import CHART
from harness.daemons import wait_for
from harness.recipes import PORT

from . import gateway_api
from .states import full, killed

GATEWAYS = ["haproxy", "ingress", "route"]


class Rpc:
    """A gRPC call in a process of its own, since grpcio's threads outlive a network namespace."""

    def __init__(self, client, function, path="/info"):
        request = json.dumps({"function": f"default/{function}", "path": path})
        command = [
            tools.program("grpcurl"),
            "-v",
            "-max-time",
            "120",
            "-cacert",
            client.ca,
            "-d",
            request,
        ]
        command += ["-import-path", tools.ROOT / "proto", "-proto", "corelane/v1/invoker.proto"]
        command += ["-H", f"authorization: Bearer {client.token}"] if client.token else []
        command += [client.address, "corelane.v1.Invoker/Invoke"]
        self.process = subprocess.Popen(
            command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
        )

    def result(self):
        """The status code's name, or else the node that ran it."""
        self.output = self.process.communicate()[0]
        found = re.search(r'Code: (\w+)|"node": "(.*)"', self.output)
        assert found, self.output
        return found[1] or found[2]

    def cancel(self):
        self.process.kill()
        self.process.communicate()


@pytest.fixture(scope="module")
def gateway_class(cluster):
    gateway_api.install(cluster.kubectl, PORT)


@pytest.fixture
def launch(cluster, gateway_class, site, token):
    """Runs one of GATEWAYS, and gives a client once it has routes."""

    @contextmanager
    def run(gateway):
        if gateway == "haproxy":
            program = site.haproxy()
        else:
            pair = {"tls.crt": site.certificate.crt, "tls.key": site.certificate.key}
            secret = {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "functions-tls"}}
            secret["stringData"] = {key: path.read_text() for key, path in pair.items()}
            for kubectl in cluster.system, cluster.kubectl.within("gateways"):
                kubectl.apply(secret)
            values = site.write("gateways.md", f"{gateway}-values.yaml")
            cluster.system.helm("upgrade", "corelane", CHART, f"--values={values}")
            program = site.traefik(cluster.plane.kubeconfig)
        client = site.client(token)

        def has_routes():
            try:
                return client.call("app").status != 404
            except OSError:  # Traefik shows a certificate of its own until it has read ours.
                return False

        with program:
            wait_for("the routes", has_routes)
            yield client

    return run


def reach_all(client, agents):
    unseen = {agent.name for agent in agents}
    wait_for(
        "a call on each node",
        lambda: unseen.discard(client.call("app").headers["Corelane-Node"]) or not unseen,
    )


def runs(agents, mark):
    return sum(agent.program.output.count(mark) for agent in agents)


def hold(send, agents, on):
    """Sends calls that never end until one runs on that agent. Gives it, and its mark."""

    def attempt():
        mark = uuid.uuid4().hex
        call = send(f"/hold?log={mark}")
        wait_for("the call to run", lambda: runs(agents, mark))
        if runs([on], mark):
            return call, mark
        call.cancel()
        held_file(next(it for it in agents if runs([it], mark)), mark).unlink()
        return None

    return wait_for(f"a call on {on.name}", attempt)


@pytest.mark.parametrize("gateway", GATEWAYS)
def test_calls_pass_with_a_token_and_nothing_else_does(launch, agents, gateway):
    with launch(gateway) as client:
        reach_all(client, agents)
        body = bytes(range(256)) * 4096
        assert client.call("app", "/echo", body=body).body == body
        assert client.token not in client.call("app", "/info").text
        assert Rpc(client, "app").result() in ("node-a", "node-b")
        assert (
            client.request("/2015-03-31/functions/default%2Fapp/invocations").result().status == 200
        )

        anonymous = client.using(token=None)
        assert anonymous.call("app").status == 401
        assert Rpc(anonymous, "app").result() == "Unauthenticated"
        assert {client.get(page).status for page in ("/statusz", "/metrics", "/readyz")} == {404}


@pytest.mark.parametrize("gateway", GATEWAYS)
def test_only_a_call_that_never_started_is_sent_again(launch, site, agents, gateway):
    # Else a health check could hide the dead agent before any call has tried it.
    site.changes["fall 2"] = "fall 100000"
    survivor, victim = agents
    with launch(gateway) as client:
        reach_all(client, agents)
        for status in 425, 429, 503:
            forged = "header=Corelane-Not-Started:true&header=Corelane-Error:QueueFull"
            mark = uuid.uuid4().hex
            path = f"/echo?status={status}&{forged}&log={mark}"
            reply = client.call("app", path, method="PUT", body=b"its own")
            assert (reply.status, reply.text) == (status, "its own")
            assert wait_for("its log line", lambda mark=mark: runs(agents, mark)) == 1

        get, get_mark = hold(lambda path: client.send("app", path, method="GET"), agents, victim)
        rpc, rpc_mark = hold(lambda path: Rpc(client, "app", path), agents, victim)
        with killed(victim):
            reply = get.result()
            assert reply.status in (500, 502) and not reply.not_started
            assert rpc.result() in ("Unavailable", "Internal", "Unknown")

            replies = [client.call("app", "/echo", body=b"again") for _ in range(4)]
            nodes = {Rpc(client, "app").result() for _ in range(4)}
            if gateway != "haproxy":
                # Traefik tries no other agent.
                replies = [reply for reply in replies if reply.status not in (500, 502)]
                nodes -= {"Unavailable", "Internal", "Unknown"}
            answers = {(reply.text, reply.headers["Corelane-Node"]) for reply in replies}
            assert (answers, nodes) == ({("again", survivor.name)}, {survivor.name})
    assert (runs(agents, get_mark), runs(agents, rpc_mark)) == (1, 1)


def test_haproxy_takes_a_refused_call_to_another_node(launch, agents):
    with launch("haproxy") as client:
        reach_all(client, agents)
        with full(agents[0]):
            for _ in range(4):
                reply = client.call("wide", "/echo", body=b"again")
                assert (reply.status, reply.text) == (200, "again")
            assert {Rpc(client, "wide").result() for _ in range(4)} == {agents[1].name}

            with full(agents[1]):
                reply = client.call("wide")
                assert (reply.status, reply.error, reply.not_started) == (429, "QueueFull", True)
                assert Rpc(client, "wide").result() == "ResourceExhausted"


def test_traefik_leaves_a_refused_call_to_its_caller(launch, agents):
    with launch("ingress") as client:
        reach_all(client, agents)
        with full(agents[0]):
            replies = [client.call("wide") for _ in range(4)]
            outcomes = {(rpc := Rpc(client, "wide")).result(): rpc.output for _ in range(4)}
    assert {(reply.status, reply.not_started) for reply in replies} == {(200, False), (429, True)}
    assert "corelane-not-started: true" in outcomes["ResourceExhausted"]


@pytest.mark.parametrize("gateway", GATEWAYS)
def test_an_agent_that_another_authority_signed_gets_no_call(
    cluster, launch, site, agents, gateway
):
    other = certificates.authority(site.directory, "other").crt
    site.changes["/etc/corelane/ca.crt"] = str(other)
    site.changes["httpRoute:"] = "httpRoute:\n  caConfigMap: other"
    if gateway == "route":
        cluster.system("create", "configmap", "other", f"--from-file=ca.crt={other}")
    with launch(gateway) as client:
        if gateway == "haproxy":
            log = site.directory / "haproxy.log"
            wait_for("its checks to fail", lambda: "SSL handshake failure" in log.read_text())
        reply = client.call("app")
    assert reply.status >= 500 and not reply.headers["Corelane-Node"]
