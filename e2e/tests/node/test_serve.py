"""Starting `corelane serve`, editing its files and stopping it."""

import json
import os
import shutil
import signal
import subprocess
import tempfile
from pathlib import Path

import pytest

from harness import images, tools
from harness.calls import held_file, queued, running
from harness.client import PATIENCE
from harness.load import repeating
from harness.local import DRAINING
from harness.node import Node
from harness.resources import function, policy

# Under it, a sleeping call keeps its core and the next one queues.
FC = policy(strategy="FC")


def version(number, env=None, **spec):
    return function("a", env={"VERSION": number, **(env or {})}, **{"timeout": "10m", **spec})


def served_version(node):
    return node.call("a", "/info").json["env"]["VERSION"]


def refusal(*resources, flags=(), **options):
    with tempfile.TemporaryDirectory() as name:
        directory = Path(name)
        directory.chmod(0o755)
        (directory / "f.yaml").write_text("\n---\n".join(map(json.dumps, resources)))
        program = shutil.copy(tools.binary("corelane"), directory)
        command = [program, "serve", "-f", directory / "f.yaml", "--state-dir", directory / "state"]
        flags = flags if "--listen" in flags else ["--listen", "127.0.0.1:0", *flags]
        done = subprocess.run(
            [*command, *flags], check=False, capture_output=True, text=True, timeout=120, **options
        )
    assert done.returncode == 1, done.stderr
    return done.stderr


@pytest.mark.parametrize(
    ("resource", "words"),
    [
        (function("a", image="x", memroy="1Gi"), ["f.yaml", "memroy", "memory"]),
        (function("a", image="x", memory="1GB"), ["f.yaml", "spec.memory", "Mi"]),
        (policy(strategy="LIFO"), ["f.yaml", "spec.strategy", "FIFO, SEPT"]),
    ],
)
def test_a_mistake_is_refused_with_its_file_and_field(resource, words):
    message = refusal(resource)
    assert [word for word in words if word not in message] == [], message


def test_it_says_what_it_lacks():
    assert "sudo" in refusal(policy(), user="nobody")
    assert "apt-get install containerd" in refusal(policy(), env=os.environ | {"PATH": "/none"})
    assert "CPU 8000" in refusal(policy(), flags=["--cores", "8000"])
    assert "loopback" in refusal(policy(), flags=["--listen", "0.0.0.0:0"])


def test_it_names_the_port_that_the_kernel_chose(tmp_path):
    node = Node(tmp_path)
    node.address = "127.0.0.1:0"
    with node:
        assert node.get("/healthz").status == 200


def test_it_is_ready_once_the_warm_sandboxes_are_up(serve):
    slow = function("a", images.held_probe(), minWarm=2)
    broken = function("broken", minWarm=1, env={"PROBE_CRASH": "oops"})
    node = serve(slow, broken, ready=False)
    for _ in range(2):
        file = held_file(node, "start")
        assert node.get("/readyz").status == 503
        file.unlink()
    node.wait_until_ready()
    assert node.status("a")["warmSandboxes"] == 2


def test_a_bad_edit_leaves_the_last_good_configuration_serving(serve):
    node = serve(version(1))
    node.apply(version(2, memory="lots"))
    node.wait("the complaint", lambda: "spec.memory" in node.stderr)
    assert served_version(node) == "1"
    node.apply(version(3))
    node.wait("the good edit", lambda: served_version(node) == "3")


def test_a_new_revision_is_warm_before_it_takes_calls(serve):
    node = serve(version(1, minWarm=1))
    new = version(2, {"PROBE_START_DELAY_MS": 500}, minWarm=1)
    with repeating(lambda: node.call("a", "/info"), pause=0) as replies:
        node.apply(new)
        node.wait("version 2", lambda: replies[-1].json["env"]["VERSION"] == "2")
    versions = [reply.json["env"]["VERSION"] for reply in replies]
    assert versions == sorted(versions)
    assert not any(reply.cold for reply in replies)
    # It cuts short the time for work after replies.
    node.apply(FC, new)
    node.wait("version 1 to stop", lambda: "terminated" in node.logs)


def test_a_broken_revision_displaces_nothing(serve):
    node = serve(version(1))
    node.apply(version(2, {"PROBE_CRASH": "bad build"}))
    failure = node.wait("the failure", lambda: node.status("a").get("failure"))
    assert "bad build" in failure["message"]
    assert served_version(node) == "1"


def test_a_fix_does_not_wait_for_a_revision_that_never_listens(serve):
    node = serve(version(1, {"PROBE_NEVER_LISTEN": 1}, startupTimeout="30m"))
    call = queued(node, "a")
    node.apply(version(2))
    assert call.result().json["env"]["VERSION"] == "2"


def test_a_removed_function_finishes_its_running_call_and_refuses_the_queued(serve):
    node = serve(FC, version(1))
    busy = running(node, "a")
    waiting = queued(node, "a")
    node.apply(FC)
    reply = waiting.result()
    assert (reply.status, reply.not_started) == (404, True)
    busy.release()
    assert busy.result().status == 200
    node.wait("its sandbox to stop", lambda: "terminated" in node.logs)


def test_stopping_finishes_the_accepted_calls(serve):
    node = serve(FC, version(1))
    busy, waiting = running(node, "a"), queued(node, "a")
    node.process.terminate()
    node.wait("the drain", lambda: DRAINING in node.stderr)
    busy.release()
    assert [call.result().status for call in (busy, waiting)] == [200, 200]
    assert node.process.wait(PATIENCE) == 0


def test_every_call_gets_an_answer_when_draining_runs_out_of_time(serve):
    node = serve(FC, version(1), flags=["--drain-timeout", "100ms"])
    busy, waiting = running(node, "a"), queued(node, "a")
    assert node.stop(signal.SIGINT) == 0
    replies = [call.result() for call in (busy, waiting)]
    outcomes = [(reply.status, reply.error, reply.not_started) for reply in replies]
    assert outcomes == [(502, "Interrupted", False), (503, "Draining", True)]
