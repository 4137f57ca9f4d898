"""Tokens, rights and certificates, against the real API server."""

import base64
import json
import os
import re
import ssl
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import botocore.exceptions
import grpc
import pytest

from harness import certificates, tools
from harness.callers import caller_token, grant, published_ca
from harness.client import Client
from harness.daemons import wait_for
from harness.resources import function


@pytest.fixture(scope="module")
def gateways(module_cluster):
    return certificates.authority(module_cluster.directory, "gateways")


@pytest.fixture(scope="module")
def agent(module_cluster, gateways):
    """It never asks again about what it has granted."""
    cluster = module_cluster
    cluster.kubectl("create", "namespace", "shop")
    shut = (function(name, cluster.image) for name in ("a", "b"))
    cluster.kubectl.apply(*shut, function("open", cluster.image, access="Public"))
    cluster.kubectl.within("shop").apply(function("shop/cart", cluster.image))
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("CORELANE_LOG", "info,corelane=trace,kube=trace")
        flags = "--access-cache-time=24h", f"--gateway-ca={gateways.crt}"
        agent = cluster.join("node-a", flags=flags)
    for name in "a", "b", "open", "shop/cart":
        cluster.wait(name)
    return agent


@pytest.fixture(scope="module")
def brisk(module_cluster, agent):
    """It asks again all the time, and shows callers a certificate of the user's."""
    own = certificates.authority(module_cluster.directory, "own", "DNS:fn.test")
    flags = "--access-cache-time=1s", f"--tls-cert={own.crt}", f"--tls-key={own.key}"
    return module_cluster.join("node-b", flags=flags).using(ca=own.crt, server_name="fn.test")


def wait_for_status(client, name, status):
    wait_for(f"{name} to give {status}", lambda: client.call(name).status == status)


def asked(cluster):
    """How many TokenReviews and SubjectAccessReviews the API server has served."""
    metrics = cluster.kubectl("get", "--raw=/metrics")
    counts = (
        re.findall(rf'^apiserver_request_total.*="{kind}".* (\d+)$', metrics, re.MULTILINE)
        for kind in ("tokenreviews", "subjectaccessreviews")
    )
    return [sum(map(int, found)) for found in counts]


def openssl(*arguments, stdin=None):
    return subprocess.check_output([tools.program("openssl"), *arguments], input=stdin)


def encoded(data):
    return base64.urlsafe_b64encode(data).decode().rstrip("=")


def altered(token, part, **changes):
    parts = token.split(".")
    fields = json.loads(base64.urlsafe_b64decode(parts[part] + "==")) | changes
    parts[part] = encoded(json.dumps(fields).encode())
    return ".".join(parts)


def test_a_caller_needs_the_right_to_invoke_that_function(cluster, agent):
    caller = agent.using(token=grant(cluster.kubectl, "one", "invoke", names=["a", "absent"]))
    wait_for_status(caller, "a", 200)
    assert caller.invoke("a").status == 200
    assert caller.call("absent").error == "UnknownFunction"

    for client, status, code in (
        (caller, 403, grpc.StatusCode.PERMISSION_DENIED),
        (agent.using(token=None), 401, grpc.StatusCode.UNAUTHENTICATED),
    ):
        there, not_there = client.call("b"), client.call("c")
        assert (there.status, there.not_started) == (status, True)
        assert (not_there.status, not_there.text.replace("/c", "/b")) == (status, there.text)
        with pytest.raises(grpc.RpcError) as failure:
            client.invoke("shop/cart", payload=bytes(8 << 20))
        assert failure.value.code() == code
        assert ("corelane-not-started", "true") in failure.value.trailing_metadata()
        assert client.call("open").status == client.invoke("open").status == 200

    for_the_api = cluster.kubectl("create", "token", "test-admin").strip()
    assert "audience corelane" in agent.using(token=for_the_api).call("a").text
    assert "needs TLS" in agent.using(ca=None).call("a").text


def test_a_remembered_token_stops_when_it_expires(cluster, agent):
    # The API server issues none for under ten minutes, so this signs with its key.
    for seconds in 2, 20, 200:
        unsigned = altered(agent.token, 1, exp=int(time.time()) + seconds).rpartition(".")[0]
        key = cluster.directory / "server.key"
        signature = openssl("dgst", "-sha256", "-sign", key, stdin=unsigned.encode())
        caller = agent.using(token=f"{unsigned}.{encoded(signature)}")
        if caller.call("a").status == 200:
            wait_for("it to expire", lambda caller=caller: "expired" in caller.call("a").text)
            return
    pytest.fail("the token never worked")


def test_the_token_reaches_no_function_and_no_log(agent):
    for name in "a", "open":
        sent = {"Authorization": f"Bearer {agent.token}"}
        for client in agent, agent.using(token=None):
            reply = client.call(name, "/info", headers=sent)
            assert reply.status == 200 and agent.token not in reply.text
        assert (
            "its-own" in agent.call(name, "/info", headers={"Authorization": "Bearer its-own"}).text
        )
    assert agent.token.rpartition(".")[2] not in agent.program.output


def test_a_function_closes_at_once_even_if_its_edit_cannot_start(cluster, agent):
    anonymous = agent.using(token=None)
    cluster.kubectl.apply(function("closing", cluster.image, access="Public"))
    cluster.wait("closing")
    assert anonymous.call("closing").status == 200
    cluster.kubectl.apply(
        function("closing", cluster.image, envFrom=[{"secretRef": {"name": "no"}}])
    )
    wait_for_status(anonymous, "closing", 401)
    assert agent.call("closing").status == 200


def test_a_burst_asks_once_and_warm_calls_never(cluster, agent):
    caller = agent.using(token=caller_token(cluster.kubectl, "burst", "corelane-invoke"))
    allowed = ["auth", "can-i", "--list", "--as=system:serviceaccount:default:burst"]
    wait_for("the binding", lambda: "invoke" in cluster.kubectl(*allowed))
    tokens, rights = asked(cluster)
    with ThreadPoolExecutor(16) as pool:
        assert set(pool.map(lambda _: caller.call("a").status, range(64))) == {200}
    assert asked(cluster) == [tokens + 1, rights + 1]


def test_bad_tokens_cost_the_api_server_next_to_nothing(cluster, agent):
    newcomer = agent.using(token=caller_token(cluster.kubectl, "newcomer", "corelane-invoke"))

    def fetches():
        return agent.program.output.count("fetching the keys")

    began, tokens, keys = time.monotonic(), asked(cluster)[0], fetches()
    with closing(agent.connect()) as connection:
        for number in range(200):
            forged = altered(agent.token, 0, kid=str(number)), altered(agent.token, 1, n=number)
            for token in *forged, f"junk-{number}":
                connection.request(
                    "GET", "/fn/default/a/", None, {"Authorization": f"Bearer {token}"}
                )
                response = connection.getresponse()
                assert (response.status, token.encode() in response.read()) == (401, False)
    assert asked(cluster)[0] == tokens
    assert keys > 0 and fetches() - keys <= time.monotonic() - began + 1
    wait_for_status(newcomer, "a", 200)


def test_a_good_token_that_asks_for_many_names_slows_only_itself(cluster, agent):
    nosy = agent.using(token=caller_token(cluster.kubectl, "nosy"))
    began, before = time.monotonic(), asked(cluster)[1]
    with nosy.channel() as channel:
        invoke = channel.unary_unary("/corelane.v1.Invoker/Invoke")
        requests = (b"\x0a\x0cdefault/%04d" % number for number in range(2000))
        calls = [invoke.future(request, metadata=nosy.metadata) for request in requests]
        neighbour = agent.using(token=caller_token(cluster.kubectl, "next", "corelane-invoke"))
        wait_for_status(neighbour, "b", 200)
        assert agent.call("a").status == 200
        reviews = asked(cluster)[1] - before
        assert reviews <= 510 + 25 * (time.monotonic() - began)
        wait_for("a refusal", lambda: any(call.done() for call in calls))
        refusals = {grpc.StatusCode.PERMISSION_DENIED, grpc.StatusCode.RESOURCE_EXHAUSTED}
        assert {call.code() for call in calls if call.done()} <= refusals


def test_a_gateways_certificate_is_an_rbac_user(cluster, agent, gateways):
    def holder(signer, name):
        pair = certificates.issue(signer, name, "DNS:agent.corelane.invalid")
        return agent.using(token=None, identity=(pair.crt, pair.key))

    grant(cluster.kubectl.within("shop"), "edge", "invoke", user="corelane:gateway:edge")
    edge = holder(gateways, "edge")
    wait_for_status(edge, "shop/cart", 200)
    assert edge.invoke("shop/cart").status == 200
    assert edge.call("a").status == holder(gateways, "admin").call("shop/cart").status == 403

    foreign = holder(certificates.authority(cluster.directory / "foreign", "gateways"), "edge")
    for impostor in foreign, edge.using(server_name="agent.corelane.invalid"):
        with pytest.raises((ssl.SSLError, ConnectionError)):
            impostor.call("open")


def test_status_and_traces_are_authorised_by_namespace(cluster, agent):
    assert agent.call("a").status == agent.call("shop/cart").status == 200
    shop = cluster.kubectl.within("shop")
    viewer = agent.using(token=caller_token(shop, "viewer"))
    shop(
        "create", "rolebinding", "v", "--clusterrole=corelane-view", "--serviceaccount=shop:viewer"
    )
    wait_for("the binding", lambda: viewer.get("/statusz?namespace=shop").status == 200)
    assert list(viewer.get("/statusz?namespace=shop").json["functions"]) == ["shop/cart"]
    assert viewer.get("/statusz").status == viewer.get("/statusz?namespace=default").status == 403
    assert viewer.call("shop/cart").status == 403

    def record(*flags):
        command = [tools.binary("corelane"), "record", "--addr", agent.address, "--ca", agent.ca]
        variables = os.environ | {"CORELANE_TOKEN": viewer.token}
        done = subprocess.run([*command, *flags], env=variables, capture_output=True, check=False)
        return (done.stdout + done.stderr).decode()

    trace = record("--namespace=shop")
    assert "shop/cart" in trace and "default/" not in trace
    assert "may not get functions/traces" in record()


def test_boto3_shows_the_token_as_its_session_token(cluster, agent, lambda_client):
    def invoke(token):
        return lambda_client(agent.using(token=token)).invoke(FunctionName="a")

    assert invoke(agent.token)["StatusCode"] == 200
    powerless = caller_token(cluster.kubectl, "powerless")
    for token, error in (None, "UnrecognizedClient"), (powerless, "AccessDenied"):
        with pytest.raises(botocore.exceptions.ClientError, match=error):
            invoke(token)


def test_a_right_that_is_taken_away_stops_working(cluster, brisk):
    caller = brisk.using(token=grant(cluster.kubectl, "brief", "invoke"))
    wait_for_status(caller, "a", 200)
    cluster.kubectl("delete", "rolebinding/brief")
    wait_for_status(caller, "a", 403)


def test_known_callers_outlast_the_api_server_and_a_new_signing_key_is_learnt(cluster, brisk):
    refused = brisk.using(token=caller_token(cluster.kubectl, "refused"))
    unknown = brisk.using(token=caller_token(cluster.kubectl, "unknown", "corelane-invoke"))
    assert (brisk.call("a").status, refused.call("a").status) == (200, 403)

    api_server = cluster.plane.api_server
    api_server.stop()
    stopped = time.monotonic()
    while time.monotonic() < stopped + 2:
        assert (brisk.call("a").status, refused.call("a").status) == (200, 403)
    for reply in unknown.call("a"), brisk.call("never-asked-for"):
        assert (reply.status, reply.error, reply.not_started) == (503, "AccessUndecided", True)

    key = certificates.authority(cluster.directory, "elliptic").key
    openssl("pkey", "-in", key, "-pubout", "-out", public := key.with_suffix(".pub"))
    api_server.command += [f"--service-account-key-file={public}"]
    api_server.command += [f"--service-account-signing-key-file={key}"]
    api_server.start()
    token = caller_token(cluster.kubectl, "unknown")
    assert b"ES256" in base64.urlsafe_b64decode(token.partition(".")[0] + "==")
    wait_for_status(brisk.using(token=token), "a", 200)
    wait_for_status(unknown, "a", 200)


def test_certificates_and_their_authority_rotate_under_calls(cluster, agent):
    operator = Client(f"127.0.0.1:{cluster.port}", agent.ca, None, "operator.corelane.invalid")

    def shown(client):
        with closing(client.connect()) as connection:
            connection.connect()
            certificate = connection.sock.getpeercert()
        return certificate["serialNumber"], certificate["issuer"]

    first_issuer = shown(agent)[1]
    cluster.operator.terminate()
    cluster.operator.command += ["--certificate-lifetime=20s", "--ca-lifetime=80s"]
    cluster.operator.start()
    seen = set()
    with closing(agent.connect()) as kept:

        def has_rotated():
            for bundle in agent.ca, agent.authority:
                published_ca(cluster.system, bundle)
            kept.request("GET", "/fn/default/a/", headers=agent.credentials)
            response = kept.getresponse()
            assert (response.status, response.read(), agent.call("a").status) == (200, b"", 200)
            seen.add(current := shown(agent))
            return len(seen) > 2 and first_issuer not in (current[1], shown(operator)[1])

        wait_for("renewals, and a new authority for the agent and the operator", has_rotated)
