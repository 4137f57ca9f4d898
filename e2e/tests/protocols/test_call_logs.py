"""Each line names the call that printed it, and can pass for nothing else."""

import re
from contextlib import suppress
from pathlib import Path
from urllib.parse import quote

import pytest

from harness import footprint
from harness.calls import short_timeout
from harness.node import Node
from harness.resources import function
from harness.runtimes import aws, order, python, whisk

LINE = re.compile(r"\[(\S+) (\S+) (\S+) (stdout|stderr)\] (.*)")


@pytest.fixture(scope="module")
def node(tmp_path_factory):
    resources = [
        function("probe"),
        python("http", "@.stdlib_server"),
        python("talkative", "uvicorn --port=$(PORT) @.fastapi_app:app"),
        aws("lambda"),
        *whisk("whisk"),
    ]
    with Node(tmp_path_factory.mktemp("node"), *resources) as node:
        yield node


def labels(node, text):
    """The function, revision, call and stream of the line that ends in this text."""
    found = node.wait(text, lambda: re.search(rf"^.*{re.escape(text)}$", node.logs, re.MULTILINE))
    return LINE.fullmatch(found[0]).groups()[:4]


@pytest.mark.parametrize("name", ["http", "lambda", "whisk"])
def test_calls_in_quick_succession_each_get_their_own_lines(node, name):
    pending = {f"{name}-{n}": order(node, name, log=f"{name}-{n}") for n in range(100)}
    replies = {text: call.result() for text, call in pending.items()}
    revision = node.status(name)["serving"]
    for text, reply in replies.items():
        call = reply.headers["Corelane-Call-Id"]
        assert labels(node, text) == (f"default/{name}", revision, call, "stdout")


def test_a_failed_call_can_be_found_in_the_log(node):
    reply = order(node, "http", log="last words", exit=3).result()
    assert reply.error == "Crashed"
    assert labels(node, "last words")[2] == reply.headers["Corelane-Call-Id"]


def test_a_line_from_the_start_belongs_to_no_call(node):
    order(node, "talkative").result()
    assert labels(node, "Waiting for application startup.")[2:] == ("-", "stderr")


@pytest.mark.parametrize("escape", ["\n", "\r", "\r\n", "\x1b[1G", "\b" * 80, "\x85", "\u2028"])
def test_a_function_cannot_begin_a_line(node, escape):
    forged = f"listening on forged{escape}[other/function 0 0 stdout] forged{escape}"
    reply = node.call("probe", f"/log?message={quote(f'x{escape}{forged}end')}")
    call = reply.headers["Corelane-Call-Id"]
    node.wait("its last line", lambda: re.search(rf"{call}.*end\n", node.logs))
    assert "forged" not in node.stderr
    for line in node.logs.splitlines():
        if "forged" in line:
            assert line.startswith("[default/probe ") and line.isprintable()


def test_a_function_that_timed_out_writes_nothing_more(serve):
    node = serve(python("a", "@.stdlib_server", minWarm=1))
    (sandbox,) = footprint.sandboxes(node)
    with short_timeout(node, "a", "100ms"):
        assert order(node, "a", hold="late", log="too late").result().error == "Timeout"
        # Whatever is left of it may go on.
        for pid in footprint.members(sandbox):
            with suppress(FileNotFoundError, ProcessLookupError):
                Path(f"/proc/{pid}/root/tmp/late").unlink()
    node.wait("its sandbox to end", lambda: not footprint.members(sandbox))
    order(node, "a", log="in time").result()
    labels(node, "in time")
    assert "too late" not in node.logs
