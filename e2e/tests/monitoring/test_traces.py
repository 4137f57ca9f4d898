"""Spans, as a real collector receives them."""

import queue
import re
import secrets
import signal
import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import grpc
import pytest

from harness.calls import running
from harness.certificates import authority, issue
from harness.chains import chain
from harness.client import PATIENCE, message
from harness.collector import SERVICE, Collector
from harness.node import Node
from harness.resources import function
from harness.runtimes import aws, whisk

CALLER = "00000000000000aa"


@contextmanager
def variables(**values):
    """For the nodes that start meanwhile."""
    with pytest.MonkeyPatch.context() as patch:
        for name, value in values.items():
            patch.setenv(f"OTEL_{name}", value)
        yield


@pytest.fixture(scope="module")
def collector(tmp_path_factory):
    with Collector(tmp_path_factory.mktemp("collector")) as collector:
        yield collector


@pytest.fixture(scope="module")
def node(tmp_path_factory, collector):
    """Only its peer has `away`."""
    own = [*map(function, ["app", "cold", "child"]), aws("lambda"), *whisk("action")]
    with (
        variables(EXPORTER_OTLP_ENDPOINT=collector.endpoint, BSP_SCHEDULE_DELAY="50"),
        Node(tmp_path_factory.mktemp("far"), function("away"), flags=["--node-name=far"]) as far,
        Node(
            tmp_path_factory.mktemp("near"),
            *own,
            flags=["--node-name=near", "--peer", far.address, "--drain-delay=0s"],
        ) as near,
    ):
        yield near


@pytest.fixture
def trace():
    return secrets.token_hex(16)


def within(trace, flags="01"):
    return {"traceparent": f"00-{trace}-{CALLER}-{flags}"}


def tree(spans, parent=CALLER):
    return {it.name: tree(spans, it.id) for it in spans if it.parent == parent}


def named(spans, name):
    (span,) = (it for it in spans if it.name == name)
    return span


def test_a_call_joins_its_callers_trace_and_passes_it_on(node, collector, trace):
    headers = within(trace) | {"tracestate": "a=b", "Authorization": "Basic hunter2"}
    reply = node.call("cold", "/hunter2?password=hunter2", body=b"hunter2", headers=headers)
    spans = collector.wait(trace)
    assert tree(spans) == {"call default/cold": {"queue": {}, "cold start": {}, "run": {}}}
    call, wait, cold, run = (
        named(spans, it) for it in ("call default/cold", "queue", "cold start", "run")
    )
    assert (call.start, wait.end, cold.end, run.end) == (
        wait.start,
        cold.start,
        run.start,
        call.end,
    )
    wanted = {
        "service.name": "corelane",
        "host.name": "near",
        "faas.name": "default/cold",
        "faas.invocation_id": reply.headers["Corelane-Call-Id"],
        "faas.coldstart": "true",
        "http.response.status_code": "200",
    }
    assert wanted.items() <= call.attributes.items()
    seen = dict(reply.json["headers"])
    assert (seen["traceparent"], seen["tracestate"]) == (f"00-{trace}-{run.id}-01", "a=b")
    assert "hunter2" not in collector.log.read_text()


def test_one_trace_follows_calls_between_functions_and_nodes(node, collector, trace):
    assert node.call("app", chain("child", "away"), headers=within(trace)).status == 200

    def ran(**below):
        return {"queue": {}, "run": below}

    # A node does not vouch for the name of a function that it lacks.
    forwarded = {"queue": {}, "call default/away": ran()}
    spans = [it for it in collector.wait(trace, calls=4) if it.name != "cold start"]
    assert tree(spans) == {"call default/app": ran(**{"call default/child": ran(call=forwarded)})}
    assert named(spans, "call default/away").attributes["host.name"] == "far"


@pytest.mark.parametrize("parent", [None, "00-nonsense"])
def test_a_call_without_a_valid_parent_begins_a_trace(node, collector, parent):
    headers = {"traceparent": parent, "tracestate": "a=b"} if parent else {}
    seen = dict(node.call("app", "/info", headers=headers).json["headers"])
    assert "tracestate" not in seen
    spans = collector.wait(seen["traceparent"].split("-")[1])
    assert list(tree(spans, "")) == ["call default/app"]


def test_a_caller_that_does_not_sample_is_heeded(node, collector, trace):
    seen = dict(node.call("app", "/info", headers=within(trace, "00")).json["headers"])
    assert re.fullmatch(f"00-{trace}-[0-9a-f]{{16}}-00", seen["traceparent"])
    node.call("app", headers=within(later := secrets.token_hex(16)))
    collector.wait(later)
    assert not collector.spans(trace)


def test_a_failure_marks_the_span(node, collector, trace):
    assert node.call("app", "/crash", headers=within(trace)).error == "Crashed"
    call = named(collector.wait(trace), "call default/app")
    assert call.attributes["error.type"] == "Crashed" and "error" in call.status.lower()


def test_a_cancelled_call_has_its_span(node, collector, trace):
    running(node, "app", headers=within(trace)).cancel()
    assert named(collector.wait(trace), "call default/app").attributes["error.type"] == "CallerGone"


def test_a_call_over_grpc_joins_by_its_metadata(node, collector, trace):
    request = message("InvokeRequest")(function="default/app").SerializeToString()
    with node.channel() as channel:
        invoke = channel.unary_unary("/corelane.v1.Invoker/Invoke")
        invoke(request, metadata=list(within(trace).items()))
    assert list(tree(collector.wait(trace))) == ["call default/app"]


def test_a_call_on_lambdas_route_joins_too(node, collector, trace):
    node.request("/2015-03-31/functions/app/invocations", headers=within(trace)).result()
    assert list(tree(collector.wait(trace))) == ["call default/app"]


def test_lambda_gets_the_context_in_x_rays_form(node, collector, trace):
    seen = node.call("lambda", headers=within(trace)).json["env"]["_X_AMZN_TRACE_ID"]
    run = named(collector.wait(trace), "run")
    assert seen == f"Root=1-{trace[:8]}-{trace[8:]};Parent={run.id};Sampled=1"


def test_an_openwhisk_action_gets_it_in_a_variable(node, collector, trace):
    seen = node.call("action", headers=within(trace)).json["context"]["__OW_TRACEPARENT"]
    assert seen == f"00-{trace}-{named(collector.wait(trace), 'run').id}-01"


def test_the_last_spans_leave_as_the_node_stops(serve, collector, trace):
    settings = {"BSP_SCHEDULE_DELAY": "3600000", "SERVICE_NAME": "edge"}
    with variables(EXPORTER_OTLP_TRACES_ENDPOINT=collector.endpoint, **settings):
        node = serve(function("app"))
    node.call("app", headers=within(trace))
    assert node.stop(signal.SIGTERM) == 0
    assert collector.wait(trace)[0].attributes["service.name"] == "edge"


def test_a_collector_that_never_answers_holds_up_no_call_and_no_exit(serve):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        settings = {"EXPORTER_OTLP_TIMEOUT": "3600000", "BSP_MAX_QUEUE_SIZE": "4"}
        endpoint = f"http://127.0.0.1:{silent.getsockname()[1]}"
        with variables(EXPORTER_OTLP_ENDPOINT=endpoint, **settings):
            node = serve(function("app"))
        assert {node.call("app").status for _ in range(50)} == {200}
        assert node.stop() == 0


def test_spans_go_over_mutual_tls_with_the_given_headers(serve, tmp_path):
    """Rotel takes no TLS, so a bare gRPC server stands in."""
    signer = authority(tmp_path, "ca")
    own, client = issue(signer, "collector", "IP:127.0.0.1"), issue(signer, "agent", "DNS:agent")
    exports = queue.Queue()

    def export(body, context):
        exports.put((dict(context.invocation_metadata()), body))
        return b""

    methods = {"Export": grpc.unary_unary_rpc_method_handler(export)}
    handler = grpc.method_handlers_generic_handler(SERVICE, methods)
    server = grpc.server(ThreadPoolExecutor(1), [handler])
    pairs = [(own.key.read_bytes(), own.crt.read_bytes())]
    trust = grpc.ssl_server_credentials(pairs, signer.crt.read_bytes(), require_client_auth=True)
    settings = {
        "ENDPOINT": f"https://127.0.0.1:{server.add_secure_port('127.0.0.1:0', trust)}",
        "CERTIFICATE": str(signer.crt),
        "CLIENT_CERTIFICATE": str(client.crt),
        "CLIENT_KEY": str(client.key),
        "HEADERS": "tenant=blue",
    }
    settings = {f"EXPORTER_OTLP_{name}": value for name, value in settings.items()}
    server.start()
    try:
        with variables(BSP_SCHEDULE_DELAY="50", **settings):
            serve(function("app")).call("app")
        metadata, body = exports.get(timeout=PATIENCE)
    finally:
        server.stop(None).wait()
    assert metadata["tenant"] == "blue" and b"queue" in body


def test_a_protocol_that_we_lack_is_named(serve):
    settings = {"EXPORTER_OTLP_ENDPOINT": "http://127.0.0.1:1"}
    with (
        variables(EXPORTER_OTLP_PROTOCOL="http/protobuf", **settings),
        pytest.raises(RuntimeError, match="only over gRPC"),
    ):
        serve()
