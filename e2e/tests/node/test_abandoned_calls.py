"""A call that has started finishes, whatever its caller does."""

import uuid

import grpc
import pytest

from harness.calls import abandon, held_file, short_timeout, wait_for_queue
from harness.chains import chain
from harness.local import DRAINING
from harness.node import Node
from harness.resources import function, policy


@pytest.fixture(scope="module", params=["Adaptive", "Shared", "FC"])
def node(request, tmp_path_factory):
    limits = {"maxSandboxes": 1, "minWarm": 1, "timeout": "10m"}
    functions = [function("a", **limits), function("many", concurrency=8, **limits)]
    resources = [policy(strategy=request.param), *functions, function("child", **limits)]
    with Node(tmp_path_factory.mktemp("node"), *resources) as node:
        yield node


def finish(node, file, marker):
    file.unlink()
    node.wait("the call to end", lambda: f"released {marker}" in node.logs)


def hang_up(node, name, marker):
    call = node.send(name, f"/hold?log={marker}")
    held_file(node, marker)
    call.cancel()


def outlast_deadline(node, name, path):
    def has_begun():
        reply = node.call(name, path, headers={"Corelane-Timeout": "1s"})
        assert (reply.status, reply.error) == (504, "DeadlineExceeded")
        return not reply.not_started

    node.wait("a call to begin before its deadline", has_begun)


def run_out_of_time(node, name, marker):
    outlast_deadline(node, name, f"/hold?log={marker}")


def run_out_of_time_over_grpc(node, name, marker):
    def has_begun():
        with pytest.raises(grpc.RpcError) as failure:
            node.invoke(name, f"/hold?log={marker}", timeout=1)
        assert failure.value.code() == grpc.StatusCode.DEADLINE_EXCEEDED
        return marker in node.logs

    node.wait("a call to begin before its deadline", has_begun)
    # If its line was late, another has queued behind it.
    wait_for_queue(node, 0)


@pytest.mark.parametrize(
    ("name", "leave"),
    [("a", hang_up), ("many", hang_up), ("a", run_out_of_time), ("a", run_out_of_time_over_grpc)],
)
def test_it_runs_to_its_end_and_keeps_its_sandbox(node, name, leave):
    before, marker = node.call(name, "/info").json["instance"], uuid.uuid4().hex
    leave(node, name, marker)
    finish(node, held_file(node, marker), marker)
    assert node.call(name, "/info").json["instance"] == before


@pytest.mark.parametrize("name", ["a", "many"])
def test_so_do_the_calls_that_it_makes_even_past_its_deadline(node, name):
    marker = uuid.uuid4().hex
    path = chain("child", then=f"/hold?log={marker}")
    outlast_deadline(node, name, path)
    finish(node, held_file(node, marker), marker)
    assert not node.call("child").cold


def test_its_timeout_still_ends_it(serve):
    node = serve(function("a", timeout="1h", maxSandboxes=1))
    with short_timeout(node, "a", "1s"):
        abandon(node, "a", "/hold")
    assert node.call("a").cold


def test_a_draining_node_waits_for_it(serve):
    node = serve(function("a"))
    hang_up(node, "a", "last")
    file = held_file(node, "last")
    node.process.terminate()
    node.wait("the drain", lambda: DRAINING in node.stderr)
    finish(node, file, "last")
