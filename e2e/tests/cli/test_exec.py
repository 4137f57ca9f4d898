"""`corelane exec` on a standalone node."""

import fcntl
import os
import pty
import random
import signal
import struct
import subprocess
import termios
from contextlib import ExitStack, contextmanager

import pytest

from harness import footprint, images, oci, tools
from harness.calls import running
from harness.cli import run, started
from harness.node import Node
from harness.resources import function

SHELL = ["--", "busybox", "sh", "-c"]


@pytest.fixture(scope="module")
def image():
    programs = [oci.programs(tools.binary("probe")), oci.programs(tools.program("busybox"))]
    return oci.build(images.DIRECTORY / f"shell-{tools.BIN.name}", programs, Entrypoint=["probe"])


@pytest.fixture(scope="module")
def node(tmp_path_factory, image):
    functions = [
        function("a", image, env={"GREETING": "hello"}),
        function("concurrent", image, concurrency=8),
        function("single", image, concurrency=8, maxSandboxes=1, timeout="1h"),
        function("small", image, memory="32Mi"),
    ]
    with Node(tmp_path_factory.mktemp("node"), *functions) as node:
        yield node


def shell(node, script, *flags, name="a", **options):
    return run(node, "exec", name, *flags, *SHELL, script, **options)


@contextmanager
def waiting_shell(node, name="a", then="read line"):
    with started(node, "exec", name, "-i", *SHELL, f"echo begun; {then}") as session:
        session.expect("begun")
        yield session


def commands_left(node):
    return "busybox" in footprint.processes(node).values()


def test_both_streams_and_the_exit_code_pass(node):
    result = shell(node, "echo $GREETING; echo oops >&2; busybox cat; exit 42")
    assert (result.stdout, result.stderr, result.returncode) == ("hello\n", "oops\n", 42)
    assert shell(node, "kill -TERM $$").returncode == 128 + signal.SIGTERM
    assert 'user="root"' in node.stderr
    assert 'outcome="exit code 42"' in node.stderr


def test_any_bytes_pass_whole_in_both_directions(node):
    data = random.Random(1).randbytes(8 << 20)
    result = shell(node, "busybox cat", "-i", input=data, text=False)
    assert result.returncode == 0 and result.stdout == data


def test_it_is_confined_exactly_as_the_function_is(node):
    fields = "Uid|Gid|Groups|Cap...|NoNewPrivs|Seccomp|Seccomp_filters"
    script = f"""for p in 1 $$; do
        cd /proc/$p
        busybox grep -E '^({fields}):' status
        busybox cat cgroup limits oom_score_adj
        for kind in ns/*; do busybox readlink $kind; done
        echo =====
    done"""
    first, ours, _ = shell(node, script).stdout.split("=====\n")
    assert ours == first
    for fact in "Seccomp:\t2", "NoNewPrivs:\t1", f"CapBnd:\t{0:016}", "Uid:\t65534", "net:[":
        assert fact in ours
    cpus = shell(node, "busybox grep Cpus_allowed_list /proc/self/status").stdout
    assert cpus.split()[1] == str(node.cpus[0])


def test_it_is_held_to_the_functions_memory(node):
    result = shell(node, "read go; busybox tail /dev/zero", "-i", name="small", input="go\n")
    assert result.returncode == 128 + signal.SIGKILL


def test_it_sees_a_warm_sandbox_which_then_serves_no_call(node):
    before = node.call("a", "/write?path=/tmp/mark&bytes=3").json["instance"]
    # What it leaves in the background holds its output open.
    assert shell(node, "busybox cat /tmp/mark; busybox sleep inf &").stdout == "xxx"
    after = node.call("a", "/read?path=/tmp/mark").json
    assert after["instance"] != before and after["content"] is None
    node.wait("the rest to be killed", lambda: not commands_left(node))


def test_it_never_shares_a_sandbox_with_a_call(node):
    with waiting_shell(node, "concurrent", "echo x > /tmp/mark; echo marked; read line") as session:
        session.expect("marked")
        assert node.call("concurrent", "/read?path=/tmp/mark").json["content"] is None

    call = running(node, "single")
    result = shell(node, "echo too soon", "--timeout=1s", name="single")
    assert result.stdout == "" and "did not end within 1s" in result.stderr
    assert node.call("a").status == 200
    with started(node, "exec", "single", *SHELL, "echo alone") as session:
        call.cancel()
        assert session.wait() == 0


def test_two_commands_at_a_concurrent_sandbox_both_run(node):
    command = [node, "exec", "single", *SHELL, "true"]
    with started(*command) as one, started(*command) as other:
        assert (one.wait(), other.wait()) == (0, 0)


def test_a_hang_up_kills_it_even_while_nobody_reads(node):
    flood = ["exec", "a", *SHELL, "trap '' HUP TERM PIPE; busybox yes"]
    folders = node.state_dir / "sandboxes"
    with started(node, *flood, stdout=subprocess.PIPE) as session:
        assert session.process.stdout.read(2) == b"y\n"
        assert list(folders.glob("*/*.stdin"))
    node.wait("it to be killed", lambda: not commands_left(node))
    node.wait("the record", lambda: 'outcome="the caller has gone"' in node.stderr)
    node.wait("its pipes to go", lambda: not list(folders.glob("*/*.stdin")))


def test_a_terminal_follows_ours_and_ours_is_put_back(node):
    ours, theirs = pty.openpty()
    with ExitStack() as stack:
        for end in ours, theirs:
            stack.callback(os.close, end)

        def resize(rows, columns):
            fcntl.ioctl(ours, termios.TIOCSWINSZ, struct.pack("4H", rows, columns, 0, 0))

        resize(30, 100)
        settings = termios.tcgetattr(theirs)
        script = "trap 'exit 7' INT; while :; do busybox stty size; busybox usleep 20000; done"
        command = [node, "exec", "a", "-it", *SHELL, script]
        with started(*command, stdin=theirs, wrapper=["setsid", "--ctty"]) as session:
            session.expect("30 100")
            resize(40, 120)
            session.expect("40 120")
            os.write(ours, b"\x03")
            assert session.wait() == 7
        assert termios.tcgetattr(theirs) == settings


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["a", "--", "nonesuch"], 'cannot run "nonesuch"'),
        (["nonesuch", "--", "true"], "there is no function"),
        (["a", "--timeout=61m", "--", "true"], "an hour at most"),
        (["a", "--timeout=200ms", "--", "busybox", "sleep", "inf"], "did not end within 200ms"),
    ],
)
def test_a_failure_names_its_cause(node, arguments, cause):
    result = run(node, "exec", *arguments)
    assert result.returncode != 0 and cause in result.stderr


def test_it_does_not_outlive_its_function(serve, image):
    node = serve(function("a", image))
    with waiting_shell(node) as session:
        node.apply()
        assert session.wait() == 7 and "was ended: there is no function" in session.stderr
    node.wait("it to be killed", lambda: not commands_left(node))


def test_a_namespace_has_four_at_once_and_none_holds_up_a_drain(serve, image):
    node = serve(function("a", image), flags=["--drain-timeout=24h"])
    with ExitStack() as stack:
        sessions = [stack.enter_context(waiting_shell(node)) for _ in range(4)]
        assert "already has 4 commands running" in shell(node, "true").stderr
        assert node.call("a").status == 200
        assert node.stop() == 0
        for session in sessions:
            assert session.wait() != 0 and "shutting down" in session.stderr
    assert footprint.cgroups(node) == []
