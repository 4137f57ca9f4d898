"""Stopping a node loses no call, and its next run starts warm."""

import itertools
import json
import signal
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from threading import Event

import grpc
import pytest

from harness.calls import queued, running
from harness.client import PATIENCE, message
from harness.daemons import wait_for, wait_until_closed
from harness.node import Node
from harness.relay import Relay
from harness.resources import function, policy

FIFO = policy(strategy="FIFO")
BOTH = function("a", timeout="10m", minWarm=1)
DRAIN_DELAY = 3


def test_a_draining_node_is_unready_and_forwards_what_it_can(serve):
    far = serve(FIFO, BOTH, flags=["--node-name", "far"])
    with Relay(far.address) as link:
        link.cut()
        flags = ["--node-name", "near", "--peer", link.address, "--drain-delay", "1h"]
        near = serve(FIFO, BOTH, function("own", timeout="10m"), flags=flags)
        busy, waiting, kept_alive = running(near, "own"), queued(near, "a"), near.connect()
        # Only a connection that has made a request may stay silent for long.
        kept_alive.request("GET", "/healthz")
        kept_alive.getresponse().read()
        near.process.terminate()
        near.wait("it to turn unready", lambda: near.get("/readyz").status == 503)
        link.mend()
        assert waiting.result().headers["Corelane-Node"] == "far"

        busy.cancel()
        assert near.call("own").status == 200
        near.wait(
            "an idle core to be passed over",
            lambda: near.call("a").headers["Corelane-Node"] == "far",
        )
        kept_alive.request("POST", "/fn/default/a")
        reply = kept_alive.getresponse()
        assert (reply.status, reply.headers["Connection"]) == (200, "close")
        far.stop()
        assert near.call("a").headers["Corelane-Node"] == "near"


def test_it_exits_after_its_last_call_though_connections_stay_open(serve):
    node = serve(FIFO, BOTH, flags=["--drain-timeout", "1h"])
    idle, mute = node.connect(), node.connect()
    idle.request("POST", "/fn/default/a")
    assert idle.getresponse().read() == b""
    mute.connect()
    with node.channel() as channel:
        reports = channel.unary_stream("/xds.service.orca.v3.OpenRcaService/StreamCoreMetrics")(b"")
        next(reports)
        busy = running(node, "a")
        node.process.terminate()
        wait_until_closed(node.address)
        list(reports)
        assert (idle.sock.recv(1), mute.sock.recv(1), node.process.poll()) == (b"", b"", None)
        busy.cancel()
        assert node.process.wait(PATIENCE) == 0


def test_restarting_each_node_under_load_fails_no_call(tmp_path):
    """As a gateway does, the callers keep their connections and retry only a refused one."""
    flags = [f"--drain-delay={DRAIN_DELAY}s"]
    nodes = [Node(tmp_path / it, BOTH, flags=[*flags, f"--node-name={it}"]) for it in "xy"]
    addresses = [node.address for node in nodes]
    for node in nodes:
        node.flags += [f"--peer={address}" for address in addresses]
    marks, served, done, in_service = itertools.count(), [], Event(), set(nodes)

    held_up = []

    def keep_calling(call):
        """The delay is all the time that a caller has to hear of the drain."""
        previous = time.monotonic()
        while not done.is_set():
            began = time.monotonic()
            try:
                call()
            except (ConnectionError, grpc.RpcError) as error:
                if time.monotonic() - previous < DRAIN_DELAY:
                    raise
                held_up.append(error)
            previous = began

    def call_over_http(node, connection):
        if not connection.sock:
            if node not in in_service:
                done.wait(0.05)
                return
            try:
                connection.connect()
            except ConnectionRefusedError:
                return
        try:
            connection.request("POST", f"/fn/default/a/sleep?ms=5&mark={(mark := next(marks))}")
            reply = connection.getresponse()
        except ConnectionError:
            connection.close()
            raise
        assert json.load(reply)["mark"] == str(mark)
        served.append(reply.headers["Corelane-Node"])

    def over_http(node):
        with closing(node.connect()) as connection:
            keep_calling(lambda: call_over_http(node, connection))

    def over_grpc():
        request = message("InvokeRequest")(function="default/a", path="/sleep?ms=5")
        options = [("grpc.enable_http_proxy", 0), ("grpc.max_reconnect_backoff_ms", 100)]
        options += [("grpc.default_authority", "localhost")]
        with grpc.insecure_channel(f"ipv4:{','.join(addresses)}", options) as channel:
            invoke = channel.unary_unary("/corelane.v1.Invoker/Invoke")
            body = request.SerializeToString()
            keep_calling(lambda: invoke(body, wait_for_ready=True, timeout=PATIENCE))

    with nodes[0], nodes[1], ThreadPoolExecutor(5) as pool:
        callers = [*(pool.submit(over_http, node) for node in nodes * 2), pool.submit(over_grpc)]

        def settle():
            served.clear()
            wait_for(
                "both to serve", lambda: len(set(served)) == 2 or any(it.done() for it in callers)
            )

        def restart_with_no_caller_held_up():
            held_up.clear()
            for node in nodes:
                settle()
                in_service.remove(node)
                assert node.stop() == 0
                in_service.add(node.start())
            settle()
            return not held_up

        try:
            wait_for("restarts that every caller could hear of", restart_with_no_caller_held_up)
        finally:
            done.set()
        for caller in callers:
            caller.result()


@pytest.mark.parametrize("how", [signal.SIGTERM, signal.SIGKILL])
def test_the_next_run_is_warm_and_knows_which_calls_are_short(serve, how):
    functions = [function(name, timeout="10m") for name in ("long", "short", "blocker", "unused")]
    node = serve(policy(strategy="SEPT"), *functions)
    node.call("long", "/sleep?ms=1500")
    for name in ["blocker", *["short"] * 10]:
        node.call(name)
    saved = node.state_dir / "succession.json"
    if how == signal.SIGKILL:
        node.wait("a save", lambda: saved.exists() and has_estimates(saved, "default/short"))
    node.stop(how)

    node.start()
    warm = [node.status(it["metadata"]["name"])["warmSandboxes"] for it in functions]
    assert warm == [1, 1, 1, 0]
    blocker = running(node, "blocker")
    calls = [queued(node, "long"), queued(node, "short")]
    blocker.cancel()
    long, short = (call.result() for call in calls)
    assert (short.json["start"] < long.json["start"], long.cold, short.cold) == (True, False, False)


def has_estimates(file, key):
    return json.loads(file.read_text())["functions"].get(key, {}).get("estimates")


def test_no_saved_warm_state_stops_a_start(serve):
    stuck = function("stuck", env={"PROBE_NEVER_LISTEN": 1}, startupTimeout="500ms")
    node = serve(function("a"), stuck)
    entry = {"warmSandboxes": 1, "estimates": {"model": "new"}, "gpus": 2}
    newer = {"format": 9, "functions": {f"default/{it}": entry for it in ("a", "stuck", "gone")}}
    for content, warm in [
        (b'{"functions": {"default/a": \xff', 0),
        (json.dumps(newer).encode(), 1),
    ]:
        node.stop()
        (node.state_dir / "succession.json").write_bytes(content)
        assert node.start().status("a")["warmSandboxes"] == warm
        assert node.call("a").status == 200
