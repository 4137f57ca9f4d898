"""Who may use a standalone node: on loopback, and with TLS and a token."""

import os
import secrets
import socket
import ssl
import subprocess

import grpc
import pytest

from harness import certificates, tools
from harness.client import PATIENCE, message
from harness.node import Node
from harness.resources import function

NAMES = ("DNS:node.test", "IP:127.0.0.1")


@pytest.fixture(scope="module")
def local(tmp_path_factory):
    with Node(tmp_path_factory.mktemp("node"), function("open", access="Public")) as node:
        yield node


@pytest.fixture(scope="module")
def guarded(tmp_path_factory):
    """Its certificate is self-signed, as `openssl req -x509` makes it."""
    folder = tmp_path_factory.mktemp("node")
    own, gateways = (certificates.authority(folder, it, *NAMES) for it in ("own", "gateways"))
    (folder / "token").write_text(token := secrets.token_hex(16))
    flags = ["--tls-cert", own.crt, "--tls-key", own.key, "--token-file", folder / "token"]
    resources = function("shut"), function("open", access="Public")
    with Node(folder, *resources, flags=[*flags, "--gateway-ca", gateways.crt]) as node:
        node.ca, node.token, node.gateways = own.crt, token, gateways
        yield node


def seen(reply):
    return dict(reply.json["headers"])


def refusal(reply):
    assert reply.not_started
    return reply.status, reply.error


def corelane(node, *arguments, **variables):
    command = [tools.binary("corelane"), *map(str, arguments)]
    variables = os.environ | {"CORELANE_ADDR": node.address} | variables
    return subprocess.run(command, env=variables, capture_output=True, text=True, check=False)


@pytest.mark.parametrize(
    "headers",
    [
        {"Origin": "https://shop.example"},
        {"Origin": "null"},
        {"Sec-Fetch-Site": "cross-site"},
        {"Sec-Fetch-Site": "none"},
        {"Referer": "https://shop.example/"},
        {"User-Agent": "Mozilla/4.0 (compatible; MSIE 8.0)"},
        {"Host": "rebound.example:7070"},
    ],
)
def test_a_web_page_can_neither_call_nor_look(local, headers):
    lambda_route = "/2015-03-31/functions/open/invocations"
    for method, path in ("GET", "/fn/default/open/"), ("POST", lambda_route), ("GET", "/statusz"):
        reply = local.request(path, method=method, headers=headers).result()
        assert refusal(reply) == (403, "PermissionDenied")


def test_any_user_may_call_but_only_root_may_look(local):
    def status(path):
        command = [tools.program("curl"), "--silent", "--noproxy", "*", "--output", os.devnull]
        command += ["--write-out", "%{http_code}", f"http://{local.address}{path}"]
        return int(subprocess.check_output(command, user="nobody"))

    assert (status("/fn/default/open/"), status("/statusz")) == (200, 403)
    assert local.get("/statusz").status == 200

    # By its descriptor, since other users may not be able to reach the build folder.
    with tools.binary("corelane").open("rb") as program:
        command = [f"/proc/self/fd/{program.fileno()}", "record", "--addr", local.address]
        options = {"user": "nobody", "pass_fds": [program.fileno()], "capture_output": True}
        assert b"only root" in subprocess.run(command, check=False, **options).stderr
    assert "default/open" in corelane(local, "record").stdout


def test_a_call_needs_tls_and_the_token(guarded):
    assert seen(guarded.call("shut", "/info"))["x-forwarded-proto"] == "https"
    assert guarded.invoke("shut").status == 200
    for token in None, "x" * 32, guarded.token[:-1]:
        anonymous = guarded.using(token=token)
        assert refusal(anonymous.call("shut")) == (401, "Unauthenticated")
        assert anonymous.call("absent").text == anonymous.call("shut").text
        assert anonymous.get("/statusz").status == 401
        assert anonymous.call("open").status == 200
    cleartext = guarded.using(ca=None)
    assert "needs TLS" in cleartext.call("open").text
    assert cleartext.get("/readyz").status == 200


def test_the_token_and_our_headers_never_reach_the_function(guarded):
    ours, anonymous = f"Bearer {guarded.token}", guarded.using(token=None)
    forged = {"Corelane-Priority": "0", "Corelane-Node": "other", "Corelane-Call-Id": "1"}
    for name in "shut", "open":
        for client in guarded, anonymous:
            reply = client.call(name, "/info", headers={"Authorization": ours, **forged})
            assert not [it for it in seen(reply) if it == "authorization" or "corelane" in it]
            assert reply.headers["Corelane-Node"] == "local"
        own = guarded.call(name, "/info", headers={"Authorization": "Bearer its-own"})
        assert seen(own)["authorization"] == "Bearer its-own"
    assert guarded.token not in guarded.stderr + guarded.logs


def test_a_host_cannot_add_to_forwarded(guarded):
    headers = seen(guarded.call("shut", "/info", headers={"Host": "a;for=192.0.2.7"}))
    assert headers["forwarded"] == "for=127.0.0.1;proto=https"


def test_a_caller_may_half_close_under_tls(guarded):
    call = guarded.send("shut", "/sleep?ms=50&mark=heard")
    # The TLS socket's own method would stop decrypting.
    socket.socket.shutdown(call.connection.sock, socket.SHUT_WR)
    assert call.result().json["mark"] == "heard"


def test_a_compressed_message_needs_a_token_only_if_its_function_does(guarded):
    def encoded(name):
        payload = secrets.token_hex(100_000).encode()
        return message("InvokeRequest")(function=name, payload=payload).SerializeToString()

    with guarded.channel() as channel:
        invoke = channel.unary_unary("/corelane.v1.Invoker/Invoke")
        assert invoke(encoded("default/open"), PATIENCE, compression=grpc.Compression.Gzip)
        with pytest.raises(grpc.RpcError) as failure:
            invoke(encoded("default/shut"), PATIENCE, compression=grpc.Compression.Gzip)
        assert failure.value.code() == grpc.StatusCode.UNAUTHENTICATED


def test_a_refusal_comes_before_the_body(guarded):
    anonymous = guarded.using(token=None)
    unsent = anonymous.send("shut", headers={"Content-Length": str(1 << 20)})
    assert refusal(unsent.result()) == (401, "Unauthenticated")


def test_a_grpc_message_cannot_name_one_function_and_call_another(guarded):
    def encoded(**fields):
        return message("InvokeRequest")(**fields).SerializeToString()

    open_, shut = encoded(function="default/open"), encoded(function="default/shut")
    late = encoded(payload=b"first") + shut
    with guarded.channel() as channel:
        invoke = channel.unary_unary("/corelane.v1.Invoker/Invoke")
        assert invoke(open_, timeout=PATIENCE)
        assert invoke(late, timeout=PATIENCE, metadata=guarded.metadata)
        for request in shut, open_ + shut, late:
            with pytest.raises(grpc.RpcError) as failure:
                invoke(request, timeout=PATIENCE)
            assert failure.value.code() == grpc.StatusCode.UNAUTHENTICATED
            assert ("corelane-not-started", "true") in failure.value.trailing_metadata()


def test_a_gateways_certificate_calls_but_does_not_look(guarded):
    edge = certificates.issue(guarded.gateways, "edge")
    gateway = guarded.using(token=None, identity=(edge.crt, edge.key))
    reply = gateway.call("shut", "/info", headers={"Authorization": "Bearer its-own"})
    assert seen(reply)["authorization"] == "Bearer its-own"
    assert gateway.get("/statusz").status == 403


def test_the_cli_calls_and_records_over_tls(guarded, tmp_path):
    token_file = tmp_path / "token"
    token_file.write_text(f"{guarded.token}\r\n", encoding="utf-8-sig")
    flags = ["--ca", guarded.ca, "--token-file", token_file, "--server-name", "node.test"]
    variables = {"CORELANE_CA": str(guarded.ca), "CORELANE_TOKEN": guarded.token}
    assert corelane(guarded, "invoke", "shut", "--path=/echo", "-d", "Ada", *flags).stdout == "Ada"
    assert "default/shut" in corelane(guarded, "record", **variables).stdout
    (trace := tmp_path / "trace.csv").write_text("arrival,function,duration\n0,shut,0.01\n")
    for protocol in "grpc", "http":
        done = corelane(guarded, "bench", "--trace", trace, "--protocol", protocol, **variables)
        assert done.returncode == 0, done.stderr

    def error(*flags):
        return corelane(guarded, "invoke", "shut", *flags).stderr

    assert "(Unauthenticated)" in error("--ca", guarded.ca)
    assert "needs TLS" in error("--token-file", token_file)
    assert "invalid peer certificate" in error("--ca", guarded.gateways.crt)
    assert "not valid for name" in error("--ca", guarded.ca, "--server-name", "other.test")


def test_new_files_take_over_and_open_connections_go_on(guarded):
    kept = guarded.connect()
    # Only a connection that has made a request may stay silent for long.
    kept.request("GET", "/healthz")
    kept.getresponse().read()
    folder, old = guarded.directory, guarded.using(token=guarded.token)
    (folder / "own.key").write_text("half written")
    guarded.wait("a warning", lambda: "keeping the last good" in guarded.stderr)
    kept.request("GET", "/fn/default/shut/", headers=guarded.credentials)
    assert kept.getresponse().read() == b""
    assert guarded.call("shut").status == 200

    certificates.authority(folder, "own", *NAMES)
    (folder / "token").write_text(token := secrets.token_hex(16))
    guarded.token = token

    def has_switched():
        try:
            return guarded.call("shut").status == 200
        except ssl.SSLCertVerificationError:
            return False

    guarded.wait("the new certificate and token", has_switched)
    kept.request("GET", "/fn/default/shut/", headers=guarded.credentials)
    assert kept.getresponse().status == 200
    kept.close()
    assert old.call("shut").status == 401
