"""What a sandbox's program starts with, what becomes of its processes, and a node with no runc."""

import os
import subprocess
import time
from pathlib import Path

import pytest

from harness import footprint, images, oci, runtimes, tools
from harness.node import Node
from harness.resources import function, policy

STOP_GRACE = 5
SECRET = {
    "apiVersion": "v1",
    "kind": "Secret",
    "metadata": {"name": "keys"},
    "stringData": {"token": "hunter2"},
}
TMP = {
    "closed": {"/tmp": oci.Folder(0o755)},
    "private": {"/tmp": oci.Folder(0o700), "/dev/shm": oci.Folder(0o700)},
    "missing": {},
    "linked": {"/tmp": oci.Link("var/tmp"), "/var/tmp": oci.Folder(0o755)},
    "dangling": {"/tmp": oci.Link("/nowhere/tmp")},
}
UNRUNNABLE = {
    "nonesuch": "executable file not found in $PATH",
    "/no/such": "no such file or directory",
    "plain": "permission denied",
    "script": "its interpreter or loader is not in the image",
}
# The variable's name, an equals sign and a NUL byte count too.
LONGEST = (128 << 10) - len("BIG=\0")


def probe_with(name, files, **config):
    layers = [oci.programs(tools.binary("probe")), files]
    return oci.build(images.DIRECTORY / f"probe-{name}", layers, Entrypoint=["probe"], **config)


def shell(name, script):
    return function(name, images.busybox(), command=["busybox", "sh", "-c", script])


@pytest.fixture(scope="module")
def node(tmp_path_factory):
    odd = {"/bin/plain": b"text", "/bin/script": b"#!/bin/none\n", "/keys": oci.Folder(0o700)}
    odd = probe_with("odd", odd)
    many = [f"V{number}={'x' * 100_000}" for number in range(21)]
    with Node(
        tmp_path_factory.mktemp("node"),
        SECRET,
        *(function(name, probe_with(name, files), memory="64Mi") for name, files in TMP.items()),
        *(function(f"cannot-{at}", odd, command=[it]) for at, it in enumerate(UNRUNNABLE)),
        function("keys", odd, mounts=[{"path": "/keys", "secret": {"name": "keys"}}]),
        function("longest", odd, env={"BIG": "x" * LONGEST}),
        function("signalled", odd, args=["signalled"]),
        function("too-long", probe_with("too-long", {}, Env=["BIG=" + "x" * (LONGEST + 1)])),
        function("too-many", probe_with("too-many", {}, Env=many)),
        shell("exits", "exit 127"),
        # As in a Pod, $$ stands for one $.
        shell("kills-itself", "kill -USR1 $$$$; busybox sleep 1000"),
        shell("has-orphans", "(busybox sh -c 'exit 9' &) | busybox cat; exit 3"),
    ) as node:
        yield node


@pytest.fixture(scope="module")
def small_node(tmp_path_factory):
    """Its pool holds one sandbox."""
    shells = {"/bin/sh": oci.Link("/usr/local/bin/busybox")} | oci.programs(
        tools.program("busybox")
    )
    layers = [*runtimes.node_layers(), shells, runtimes.npm_app(images.FUNCTIONS / "express")]
    image = oci.build(images.DIRECTORY / "express", layers, Cmd=["node", "/app/app.js"])
    with Node(
        tmp_path_factory.mktemp("node"),
        policy(memoryPool="256Mi"),
        function("express", image, timeout="5m"),
        shell("deaf", "trap '' TERM; exec busybox httpd -f -p $PORT"),
        function("other"),
    ) as node:
        yield node


def test_orphans_are_reaped(small_node):
    assert small_node.call("express").text == "hello"
    # Together they leave more than a sandbox may have.
    replies = [small_node.call("express", "/orphans") for _ in range(6)]
    assert [(reply.status, reply.cold) for reply in replies] == [(200, False)] * 6


@pytest.mark.parametrize("name", ["express", "deaf"])
def test_an_eviction_gives_no_grace_to_a_program_that_has_no_use_for_it(small_node, name):
    def ends_sooner_than_a_grace():
        assert small_node.call(name).error is None
        (sandbox,) = footprint.sandboxes(small_node)
        (program,) = footprint.members(sandbox)
        began, call = time.monotonic(), small_node.send("other")
        small_node.wait("it to end", lambda: not footprint.is_alive(program))
        took = time.monotonic() - began
        assert call.result().status == 200
        return took < STOP_GRACE

    # A busy machine may make one eviction slow, but a grace would make them all so.
    small_node.wait("a quick eviction", ends_sooner_than_a_grace)


@pytest.mark.parametrize(
    ("name", "end"),
    [("exits", "code 127,"), ("kills-itself", "the signal SIGUSR1,"), ("has-orphans", "code 3,")],
)
def test_the_exit_code_is_the_programs_own(node, name, end):
    assert end in node.call(name).text


def test_the_program_has_its_own_arguments_and_signals(node):
    assert node.call("signalled", "/read?path=/proc/self/cmdline").json["content"] == (
        "probe\0signalled\0"
    )
    status = node.call("signalled", "/read?path=/proc/self/status").json["content"]
    assert "\nPPid:\t1\n" in status and f"\nSigBlk:\t{0:016}\n" in status


@pytest.mark.parametrize(("at", "program"), list(enumerate(UNRUNNABLE)))
def test_a_program_that_cannot_run_says_why(node, at, program):
    reply = node.call(f"cannot-{at}")
    assert (reply.error, reply.not_started) == ("StartFailed", True)
    message = node.status(f"cannot-{at}")["failure"]["message"]
    assert f'cannot run "{program}": {UNRUNNABLE[program]}' in message


@pytest.mark.parametrize("name", TMP)
def test_scratch_folders_are_writable_whatever_the_image_has_there(node, name):
    home = node.call(name, "/info").json["env"]["HOME"]
    for folder in ("/tmp", "/dev/shm", home):
        assert node.call(name, f"/write?path={folder}/mark").json["error"] is None


def test_a_mount_is_readable_over_a_private_folder(node):
    assert node.call("keys", "/read?path=/keys/token").json["content"] == "hunter2"


def test_variables_pass_up_to_the_kernels_limits_and_an_images_are_refused_beyond(node):
    assert len(node.call("longest", "/info").json["env"]["BIG"]) == LONGEST
    for name, words in [("too-long", ["variable BIG", "128Ki"]), ("too-many", ["2Mi in all"])]:
        reply = node.call(name)
        assert (reply.error, reply.not_started) == ("StartFailed", True)
        assert all(word in reply.text for word in words), reply.text


def test_a_variable_of_200_ki_is_refused_with_the_limit(node):
    good = node.manifest.read_text()
    node.apply(function("a", env={"BIG": "x" * (200 << 10)}))
    node.wait("the complaint", lambda: "the variable BIG" in node.stderr)
    node.write(good)
    assert "less than 128Ki" in node.stderr and node.status("a") is None


def test_a_node_is_not_ready_until_runc_works(serve, tmp_path, monkeypatch):
    cause = "no cgroup mount found in mountinfo"
    (broken := tmp_path / "broken").touch()
    # runc gives its error to the shim in the file that follows --log.
    (tmp_path / "runc").write_text(f"""#!/bin/sh
[ -e {broken} ] || exec {tools.program("runc")} "$@"
until [ "$1" = --log ]; do shift; done
echo '{{"level": "error", "msg": "{cause}"}}' > "$2"
exit 1
""")
    (tmp_path / "runc").chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")
    node = serve(function("a", minWarm=1), ready=False)
    node.wait("the cause", lambda: cause in node.get("/readyz").text)
    assert node.get("/readyz").status == 503
    reply = node.call("a")
    assert (reply.error, reply.not_started) == ("RuntimeRefused", True) and cause in reply.text

    broken.unlink()
    node.wait_until_ready()
    assert node.status("a")["warmSandboxes"] == 1
    assert node.call("a").status == 200
    assert len(footprint.records(node)["containers"]) == 1


def test_the_state_directory_may_forbid_execution_as_run_often_does(tmp_path):
    (other := tmp_path / "other").write_text('#!/bin/sh\nexec runc "$@"\n')
    other.chmod(0o755)
    node = Node(tmp_path / "node", app := function("a"))
    subprocess.run(["mount", "-t", "tmpfs", "-o", "noexec", "tmpfs", node.state_dir], check=True)
    try:
        # As in a pod, the containerd is another's, in another mount namespace.
        with Node(tmp_path / "host") as host:
            seen = Path(f"/proc/{footprint.containerd(host)}/root{node.state_dir}/init")
            node.flags += ["--containerd-socket", str(footprint.socket(host))]
            with node:
                assert node.call("a").status == 200
                assert os.statvfs(seen).f_flag & os.ST_NOEXEC
                # gVisor needs the file itself to be executable.
                node.apply(app, policy(runtime={"binary": str(other)}))
                node.wait("it to be allowed", lambda: not os.statvfs(seen).f_flag & os.ST_NOEXEC)
                assert node.stop() == 0
                assert not seen.exists()
    finally:
        subprocess.run(["umount", node.state_dir], check=True)
        node.close()
