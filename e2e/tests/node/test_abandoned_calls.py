"""A call that has started finishes, whatever its caller does."""

import uuid

import grpc
import pytest

from harness.calls import begun, held_file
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


def run_out_of_time(node, name, marker):
    reply = node.call(name, f"/hold?log={marker}", headers={"Corelane-Timeout": "1s"})
    assert (reply.status, reply.error, reply.not_started) == (504, "DeadlineExceeded", False)


def run_out_of_time_over_grpc(node, name, marker):
    with pytest.raises(grpc.RpcError) as failure:
        node.invoke(name, f"/hold?log={marker}", timeout=1)
    assert failure.value.code() == grpc.StatusCode.DEADLINE_EXCEEDED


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
    assert node.call(name, path, headers={"Corelane-Timeout": "1s"}).error == "DeadlineExceeded"
    finish(node, held_file(node, marker), marker)
    assert not node.call("child").cold


def test_its_timeout_still_ends_it(serve):
    node = serve(function("a", timeout="1s", maxSandboxes=1))
    begun(node, "a", "/hold").cancel()
    assert node.call("a").cold


def test_a_draining_node_waits_for_it(serve):
    node = serve(function("a"))
    hang_up(node, "a", "last")
    file = held_file(node, "last")
    node.process.terminate()
    node.wait("the drain", lambda: DRAINING in node.stderr)
    finish(node, file, "last")
