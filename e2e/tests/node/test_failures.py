"""Each failure has its own error, frees the node's one core, and spares the next call."""

import time
from pathlib import Path

import grpc
import pytest

from harness import images
from harness.calls import FOR_EVER_MS, held_file, queued, running, short_timeout
from harness.node import Node
from harness.resources import function, policy


@pytest.fixture(scope="module")
def node(tmp_path_factory):
    resources = [
        # Adaptive would lend out the core of a sleeping call, and so hide one that is not freed.
        policy(strategy="FC", memoryPool="2Gi"),
        function("a", memory="64Mi", timeout="10m"),
        function("hasty", timeout="1s"),
        function("slow", images.held_probe()),
        function("deaf", env={"PROBE_NEVER_LISTEN": 1}, startupTimeout="1s"),
        function("crashing", env={"PROBE_CRASH": "no database"}),
        function("no-program", command=["/missing"]),
        function("no-image", image=Path("/no/such/layout")),
        function("huge", memory="3Gi"),
    ]
    with Node(tmp_path_factory.mktemp("node"), *resources) as node:
        yield node


@pytest.mark.parametrize(
    ("name", "path", "status", "reason", "words"),
    [
        ("no-image", "/", 503, "ImagePullFailed", "/no/such/layout"),
        ("no-program", "/", 503, "StartFailed", "/missing"),
        ("crashing", "/", 503, "StartFailed", "exited with code 1"),
        ("deaf", "/", 503, "StartupTimeout", "startupTimeout of 1s"),
        ("huge", "/", 503, "ExceedsMemoryPool", "memoryPool of 2Gi"),
        ("a", "/crash?code=3", 502, "Crashed", "exit code 3"),
        ("hasty", "/sleep?ms=60000", 504, "Timeout", "timeout of 1s"),
    ],
)
def test_a_failure_is_named_over_both_protocols(node, name, path, status, reason, words):
    reply = node.call(name, path)
    assert (reply.status, reply.error, reply.not_started) == (status, reason, status == 503)
    assert words in reply.text
    assert node.call("a").status == 200

    with pytest.raises(grpc.RpcError) as failure:
        node.invoke(name, path)
    codes = {503: "UNAVAILABLE", 502: "INTERNAL", 504: "DEADLINE_EXCEEDED"}
    assert failure.value.code().name == codes[status]
    assert words in failure.value.details()
    assert node.invoke("a").status == 200


def test_a_reply_over_the_limit_must_be_streamed(serve):
    node, size = serve(function("a")), (32 << 20) + 1
    assert len(node.call("a", f"/bytes?count={size}").body) == size
    with pytest.raises(grpc.RpcError) as failure:
        node.invoke("a", f"/bytes?count={size}")
    assert failure.value.code() == grpc.StatusCode.INTERNAL
    assert "32Mi" in failure.value.details()


def test_the_log_of_a_failed_start_goes_to_the_status_and_not_to_callers(node):
    assert "no database" not in node.call("crashing").text
    assert "no database" in node.status("crashing")["failure"]["message"]


def test_a_call_that_timed_out_runs_no_further(node):
    before = node.call("a", "/info").json["instance"]
    with short_timeout(node, "a", "1s"):
        assert node.call("a", f"/sleep?ms={FOR_EVER_MS}").error == "Timeout"
    assert node.call("a", "/info").json["instance"] != before


def test_a_sandbox_that_died_while_idle_costs_no_call(serve):
    node = serve(function("a"))

    def died_before_it_froze():
        node.call("a", "/crash?after_ms=10")
        time.sleep(1)
        return node.status("a")["warmSandboxes"] == 0

    node.wait("an idle sandbox to die", died_before_it_froze)
    reply = node.call("a")
    assert (reply.status, reply.cold) == (200, True)


def test_a_deadline_during_the_start_keeps_the_sandbox_for_the_next_call(node):
    def has_caused_a_start():
        reply = node.call("slow", headers={"Corelane-Timeout": "1s"})
        assert (reply.status, reply.error, reply.not_started) == (504, "DeadlineExceeded", True)
        return "stdout] starting" in node.logs

    node.wait("the start", has_caused_a_start)
    held_file(node, "start").unlink()
    node.wait("the sandbox", lambda: node.status("slow")["warmSandboxes"] == 1)
    reply = node.call("slow", "/info")
    assert (reply.cold, reply.json["calls"]) == (False, 1)


def test_a_full_queue_refuses_with_a_delay_and_keeps_what_it_has(serve):
    node = serve(
        policy(strategy="FC", queue={"maxCalls": 2, "maxBytes": "1Mi"}),
        function("a", timeout="10m"),
    )
    gate = running(node, "a")
    calls = [queued(node, "a", body=bytes(600_000))]
    assert "queue.maxBytes" in node.call("a", body=bytes(600_000)).text
    calls.append(queued(node, "a"))
    reply = node.call("a")
    assert (reply.status, reply.error, reply.not_started) == (429, "QueueFull", True)
    assert ("queue.maxCalls" in reply.text, reply.headers["Retry-After"]) == (True, "1")
    with pytest.raises(grpc.RpcError) as refusal:
        node.invoke("a")
    assert refusal.value.code() == grpc.StatusCode.RESOURCE_EXHAUSTED
    details = dict(refusal.value.trailing_metadata())["grpc-status-details-bin"]
    assert b"google.rpc.RetryInfo" in details
    gate.cancel()
    assert [call.result().status for call in calls] == [200, 200]


def test_a_call_waits_no_longer_than_max_wait(serve):
    node = serve(
        policy(strategy="FC", queue={"maxWait": "2s"}), function("a", minWarm=1, timeout="10m")
    )
    gate = running(node, "a")
    began = time.monotonic()
    reply = node.call("a")
    assert (reply.status, reply.error, reply.not_started) == (429, "QueueTimeout", True)
    assert time.monotonic() - began >= 2
    gate.cancel()
