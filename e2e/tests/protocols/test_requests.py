"""Odd and bad requests, in each protocol that callers speak."""

import base64
import gzip
import http.client
import io
import json
import socket
import struct
import subprocess
from functools import partial

import grpc
import pytest

from harness import tools
from harness.calls import queued, running, wait_for_queue
from harness.client import Reply, message
from harness.node import Node
from harness.resources import function
from harness.runtimes import aws, python

HOST = b"Host: localhost\r\n"
INVOKE = "/corelane.v1.Invoker/Invoke"
HEALTH = "/grpc.health.v1.Health/Check"
SERVING = b"\x08\x01"


@pytest.fixture(scope="module")
def node(tmp_path_factory):
    resources = [
        function("a"),
        function("single", maxSandboxes=1),
        python("raw", "@.raw_caller"),
        python("wire", "@.wire"),
        aws("lambda"),
    ]
    with Node(tmp_path_factory.mktemp("node"), *resources) as node:
        yield node


@pytest.fixture(scope="module")
def near(tmp_path_factory, node):
    """It lacks the other node's functions, so their calls are forwarded there."""
    flags = ["--peer", node.address, "--drain-delay", "0s"]
    with Node(tmp_path_factory.mktemp("near"), function("home"), flags=flags) as near:
        yield near


def half_closed(node, request):
    host, port = node.address.rsplit(":", 1)
    connection = socket.create_connection((host, int(port)), timeout=300)
    connection.sendall(request)
    connection.shutdown(socket.SHUT_WR)
    return connection


def hear(node, request):
    with half_closed(node, request) as connection, connection.makefile("rb") as heard:
        return heard.read()


def replies(raw):
    stream, found = io.BytesIO(raw), []
    while line := stream.readline():
        assert line.startswith((b"HTTP/1.1 ", b"HTTP/1.0 "))
        headers = http.client.parse_headers(stream)
        body = stream.read(int(headers.get("Content-Length", 0)))
        found.append(Reply(int(line.split()[1]), headers, body))
    return found


@pytest.fixture(params=["port", "CORELANE_URL", "peer"])
def send(request, node, near):
    """Sends raw bytes one of three ways, half-closes, and gives every reply."""
    ways = {
        "port": partial(hear, node),
        "CORELANE_URL": lambda raw: node.call("raw", body=raw).body,
        "peer": partial(hear, near),
    }
    return lambda raw: replies(ways[request.param](raw))


def ask(path=b"/info", headers=HOST, body=b"", method=b"POST", version=b"1.1", name=b"a"):
    return b"%s /fn/default/%s%s HTTP/%s\r\n%s\r\n%s" % (method, name, path, version, headers, body)


def sized(path, body, **options):
    return ask(path, HOST + b"Content-Length: %d\r\n" % len(body), body, **options)


def chunked(path, body, coding=b"chunked"):
    chunks = b"%x;a=b\r\n%s\r\n0\r\nX: y\r\n\r\n" % (len(body), body)
    return ask(path, HOST + b"Transfer-Encoding: %s\r\n" % coding, chunks)


@pytest.mark.parametrize("version", [b"1.1", b"1.0"])
def test_a_caller_that_half_closes_gets_its_reply(send, version):
    [slow] = send(ask(b"/sleep?ms=80&mark=slow", version=version))
    assert slow.json["mark"] == "slow"
    body = bytes(range(256)) * 4096
    [large] = send(sized(b"/echo", body, version=version))
    assert large.body == body


def test_a_half_close_spoils_neither_100_continue_nor_the_reply_after_it(send):
    headers = HOST + b"Expect: 100-continue\r\nContent-Length: 1\r\n"
    interim, final = send(ask(b"/sleep?ms=80&mark=slow", headers, b"a"))
    assert (interim.status, final.json["mark"]) == (100, "slow")


def test_a_queued_call_goes_when_its_caller_leaves_and_stays_when_it_half_closes(node):
    holder = running(node, "single")
    with half_closed(node, ask(b"/info?mark=stayed", name=b"single")) as stayer:
        wait_for_queue(node, 1)
        queued(node, "single").cancel()
        wait_for_queue(node, 1)
        holder.release()
        calls = holder.result().json["calls"]
        [reply] = replies(stayer.makefile("rb").read())
    assert (reply.json["mark"], reply.json["calls"]) == ("stayed", calls + 1)
    assert node.call("single", "/info").json["calls"] == calls + 2


def test_a_raw_target_arrives_percent_encoded(send):
    [reply] = send(ask(b'/<"`?q={"a":1}&b=<i>`\xe9&mark=<"\xc3\xa9">'))
    assert reply.json["path"] == '/%3C"%60?q={%22a%22:1}&b=%3Ci%3E`%E9&mark=%3C%22%C3%A9%22%3E'
    assert reply.json["mark"] == '<"é">'


def test_every_target_on_a_connection_is_encoded_and_no_body_is(send):
    bait, query = ask(b"/info?<<<"), b'/echo?"'
    refused = sized(query, bait, name=b"")
    asked = [sized(query, bait), chunked(query, bait), b"\r\n", refused, ask(b"/info?mark=<")]
    first, second, third, last = send(b"".join(asked))
    assert (first.body, second.body, third.status, last.json["mark"]) == (bait, bait, 400, "<")


REFUSED = {
    "no Host": (ask(headers=b""), 400, "needs a Host"),
    "two Hosts": (ask(headers=HOST * 2), 400, "more than one Host"),
    "two Hosts in 1.0": (ask(headers=HOST * 2, version=b"1.0"), 400, "more than one Host"),
    "a path in Host": (ask(headers=b"Host: localhost/a\r\n"), 400, "name or an address"),
    "a user": (b"GET http://u@localhost/fn/default/a HTTP/1.1\r\n%s\r\n" % HOST, 400, "a user"),
    "gzip": (chunked(b"/", gzip.compress(b"a"), b"gzip, chunked"), 501, "only be chunked"),
    "gzip on its own line": (
        chunked(b"/", b"a", b"gzip\r\nTransfer-Encoding: chunked"),
        501,
        "only be chunked",
    ),
    "gzip alone": (chunked(b"/", b"a", b"gzip"), 400, "transfer-encoding"),
    "a control character": (ask(b"/\x01"), 400, "URI"),
    "a bad method": (ask(method=b"G(T"), 400, "method"),
    "a bad version": (ask(version=b"7.1"), 400, "version"),
    "a bad header": (ask(headers=HOST + b"A : b\r\n"), 400, "header"),
    "a bad length": (ask(headers=HOST + b"Content-Length: x\r\n"), 400, "content-length"),
    "no hops left": (ask(headers=HOST + b"Max-Forwards: 0\r\n", method=b"TRACE"), 501, "is 0"),
    "many headers": (ask(headers=HOST + b"A: b\r\n" * 100), 431, "100 lines"),
    "a long header": (ask(headers=HOST + b"A: %s\r\n" % (b"b" * 200_000)), 431, "64Ki"),
}


@pytest.mark.parametrize("case", REFUSED)
def test_a_refusal_gives_its_reason_and_spoils_no_reply_before_it(send, case):
    request, status, words = REFUSED[case]
    good, bad = send(sized(b"/echo", b"fine") + request)
    assert (good.status, good.body) == (200, b"fine")
    assert (bad.status, bad.error, bad.not_started) == (status, "MalformedRequest", True)
    assert words in bad.text


def test_http_1_0_needs_no_host(send):
    [reply] = send(ask(headers=b"", version=b"1.0"))
    assert dict(reply.json["headers"])["host"] == "localhost"


@pytest.mark.parametrize(("method", "left"), [("OPTIONS", "2"), ("GET", "3")])
def test_max_forwards_counts_this_hop_where_it_applies(near, method, left):
    seen = near.call("a", "/info", method=method, headers={"Max-Forwards": "3"}).json
    assert dict(seen["headers"])["max-forwards"] == left


def test_a_reply_to_head_gains_no_false_length(node):
    said = b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n"
    [reply] = replies(
        hear(node, sized(b"/say", said, method=b"HEAD", version=b"1.0", name=b"wire"))
    )
    assert (reply.status, reply.headers["Content-Length"]) == (200, None)


def curl(node, path, *options, body=b""):
    """Over HTTP/2. Gives the status, and the headers with the trailers."""
    command = [tools.program("curl"), "-sS", "--noproxy", "*", "--http2-prior-knowledge"]
    command += ["-D-", "-o/dev/null", *options, f"http://{node.address}{path}"]
    heard = subprocess.run(command, input=body, capture_output=True, check=True).stdout.decode()
    status, *lines = filter(None, heard.splitlines())
    return int(status.split()[1]), dict(line.split(": ", 1) for line in lines)


def test_a_refused_head_has_no_body_in_http_2(node):
    status, headers = curl(node, "/fn/default/nobody", "--head")
    assert (status, headers["corelane-error"]) == (404, "UnknownFunction")


def test_http_2_needs_a_host_too(node):
    status, headers = curl(node, "/fn/default/a", "-HHost:")
    assert (status, headers["corelane-error"]) == (400, "MalformedRequest")


def test_a_grpc_calls_path_and_host_are_treated_as_in_http(node):
    seen = json.loads(node.invoke("a", '/info?q={"a":"<"}').payload)
    assert seen["path"] == "/info?q={%22a%22:%22%3C%22}"
    with pytest.raises(grpc.RpcError, match="more than one Host"):
        node.invoke("a", headers=[{"name": "Host", "value": "a"}] * 2)


def invocation(payload):
    request = message("InvokeRequest")(function="default/a", path="/echo", payload=payload)
    return request.SerializeToString()


@pytest.mark.parametrize("compression", [grpc.Compression.Gzip, grpc.Compression.Deflate])
def test_compressed_messages_reach_every_service(node, near, compression):
    payload, parse = b"squeeze me " * 20_000, message("InvokeResponse").FromString
    with near.channel() as channel:
        reply = channel.unary_unary(INVOKE)(invocation(payload), compression=compression)
        assert parse(reply).payload == payload
    with node.channel() as channel:
        parts = channel.unary_stream(f"{INVOKE}Stream")(
            invocation(payload), compression=compression
        )
        assert b"".join(parse(part).payload for part in parts) == payload
        # An unknown field, since the client compresses only what gets shorter.
        padding = b"\x7a\x7f" + bytes(127)
        assert channel.unary_unary(HEALTH)(padding, compression=compression) == SERVING
        reflect = channel.stream_stream("/grpc.reflection.v1.ServerReflection/ServerReflectionInfo")
        lists = reflect(iter([b"\x3a\x00" + padding] * 2), compression=compression)
        assert [b"corelane.v1.Invoker" in it for it in lists] == [True, True]


@pytest.mark.parametrize(
    ("path", "encoding", "data", "code", "words"),
    [
        (INVOKE, "gzip", lambda: gzip.compress(bytes(33 << 20), 1), 8, "32Mi"),
        (HEALTH, "gzip", lambda: gzip.compress(bytes(1 << 20)), 8, "4096"),
        (INVOKE, "gzip", lambda: gzip.compress(invocation(b"a"))[:-6], 13, "decompressed"),
        (INVOKE, "identity", lambda: gzip.compress(invocation(b"a")), 13, "flag"),
        (INVOKE, "snappy", lambda: b"a", 12, "gzip"),
        (HEALTH, "snappy", lambda: b"a", 12, "gzip"),
    ],
)
def test_a_message_that_cannot_be_decompressed_gets_grpcs_status(
    node, path, encoding, data, code, words
):
    data = data()
    options = ["-HContent-Type: application/grpc", f"-Hgrpc-encoding: {encoding}"]
    body = struct.pack(">BI", 1, len(data)) + data
    _, headers = curl(node, path, *options, "--data-binary", "@-", body=body)
    assert (int(headers["grpc-status"]), words in headers["grpc-message"]) == (code, True)
    assert headers["grpc-accept-encoding"] == "identity,deflate,gzip"
    assert path != INVOKE or headers["corelane-not-started"] == "true"


@pytest.mark.parametrize("kind", ["application/json", "application/grpc-web"])
def test_invoke_refuses_other_content_types(node, kind):
    reply = node.request(INVOKE, headers={"Content-Type": kind}).result()
    assert (reply.status, reply.not_started) == (415, True)


def encoded(text):
    return base64.b64encode(text).decode()


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"Payload": b"{nope"}, "payload is not JSON"),
        ({"Payload": b'"\xff"'}, "payload is not JSON"),
        ({"ClientContext": "no base64!"}, "client context"),
        ({"ClientContext": encoded(b"nope")}, "client context"),
        ({"ClientContext": encoded(b"[]")}, "client context"),
    ],
)
def test_boto3_hears_of_invalid_content(near, lambda_client, options, words):
    client = lambda_client(near)
    with pytest.raises(client.exceptions.InvalidRequestContentException, match=words) as refusal:
        client.invoke(FunctionName="lambda", **options)
    answer = refusal.value.response
    assert (answer["ResponseMetadata"]["HTTPStatusCode"], answer["Type"]) == (400, "User")


def test_boto3_hears_of_invalid_parameters_and_missing_functions(node, lambda_client):
    client = lambda_client(node)
    with pytest.raises(client.exceptions.InvalidParameterValueException):
        client.invoke(FunctionName="lambda", Qualifier="blue")
    with pytest.raises(client.exceptions.ResourceNotFoundException) as refusal:
        client.invoke(FunctionName="nobody")
    assert "default/nobody" in refusal.value.response["Message"]


def test_a_client_context_may_span_lines_and_the_payload_be_empty(node, lambda_client):
    context = encoded(json.dumps({"custom": {"k": "v"}}, indent=2).encode())
    reply = lambda_client(node).invoke(FunctionName="lambda", ClientContext=context)
    assert json.load(reply["Payload"])["custom"] == {"k": "v"}
