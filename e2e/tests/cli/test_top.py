"""`corelane top` against a real node, through a pipe and in a terminal."""

import contextlib
import json
import os
import re
import signal
import subprocess
import termios

import pytest

from harness import tools
from harness.calls import queued, running, wait_for_queue
from harness.client import PATIENCE
from harness.daemons import wait_for
from harness.node import Node
from harness.resources import function, policy

ENTER_SCREEN, LEAVE_SCREEN, SHOW_CURSOR = "\x1b[?1049h", "\x1b[?1049l", "\x1b[?25h"


@pytest.fixture(scope="module")
def node(tmp_path_factory):
    """Its one core is held, and two calls wait."""
    sizes = {"memory": "64Mi", "minWarm": 1, "timeout": "1h"}
    resources = [function(name, **sizes) for name in ("shop/holder", "media/thumb")]
    resources.append(policy(strategy="FIFO", memoryPool="512Mi", queue={"maxWait": "1h"}))
    with Node(tmp_path_factory.mktemp("node"), *resources, flags=["--node-name", "n1"]) as node:
        assert node.call("media/thumb").status == 200
        calls = [running(node, "shop/holder"), *(queued(node, "media/thumb") for _ in range(2))]
        yield node
        for call in calls:
            call.cancel()


class Pty:
    """`top` in a pty that is its controlling terminal."""

    def __init__(self, node):
        self.master, self.slave = os.openpty()
        os.set_blocking(self.master, False)
        self.modes, self.written, self.width = termios.tcgetattr(self.slave), b"", 100
        self.resize()
        command = ["setsid", "--ctty", tools.binary("corelane"), "top", "--addr", node.address]
        streams = dict.fromkeys(("stdin", "stdout", "stderr"), self.slave)
        self.process = subprocess.Popen(command, **streams)

    def resize(self):
        """It then draws everything anew, and not only what has changed."""
        self.width += 1
        termios.tcsetwinsize(self.slave, (30, self.width))

    def read(self):
        # crossterm leaves a key that comes with a resize unread until the next key.
        os.write(self.master, b".")
        with contextlib.suppress(BlockingIOError):
            while True:
                self.written += os.read(self.master, 1 << 16)
        return self.written.decode(errors="replace")

    def wait(self, pattern):
        def shows():
            assert self.process.poll() is None, self.read()
            self.resize()
            return re.search(pattern, words(self.read()))

        wait_for(pattern, shows, PATIENCE)

    def close(self):
        self.process.kill()
        self.process.wait()
        os.close(self.master)
        os.close(self.slave)


def words(written):
    return " ".join(re.sub(r"\x1b\[[?\d;]*[A-Za-z]", " ", written).split())


@pytest.fixture
def terminal(node):
    with contextlib.closing(Pty(node)) as terminal:
        terminal.wait("2 waiting")
        yield terminal


def test_json_has_the_cores_the_queue_the_pool_and_the_estimates(corelane, node):
    view = json.loads(corelane.output("top", "--addr", node.address, "-o", "json"))
    [seen] = view["nodes"]
    expected = {"node": "n1", "strategy": "FIFO", "cores": node.cpus, "busyCores": 1}
    expected |= {"waitingCalls": 2, "poolBytes": 512 << 20, "poolUsedBytes": 128 << 20}
    assert expected.items() <= seen.items()
    [call] = seen["occupants"]
    assert (call["stage"], call["function"]) == ("Running", "shop/holder")
    assert call["core"] == node.cpus[0]
    thumb, holder = view["functions"]
    assert (thumb["function"], thumb["waitingCalls"], thumb["begunCalls"]) == ("media/thumb", 2, 1)
    assert thumb["leastExpectedMicros"] > 0 < thumb["longestWaitMicros"]
    assert (holder["runningCalls"], holder["leastExpectedMicros"]) == (1, None)
    later = json.loads(corelane.output("top", "--addr", node.address, "-o", "json"))
    assert later["functions"][0]["longestWaitMicros"] > thumb["longestWaitMicros"]


def test_a_pipe_gets_plain_text_of_one_namespace(corelane, node):
    text = corelane.output("top", "--addr", node.address, "-n", "media")
    assert text.startswith("1 node, 1/1 cores busy, 2 waiting, 0 paused, namespace media\n")
    assert re.search(r"^media/thumb +2 ", text, re.MULTILINE)
    assert "(another namespace)" in text
    assert "shop" not in text and "\x1b" not in text


def test_the_view_follows_the_node_and_the_keys(node, terminal):
    terminal.wait(rf"{node.cpus[0]} shop/holder .* media/thumb 2 ")
    call = queued(node, "media/thumb")
    terminal.wait("3 waiting")
    call.cancel()
    wait_for_queue(node, 2)
    terminal.wait("CALLS/S")
    os.write(terminal.master, b"\t\r")
    terminal.wait(r"all namespaces On the cores \(1\) ─+ CORE")


@pytest.mark.parametrize("ending", [b"q", b"\x03", signal.SIGTERM, signal.SIGHUP], ids=repr)
def test_it_gives_the_terminal_back(terminal, ending):
    assert ENTER_SCREEN in terminal.read()
    assert termios.tcgetattr(terminal.slave) != terminal.modes
    if isinstance(ending, bytes):
        os.write(terminal.master, ending)
    else:
        terminal.process.send_signal(ending)

    wait_for("the screen to be left", lambda: LEAVE_SCREEN in terminal.read(), PATIENCE)
    assert terminal.process.wait(PATIENCE) == 0
    assert SHOW_CURSOR in terminal.read().rpartition("\x1b[?25l")[2]
    assert termios.tcgetattr(terminal.master) == terminal.modes
