"""`corelane explain` against real nodes."""

import json
import socket
from contextlib import ExitStack

import grpc
import pytest

from harness.calls import FOR_EVER_MS, queued, running
from harness.client import PATIENCE
from harness.metrics import gauges
from harness.resources import function, policy
from harness.runtimes import python
from harness.wire import FIRST_PART


class Explainer:
    def __init__(self, corelane, node):
        self.corelane, self.target = corelane, ("--addr", node.address)

    def text(self, call):
        return self.corelane.output("explain", call_id(call), *self.target)

    def json(self, call):
        output = self.corelane.output("explain", call_id(call), *self.target, "-o", "json")
        return json.loads(output)

    def top(self):
        return json.loads(self.corelane.output("top", *self.target, "-o", "json"))

    def in_flight(self, name):
        [node] = self.top()["nodes"]
        return next((it["callId"] for it in node["occupants"] if it["function"] == name), None)


def call_id(call):
    return call if isinstance(call, str) else call.headers["Corelane-Call-Id"]


def rivals(account):
    groups = account["stays"][0]["rivals"]
    return {(it["relation"], it["function"]): it["calls"] for it in groups}


def test_it_names_what_a_call_waited_behind_in_the_strategys_terms(corelane, serve):
    names = "holder", "long", "media/thumb"
    functions = (function(name, minWarm=1, timeout="10m") for name in names)
    node = serve(policy(strategy="SEPT"), *functions)
    explain = Explainer(corelane, node)
    assert node.call("media/thumb").status == 200
    thumb = explain.top()["functions"][0]["mostExpectedMicros"] // 1000
    taught = node.call("long", f"/sleep?ms={thumb + 1000}").timings["run"]
    holder = running(node, "holder")
    held = explain.in_flight("default/holder")
    assert "still running" in explain.text(held)
    long = queued(node, "long", "/info?token=secret")
    thumbs = [queued(node, "media/thumb") for _ in range(3)]
    holder.cancel()
    assert [call.result().status for call in thumbs] == [200] * 3
    long = long.result()

    account = explain.json(long)
    assert (account["stage"], account["status"], account["error"]) == ("Ended", 200, None)
    assert (account["function"], account["route"]) == ("default/long", "/info")
    assert account["timings"]["queueMicros"] / 1000 == pytest.approx(long.timings["queue"])
    [stay] = account["stays"]
    assert (stay["obstacles"], stay["core"]) == (["Cores"], node.cpus[0])
    assert stay["expectedMicros"] / 1000 >= taught - 0.01
    assert rivals(account) == {
        ("AlreadyBegun", "default/holder"): 1,
        ("RankedAhead", "media/thumb"): 3,
    }
    text = explain.text(long)
    assert "3 calls of media/thumb were expected to be shorter" in text
    assert "SEPT goes by the shortest expected time.\n  This call was expected to take" in text
    assert explain.json(held)["error"]["reason"] == "CallerGone"


def test_a_refused_call_is_told_which_limit_held_it(corelane, serve, request):
    node = serve(
        policy(strategy="Shared", memoryPool="192Mi", queue={"maxWait": "1s"}),
        function("capped", memory="64Mi", minWarm=1, maxSandboxes=1),
        function("other", memory="64Mi", minWarm=1),
        function("big", memory="128Mi"),
    )
    explain = Explainer(corelane, node)
    for name in ("capped", "other"):
        request.addfinalizer(running(node, name).cancel)

    capped = explain.json(node.call("capped"))
    assert capped["error"]["reason"] == "QueueTimeout"
    assert capped["stays"][0]["obstacles"] == ["MaxSandboxes"]
    assert rivals(capped) == {("AlreadyBegun", "default/capped"): 1}
    assert "Raise the Function's maxSandboxes." in capped["hints"]

    big = node.call("big")
    text = explain.text(big)
    assert (big.error, "memoryPool was too full" in big.text) == ("QueueTimeout", True)
    assert "When it arrived, " in text and "minWarm" not in text
    assert "1 call of default/other had already begun" in text
    assert "Raise the policy's memoryPool" in text


def test_it_names_what_a_call_was_paused_for(corelane, serve):
    node = serve(function("long", minWarm=1, timeout="10m"), function("short", minWarm=1))
    explain = Explainer(corelane, node)
    long = node.send("long", f"/spin?ms={FOR_EVER_MS}")
    held = node.wait("the call to run", lambda: explain.in_flight("default/long"))

    def paused_for_a_short_call():
        assert node.call("short", "/spin?ms=5").status == 200
        return ("DuringPauses", "default/short") in rivals(explain.json(held))

    node.wait("a pause", paused_for_a_short_call)
    account = explain.json(held)
    assert account["timings"]["pausedMicros"] > 0
    assert list(rivals(account)) == [("DuringPauses", "default/short")]
    assert "of default/short began meanwhile" in explain.text(held)
    long.cancel()


def test_calls_that_failed_or_never_got_in_are_known_too(corelane, serve):
    node = serve(function("a"), function("hasty", timeout="100ms"))
    explain = Explainer(corelane, node)
    cold = node.call("a")
    assert "so it waited for a new one" in explain.text(cold)
    assert explain.json(cold)["timings"]["coldStartMicros"] > 0

    for reason, hint, call in [
        ("Timeout", "Function's timeout", node.call("hasty", f"/sleep?ms={FOR_EVER_MS}")),
        ("Crashed", "logs default/a --call", node.call("a", "/crash?message=bye")),
        ("UnknownFunction", "", node.call("missing")),
        ("MalformedRequest", "", node.call("a", headers={"Corelane-Timeout": "soon"})),
        ("DeadlineExceeded", "deadline", node.call("a", headers={"Corelane-Timeout": "1ns"})),
    ]:
        account = explain.json(call)
        assert account["error"] == {"reason": reason, "message": call.text.strip()}
        assert account["function"].startswith("default/")
        assert hint in "".join(account["hints"])

    with pytest.raises(grpc.RpcError) as refusal:
        node.invoke("a/\x1b[2J\x9b2J")
    hostile = dict(refusal.value.trailing_metadata())["corelane-call-id"].upper()
    text = explain.text(hostile)
    assert r"a/\u{1b}[2J\u{9b}2J" in text and "\x1b" not in text
    raw = corelane.output("explain", hostile, *explain.target, "-o", "json")
    assert raw.strip().isprintable() and json.loads(raw)["function"] == "a/\x1b[2J\x9b2J"

    unknown = corelane.error("explain", "0" * 32, *explain.target, code=7)
    assert "too old" in unknown and "go back" in unknown
    assert "32 hexadecimal digits" in corelane.error("explain", "abc", code=2)


def test_both_nodes_follow_a_forwarded_stream_to_its_end(corelane, serve):
    far = serve(python("wire", "@.wire", timeout="10m"), flags=["--node-name", "far"])
    near = serve(flags=["--peer", far.address, "--drain-delay", "0s"])
    here, there = Explainer(corelane, near), Explainer(corelane, far)

    whole = near.call("wire", "/flood?mib=2")
    assert (here.json(whole)["status"], here.json(whole)["error"]) == (200, None)
    assert here.json(whole)["timings"]["runMicros"] == there.json(whole)["timings"]["runMicros"]
    assert f"handed to the peer at {far.address}" in here.text(whole)
    assert "A peer handed it over" in there.text(whole)

    call = near.send("wire", "/say?then=hang", body=FIRST_PART)
    reply = call.connection.getresponse()
    assert (there.json(reply)["stage"], there.json(reply)["node"]) == ("Running", "far")
    assert here.json(reply)["stage"] == "Running"
    reply.close()
    call.cancel()
    for explain in (here, there):
        far.wait("its end", lambda explain=explain: explain.json(reply)["stage"] == "Ended")
        account = explain.json(reply)
        assert (account["status"], account["error"]["reason"]) == (201, "CallerGone")


def test_whoever_gets_a_deleted_functions_name_gets_none_of_its_calls(corelane, serve):
    fifo, kept = policy(strategy="FIFO"), function("kept", minWarm=1)
    vault = function("bank/vault", minWarm=1, timeout="10m")
    node = serve(fifo, kept, vault)
    explain = Explainer(corelane, node)
    ended = node.call("bank/vault", "/echo")
    refused = node.call("bank/vault", headers={"Corelane-Timeout": "1ns"})
    holder, waiter = running(node, "bank/vault"), queued(node, "kept")
    held = explain.in_flight("bank/vault")
    assert "/echo" in corelane.output("record", *explain.target)

    def has_vault():
        return "bank/vault" in [it["function"] for it in explain.top()["functions"]]

    def assert_unknown():
        for call in ended, refused, held:
            corelane.error("explain", call_id(call), *explain.target, code=7)

    node.apply(fifo, kept)
    node.wait("the deletion", lambda: not has_vault())
    node.apply(fifo, kept, vault)
    node.wait("the new function", has_vault)
    assert_unknown()
    assert held not in json.dumps(explain.top())

    holder.cancel()
    [rival] = explain.json(waiter.result())["stays"][0]["rivals"]
    assert (rival["function"], rival["hidden"], rival["calls"]) == (None, True, 1)
    assert explain.json(node.call("bank/vault", "/info"))["route"] == "/info"
    assert_unknown()
    trace = corelane.output("record", *explain.target)
    [row] = (line for line in trace.splitlines() if "bank/vault" in line)
    assert "/info" in row and "default/kept" in trace


def test_a_reply_that_is_dropped_at_the_last_moment_counts_as_failed(corelane, serve):
    # A namespace's replies then get 96Mi.
    small = policy(queue={"maxBytes": "64Mi"})
    node = serve(small, function("a", memory="256Mi", concurrency=2, minWarm=1))
    largest, dropped = 32 << 20, []

    def leave_unread(stack):
        host, port = node.address.rsplit(":", 1)
        caller = stack.enter_context(socket.create_connection((host, int(port)), PATIENCE))
        caller.sendall(f"GET /fn/default/a/bytes?count={largest - 4096} HTTP/1.0\r\n\r\n".encode())
        assert caller.recv(12, socket.MSG_WAITALL).endswith(b"200")

    def fits(size):
        try:
            node.invoke("a", f"/bytes?count={size}")
        except grpc.RpcError as refusal:
            trailers = dict(refusal.trailing_metadata())
            assert trailers["corelane-error"] == "ReplyDropped"
            dropped.append(trailers["corelane-call-id"])
            return False
        return True

    def find_the_edge():
        """There a payload fits the room that is left, but not with gRPC's envelope around it."""
        low, high = 0, largest
        with ExitStack() as stack:
            for _ in range(3):
                leave_unread(stack)
            while high - low > 16:
                middle = (low + high) // 2
                low, high = (middle, high) if fits(middle) else (low, middle)
        return dropped

    node.wait("a dropped reply", find_the_edge)
    explain = Explainer(corelane, node)
    for call in dropped:
        assert explain.json(call)["error"]["reason"] == "ReplyDropped"
    assert gauges(node)['call_errors_total{reason="ReplyDropped"}'] == len(dropped)
