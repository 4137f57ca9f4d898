"""Lambda's Runtime API on one side of the node, and its Invoke route on the other."""

import base64
import http.client
import json
import re
from contextlib import suppress

import botocore.config
import botocore.exceptions
import grpc
import pytest

from harness.calls import short_timeout
from harness.node import Node
from harness.resources import policy
from harness.runtimes import aws, aws_streaming, order, python


@pytest.fixture(scope="module")
def node(tmp_path_factory):
    resources = [
        policy(memoryPool="4Gi"),
        aws("a", memory="128Mi", timeout="100s"),
        aws("team/b"),
        aws("hasty", timeout="1s"),
        aws("broken", "no_such_module.handle"),
        *(
            python(name, "@.lambda_bootstrap", protocol="Lambda", maxSandboxes=1)
            for name in ("custom", "neighbour", "mute")
        ),
        *(
            python(name, "@.lambda_bootstrap", protocol="Lambda", timeout="1h")
            for name in ("hanging", "late")
        ),
        # A call waits this long for a runtime that usually comes straight back.
        python("fitful", "@.lambda_bootstrap", protocol="Lambda", timeout="10s"),
        aws_streaming("stream", maxSandboxes=1),
        python("server", "@.whisk_runtime", protocol="Lambda", startupTimeout="1s"),
    ]
    with Node(tmp_path_factory.mktemp("node"), *resources, cores=2) as node:
        yield node


@pytest.fixture
def client(node, lambda_client):
    return lambda_client(node)


def invoke(client, name, event, **options):
    reply = client.invoke(FunctionName=name, Payload=json.dumps(event), **options)
    return reply, json.load(reply["Payload"])


def statuses(node, name, reply):
    """What the Runtime API told the custom runtime."""
    # It prints that after its answer, and may be frozen first. Another call takes it past there.
    assert order(node, name).result().status == 200
    call = reply.headers["Corelane-Call-Id"]
    line = node.wait("its log", lambda: re.search(f"{call} got (.*)", node.logs))
    return json.loads(line[1])


def test_the_handler_gets_its_context_and_environment(node):
    reply = order(node, "a").result()
    seen = reply.json
    assert seen["request_id"] == reply.headers["Corelane-Call-Id"]
    assert (seen["name"], seen["memory"]) == ("a", "128")
    assert seen["arn"].startswith("arn:aws:lambda:") and seen["arn"].endswith(":function:a")
    assert 50_000 < seen["remaining_ms"] <= 100_000
    wanted = ["FUNCTION_VERSION", "LOG_GROUP_NAME", "LOG_STREAM_NAME", "RUNTIME_API"]
    assert {f"AWS_LAMBDA_{name}" for name in wanted} < seen["env"].keys()
    assert {"_HANDLER", "LAMBDA_TASK_ROOT", "_X_AMZN_TRACE_ID"} < seen["env"].keys()
    assert "AWS_LAMBDA_MAX_CONCURRENCY" not in seen["env"]


@pytest.mark.parametrize(
    "kind", [None, "application/json; charset=utf-8", "application/x-www-form-urlencoded"]
)
def test_json_is_parsed_whatever_the_caller_called_it(node, kind):
    headers = {"Content-Type": kind} if kind else {}
    assert node.call("a", body=b'{"n": 1}', headers=headers).json["order"] == {"n": 1}


@pytest.mark.parametrize("length", [5, 900_000])
def test_a_function_error_is_told_apart_and_keeps_the_sandbox(node, length):
    before = order(node, "a").result().json["instance"]
    reply = order(node, "a", fail="x" * length).result()
    assert (reply.status, reply.error) == (500, None)
    assert reply.headers["X-Amz-Function-Error"] == "Unhandled"
    error = json.loads(reply.body)
    assert (error["errorType"], error["errorMessage"]) == ("ValueError", "x" * length)
    assert order(node, "a").result().json["instance"] == before


def test_an_init_error_is_a_failed_start_that_names_its_cause(node):
    reply = node.call("broken")
    assert (reply.status, reply.error, reply.not_started) == (503, "StartFailed", True)
    message = node.status("broken")["failure"]["message"]
    assert "Runtime.ImportModuleError" in message and "no_such_module" in message


def test_an_image_that_is_no_lambda_runtime_is_told_what_was_expected(node):
    reply = node.call("server")
    assert (reply.error, "Runtime API" in reply.text) == ("StartupTimeout", True)


def test_a_handler_that_never_answers_is_replaced(node):
    with short_timeout(node, "a", "1s"):
        reply = order(node, "a", sleep=3600).result()
    assert (reply.status, reply.error, reply.not_started) == (504, "Timeout", False)
    assert order(node, "a").result().status == 200


def test_a_handler_that_exits_is_replaced(node):
    reply = order(node, "a", exit=3).result()
    assert (reply.status, reply.error, reply.not_started) == (502, "Crashed", False)
    assert order(node, "a").result().status == 200


def test_a_wrong_or_spent_id_gets_400(node):
    earlier = order(node, "custom").result().headers["Corelane-Call-Id"]
    reply = order(node, "custom", ids=["wrong", earlier, None, None]).result()
    assert reply.body == b"answer 2"
    assert statuses(node, "custom", reply) == [400, 400, 202, 400]


def test_a_sandbox_cannot_answer_anothers_call(node):
    victim = order(node, "hanging", stream=["mine"], hang=True)
    theirs = victim.connection.getresponse().headers["Corelane-Call-Id"]
    reply = order(node, "neighbour", ids=[theirs, None]).result()
    assert statuses(node, "neighbour", reply) == [400, 202]
    victim.cancel()


def test_the_api_answers_a_ping(node):
    assert order(node, "custom", ping=True).result().body == b"pong"


def test_a_runtime_that_gave_up_waiting_and_asks_again_runs_each_call_once(node):
    replies = [order(node, "custom", miss=n < 5).result() for n in range(6)]
    assert [reply.body for reply in replies] == [b"answer 0"] * 6
    assert statuses(node, "custom", replies[-1]) == [202]
    assert {node.logs.count(f"{it.headers['Corelane-Call-Id']} began") for it in replies} == {1}


def test_a_runtime_that_keeps_asking_without_answering_does_not_loop_on_the_event(node):
    with short_timeout(node, "mute", "1s"):
        reply = order(node, "mute", skip=True).result()
    assert reply.error == "Timeout"
    # The first time, it cannot be told from one that gave up waiting.
    assert node.logs.count(f"{reply.headers['Corelane-Call-Id']} began") <= 2


@pytest.mark.parametrize("wrong_id", ["other", "no/route"])
def test_a_runtime_whose_answer_was_refused_does_not_get_the_event_again(node, wrong_id):
    def times_begun():
        assert order(node, "mute").result().status == 200
        with short_timeout(node, "mute", "1s"):
            reply = order(node, "mute", ids=[wrong_id]).result()
        assert reply.error == "Timeout"
        return node.logs.count(f"{reply.headers['Corelane-Call-Id']} began")

    assert node.wait("a call to begin before its timeout", times_begun) == 1


def test_a_streamed_reply_arrives_as_it_is_produced(node):
    call = order(node, "hanging", stream=["first"], hang=True)
    assert call.connection.getresponse().read(5) == b"first"
    call.cancel()
    reply = order(node, "custom", stream=["one ", "two"]).result()
    assert (reply.body, reply.headers["Content-Type"]) == (b"one two", "text/plain")
    assert statuses(node, "custom", reply) == [202]


@pytest.mark.parametrize("ending", [{"fail": "out of ink"}, {"exit": 3}])
def test_a_stream_that_ends_badly_is_never_a_success(node, client, ending):
    event = {"stream": ["half"], **ending}
    # Its status may have gone out already.
    with suppress(http.client.IncompleteRead, ConnectionResetError):
        assert order(node, "custom", **event).result().status == (500 if "fail" in ending else 502)
    reply, error = invoke(client, "custom", event)
    assert reply["FunctionError"] == "Unhandled"
    assert ending.get("fail", "exit code 3") in error["errorMessage"]


@pytest.mark.parametrize("length", [5, 100_000])
def test_a_streaming_handler_that_throws_gives_its_error_and_keeps_the_sandbox(
    node, client, length
):
    before = order(node, "stream").result().json
    wanted = {"errorType": "RangeError", "errorMessage": "x" * length}
    reply = order(node, "stream", parts=[], fail="x" * length).result()
    assert (reply.status, reply.error) == (500, None)
    assert reply.headers["X-Amz-Function-Error"] == "Unhandled"
    assert wanted.items() <= json.loads(reply.body).items()
    reply, error = invoke(
        client, "stream", {"parts": ["half"], "pause": 0.05, "fail": "x" * length}
    )
    assert (reply["FunctionError"], wanted.items() <= error.items()) == ("Unhandled", True)
    assert order(node, "stream").result().json == before


def test_an_error_in_mid_stream_ends_the_stream_with_its_words(node, stub, pb):
    before = order(node, "stream").result().json
    # Too large to be held back, so that it is sure to have begun.
    event = json.dumps({"parts": ["x" * 200_000], "fail": "out of ink"}).encode()
    with pytest.raises(grpc.RpcError, match="out of ink"):
        list(stub.InvokeStream(pb.InvokeRequest(function="default/stream", payload=event)))
    with pytest.raises((http.client.IncompleteRead, ConnectionResetError)):
        node.call("stream", body=event)
    assert order(node, "stream").result().json == before


def finished(node, call):
    return f"finished {call.headers['Corelane-Call-Id']}" in node.logs


def test_work_after_a_stream_ends_before_the_sandbox_takes_another_call(node):
    first = order(node, "stream", after=0.5).result()
    assert order(node, "stream").result().json == first.json
    node.wait("its last line", lambda: finished(node, first))


def test_work_after_a_stream_ends_at_the_timeout_and_fails_no_other_call(node):
    # Both replies must come within the timeout that ends the work, so it cannot be shorter.
    with short_timeout(node, "stream", "10s"):
        first = order(node, "stream", after=3600).result()
        assert order(node, "stream").result().json != first.json
    assert not finished(node, first)
    node.wait("the cause", lambda: re.search("stream.*after its reply.*10s", node.stderr))


def test_a_runtime_that_is_still_at_work_delays_neither_its_caller_nor_the_next(node):
    replies = [order(node, "late", after=after).result() for after in (3600, 0)]
    assert [(reply.body, reply.cold) for reply in replies] == [(b"answer 0", True)] * 2


def test_a_runtime_that_works_on_only_now_and_then_fails_no_call(node):
    replies = [order(node, "fitful", after=after).result() for after in (0, 0, 3600, 0)]
    assert [reply.body for reply in replies] == [b"answer 0"] * 4
    assert replies[-1].cold


def test_a_stream_goes_on_when_its_caller_leaves(node):
    before = order(node, "stream").result().json
    call = order(node, "stream", parts=["x"] * 10, pause=0.05)
    response = call.connection.getresponse()
    response.close()
    call.cancel()
    node.wait("its last line", lambda: finished(node, response))
    assert order(node, "stream").result().json == before


@pytest.mark.parametrize("name", ["a", "team/b", "arn:aws:lambda:us-east-1:team:function:b"])
def test_boto3_invokes(client, name):
    context = base64.b64encode(b'{"custom":\n {"k": "v"}}').decode()
    reply, result = invoke(client, name, {"n": "☃"}, ClientContext=context)
    assert (reply["StatusCode"], "FunctionError" in reply) == (200, False)
    assert (result["order"], result["name"], result["custom"]) == ({"n": "☃"}, name[-1], {"k": "v"})
    assert reply["ResponseMetadata"]["RequestId"] == result["request_id"]
    assert invoke(client, result["arn"], {})[1]["name"] == name[-1]


@pytest.mark.parametrize(
    ("name", "event", "words"),
    [
        ("a", {"fail": "no luck"}, "no luck"),
        ("a", {"exit": 3}, "exit code 3"),
        ("hasty", {"sleep": 60}, "timeout of 1s"),
    ],
)
def test_boto3_sees_a_function_error_and_runs_nothing_twice(client, name, event, words):
    reply, error = invoke(client, name, event)
    assert (reply["StatusCode"], reply["FunctionError"]) == (200, "Unhandled")
    assert (words in error["errorMessage"], reply["ResponseMetadata"]["RetryAttempts"]) == (True, 0)


def test_boto3_raises_its_own_exceptions(client):
    with pytest.raises(client.exceptions.ResourceNotFoundException, match="default/nobody"):
        invoke(client, "nobody", {})
    with pytest.raises(botocore.exceptions.ClientError, match="RequestResponse"):
        invoke(client, "a", {}, InvocationType="Event")
    with pytest.raises(botocore.exceptions.ClientError, match="no versions or aliases"):
        invoke(client, "a", {}, Qualifier="blue")
