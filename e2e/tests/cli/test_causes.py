"""Errors and `explain` name the true cause, and give no hint without evidence."""

import base64
import json
import time

import pytest

from harness import images
from harness.calls import FOR_EVER_MS, in_time, running
from harness.cli import run
from harness.node import Node
from harness.resources import function, policy
from harness.runtimes import aws, order, python

FLASK = "gunicorn @.flask_app:app"
FASTAPI = "uvicorn --host=0.0.0.0 --port=8080 @.fastapi_app:app"
PASSWORD = "correct-horse"
SECRET = {
    "apiVersion": "v1",
    "kind": "Secret",
    "metadata": {"name": "db", "namespace": "default"},
    "data": {"password": base64.b64encode(PASSWORD.encode()).decode()},
}
WITH_SECRET = [{"name": "P", "valueFrom": {"secretKeyRef": {"name": "db", "key": "password"}}}]


def shell(name, script, **spec):
    return function(name, images.busybox(), command=["busybox", "sh", "-c", script], **spec)


@pytest.fixture(scope="module")
def node(tmp_path_factory):
    resources = [
        SECRET,
        python("flask", FLASK, env=WITH_SECRET, maxSandboxes=1),
        python("fastapi", FASTAPI, concurrency=10),
        aws("lambda", maxSandboxes=1),
        python("import", "uvicorn missing:app"),
        python("pidfile", f"{FLASK} --pid=/app/pid"),
        shell("port", "exec busybox nc -l -p 5000 -e true", startupTimeout="2s"),
        shell("three", "exit 3"),
        shell("disk", "busybox yes > /dev/full"),
        shell("database", "echo 'ERROR: permission denied for table users'; exit 1"),
        shell("signal", "busybox sh -c 'kill -SEGV $$$$'; exit"),
        function("probe"),
        function("hasty", timeout="1s"),
        function("small", memory="32Mi"),
        function("lapsing", idleTimeout="1s", timeout="2s"),
        function("computes", maxSandboxes=1),
        function("waits", maxSandboxes=1),
    ]
    with Node(tmp_path_factory.mktemp("node"), *resources) as node:
        yield node


def explain(node, reply, *flags):
    done = run(node, "explain", reply.headers["Corelane-Call-Id"], *flags)
    assert done.returncode == 0, done.stderr
    return done.stdout


def account(node, reply):
    return json.loads(explain(node, reply, "-o", "json"))


def expire_in_queue(node, name, obstacle):
    """Gives the error's text. A call that is late before it has queued meets no obstacle."""

    def text():
        late = node.call(name, headers={"Corelane-Timeout": "100ms"})
        assert late.error == "DeadlineExceeded"
        return obstacle in late.text and late.text

    return node.wait(f"a late call to be told {obstacle!r}", text)


def wait_until_cold(node, name):
    node.wait("its sandbox to go", lambda: node.status(name)["warmSandboxes"] == 0)


@pytest.mark.parametrize("strategy", ["Adaptive", "FIFO"])
def test_an_eviction_and_a_full_pool_are_named(serve, strategy):
    slow_to_stop = "trap 'busybox sleep 1' TERM; busybox httpd -p 8080; busybox sleep inf & wait"
    node = serve(
        policy(strategy=strategy, memoryPool="256Mi"),
        shell("first", slow_to_stop, memory="256Mi"),
        function("second", memory="256Mi", timeout="10m"),
    )
    assert node.call("first").error is None
    second = node.call("second")
    told = account(node, second)
    eviction, start = (told["timings"][f"{it}Micros"] / 1000 for it in ("eviction", "coldStart"))
    # No stop is quicker than this, as the function asks for a second.
    assert eviction > 100
    assert eviction + start == pytest.approx(second.timings["cold"], abs=0.01)
    text = explain(node, second)
    assert "The node's memoryPool was full, so it waited" in text
    assert "for a sandbox of default/first to be evicted" in text
    assert "Raise the policy's memoryPool" in text and "minWarm" not in text

    text = explain(node, node.call("first"))
    assert "one was evicted, as the node's memoryPool was full" in text
    assert "minWarm" not in text

    holder = running(node, "second")
    assert "second" not in expire_in_queue(node, "first", "memoryPool was too full")
    holder.release()
    assert holder.result().status == 200


@pytest.mark.parametrize(
    ("name", "path", "cause"),
    [
        ("hasty", f"/sleep?ms={FOR_EVER_MS}", "call: the function was killed at its timeout of 1s"),
        ("small", "/allocate?mib=64", "call: the function ran out of memory"),
        ("probe", "/crash?code=3", "call: the function crashed during the call, with exit code 3"),
        ("lapsing", "/", "was stopped at its idleTimeout"),
    ],
)
def test_a_cold_call_is_told_what_ended_the_sandbox_before(node, name, path, cause):
    if name == "lapsing":
        in_time(node, name, path)
    else:
        node.call(name, path)
    wait_until_cold(node, name)
    text = explain(node, node.call(name))
    assert cause in text
    assert "to have a sandbox ready" not in text


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("import", "exited with code "),
        ("port", "it listens on port 5000, and not on 8080"),
        ("three", "exited with code 3"),
        ("disk", "exited with code 1"),
        ("database", "exited with code 1"),
        ("signal", "it was killed by the signal SIGSEGV"),
    ],
)
def test_a_failed_start_is_not_put_down_to_root_without_evidence(node, name, cause):
    def once_it_has_run():
        reply = node.call(name)
        # Its startupTimeout may be over before it listens at all.
        return (reply.error != "StartupTimeout" or "it listens on" in reply.text) and reply

    reply = node.wait("its program to run", once_it_has_run)
    assert reply.status == 503 and cause in reply.text
    assert "root" not in reply.text + explain(node, reply)


def test_so_is_one_whose_sandbox_died_between_calls(node):
    def died_before_it_froze():
        node.call("probe", "/crash?code=4&after_ms=10")
        time.sleep(0.3)
        return node.status("probe")["warmSandboxes"] == 0

    node.wait("an idle sandbox to die", died_before_it_froze)
    assert "code 4" in explain(node, node.call("probe"))


def test_a_death_by_a_signal_is_named_as_such(node):
    # It aborts, as no machine can map so much.
    reply = node.call("probe", f"/allocate?mib={1 << 40}")
    assert reply.error == "Crashed" and "was killed by the signal SIG" in reply.text
    assert "code" not in reply.text


def test_root_is_named_after_a_permission_error(node):
    assert "allowRoot.namespaces" in node.call("pidfile").text
    denial = "mkdir:+Permission+denied"
    crash = node.call("probe", f"/crash?message={denial}")
    assert "allowRoot.namespaces" in crash.text and "mkdir" not in crash.text
    # What an earlier call printed is no evidence.
    assert node.call("probe", f"/log?message={denial}").status == 200
    assert "root" not in node.call("probe", "/crash").text


def test_a_500_shows_its_own_last_lines_masked_and_printable(node):
    assert order(node, "flask", log="an earlier call").result().status == 200
    reply = order(node, "flask", fail=f"bad {PASSWORD} \x1b[2J").result()
    later = order(node, "flask", log="a later call").result()
    assert reply.status == 500 and "ValueError" not in reply.text

    def with_the_error():
        text = explain(node, reply)
        return "ValueError: " in text and text

    text = node.wait("its lines", with_the_error)
    assert r"ValueError: bad *** \u{1b}[2J" in text and "Its last lines:" in text
    assert "earlier call" not in text and "later call" not in text
    assert PASSWORD not in explain(node, reply, "-o", "json")
    assert account(node, later)["output"] is None


def test_in_a_concurrent_sandbox_they_are_the_lines_of_that_time(node):
    assert order(node, "fastapi").result().status == 200
    reply = order(node, "fastapi", fail="no such order").result()
    assert reply.status == 500
    node.wait("its lines", lambda: "ValueError: no such order" in explain(node, reply))
    assert "may be other calls' too" in explain(node, reply)


def test_concurrency_is_suggested_only_for_waiting_calls_that_lacked_a_sandbox(node):
    def hints(name, **work):
        """Of a call that is alone, and of all in a burst."""
        path = work.pop("path", None)

        def send():
            return node.send(name, path) if path else order(node, name, **work)

        alone = send().result()
        burst = [call.result() for call in [send() for _ in range(3)]]
        return explain(node, alone), "".join(explain(node, it) for it in burst)

    alone, burst = hints("flask", sleep=0.3)
    assert "concurrency" not in alone and "raise the Function's concurrency" in burst
    for texts in hints("computes", path="/spin?ms=100"), hints("lambda", sleep=0.3):
        assert "concurrency" not in "".join(texts)

    assert node.call("waits", "/sleep?ms=300").status == 200
    holder = running(node, "waits")
    assert "raise its concurrency" in expire_in_queue(node, "waits", "at maxSandboxes")
    holder.release()
    assert holder.result().status == 200
