"""OpenWhisk's action interface."""

import io
import json
import time
import zipfile

import pytest

from harness.node import Node
from harness.resources import policy
from harness.runtimes import order, whisk

GREET = """
def main(args): return {"winter": "☃ " + args["name"]}
def backwards(args): return args[::-1]
""".encode()


def zipped(code):
    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w", zipfile.ZIP_DEFLATED) as files:
        files.writestr("__main__.py", code)
    return archive.getvalue()


@pytest.fixture(scope="module")
def node(tmp_path_factory):
    resources = [
        policy(memoryPool="4Gi"),
        *whisk("team/baked"),
        *whisk("text", GREET),
        *whisk("zip", zipped(GREET)),
        *whisk("named", GREET, main="backwards"),
        *whisk("concurrent", concurrency=4),
        *whisk(
            "early", b"import os; name = os.environ['__OW_ACTION_NAME']; main = lambda _: [name]"
        ),
        *whisk("broken", b"def main(:"),
    ]
    with Node(tmp_path_factory.mktemp("node"), *resources) as node:
        yield node


def test_an_action_gets_its_activation_context(node):
    before = time.time()
    reply = order(node, "team/baked", n=1).result()
    context = reply.json["context"]
    assert (reply.json["order"], reply.headers["Content-Type"]) == ({"n": 1}, "application/json")
    assert (context["__OW_NAMESPACE"], context["__OW_ACTION_NAME"]) == ("team", "/team/baked")
    assert context["__OW_ACTIVATION_ID"] == reply.headers["Corelane-Call-Id"]
    assert before + 59 < int(context["__OW_DEADLINE"]) / 1000 < time.time() + 61


@pytest.mark.parametrize("name", ["text", "zip"])
def test_code_comes_from_a_configmap_and_is_initialised_once(node, name):
    for _ in range(2):
        assert node.call(name, body=b'{"name": "Ada"}').json["winter"] == "☃ Ada"


def test_main_names_the_entry_point_and_an_array_is_a_value_too(node):
    assert node.call("named", body=b"[1, 2]").json == [2, 1]


def test_parameters_arrive_as_they_were_written(node):
    value = {"large": 2**80, "text": "☃" * 1_000_000}
    assert order(node, "team/baked", **value).result().json["order"] == value
    assert node.call("team/baked").json["order"] == {}


@pytest.mark.parametrize("payload", [b"hello", b"7", b'{"a": 1', b'{}, "namespace": "x"', b"\xff"])
def test_anything_else_is_refused_before_it_runs(node, payload):
    reply = node.call("team/baked", body=payload)
    assert (reply.status, reply.not_started, "JSON" in reply.text) == (400, True, True)


def test_an_actions_error_comes_back_as_it_is(node):
    reply = order(node, "team/baked", fail="no luck").result()
    assert (reply.status, reply.error) == (502, None)
    assert json.loads(reply.body) == {"error": "ValueError('no luck')"}


@pytest.mark.parametrize("name", ["team/baked", "concurrent"])
@pytest.mark.parametrize(("failure", "status"), [({"fail": "once"}, 502), ({"quit": True}, 400)])
def test_a_runtime_that_failed_once_is_replaced(node, name, failure, status):
    before = order(node, name).result().json["instance"]
    reply = order(node, name, **failure).result()
    assert (reply.status, reply.error, "error" in json.loads(reply.body)) == (status, None, True)
    assert order(node, name).result().json["instance"] != before


def test_an_error_that_the_action_returns_keeps_the_sandbox(node):
    before = order(node, "team/baked").result().json["instance"]
    assert order(node, "team/baked", error="sold out").result().json == {"error": "sold out"}
    assert order(node, "team/baked").result().json["instance"] == before


def test_an_action_knows_its_name_as_it_loads(node):
    assert node.call("early").json == ["/default/early"]


def test_a_caller_cannot_reach_init(node):
    payload = {"value": {"code": "main = None", "main": "main", "binary": False, "env": {}}}
    reply = node.call("team/baked", "/init", body=json.dumps(payload).encode())
    assert reply.json["order"] == payload


def test_code_that_does_not_load_is_a_failed_start(node):
    reply = node.call("broken")
    assert (reply.status, reply.error, reply.not_started) == (503, "StartFailed", True)
    assert "SyntaxError" in node.status("broken")["failure"]["message"]


def test_the_markers_between_activations_are_not_logged(node):
    for line in ("first-line", "second-line"):
        order(node, "team/baked", log=line).result()
    node.wait("the second line", lambda: "second-line" in node.logs)
    assert "WHISK_ACTIVATION" not in node.logs


def test_new_code_is_a_new_revision(serve):
    node = serve(*whisk("a", b"main = lambda _: {'v': 1}"))
    assert node.call("a").json == {"v": 1}
    node.apply(*whisk("a", b"main = lambda _: {'v': 2}"))
    node.wait("the new code", lambda: node.call("a").json == {"v": 2})
