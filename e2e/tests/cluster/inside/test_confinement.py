"""What a function fails to do to its node."""

import re
import socket

import pytest

from harness import images
from harness.node import CPUS, Node
from harness.resources import function, policy

MIB = 1 << 20
SECRET = {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "keys"}}
TRY_THEN_SERVE = """
busybox unshare --user busybox true; echo "new namespace: $?"
busybox mkdir /sys/fs/cgroup/x; echo "new cgroup: $?"
exec busybox httpd -f -p $PORT
"""


@pytest.fixture(scope="module")
def node(tmp_path_factory):
    resources = [
        SECRET | {"stringData": {"token": "open-sesame"}},
        policy(allowRoot={"namespaces": ["root"]}),
        function("a", memory="64Mi", mounts=[{"path": "/keys", "secret": {"name": "keys"}}]),
        function("root/a", memory="64Mi"),
        function("hog", memory="64Mi"),
        function("loud", timeout="10m"),
        function("shell", images.busybox(), command=["busybox", "sh", "-c", TRY_THEN_SERVE]),
    ]
    with Node(tmp_path_factory.mktemp("node"), *resources, cores=2) as node:
        yield node


def write(node, path, size=1, name="a"):
    """Gives the error, if any."""
    return node.call(name, f"/write?path={path}&bytes={size}").json["error"]


def test_seccomp_refuses_what_needs_no_capability(node):
    node.call("shell")
    node.wait("the attempts", lambda: "new cgroup: 1" in node.logs)
    node.wait("the refusal", lambda: re.search(r"unshare.*Function not implemented", node.logs))
    assert "new namespace: 1" in node.logs


def test_the_root_the_kernel_and_mounted_secrets_are_read_only(node):
    assert "Read-only file system" in write(node, "/file")
    assert "Read-only file system" in write(node, "/proc/sys/kernel/hostname")
    assert write(node, "/keys/token") and write(node, "/keys/new")


@pytest.mark.parametrize(("name", "folder"), [("a", "/tmp"), ("root/a", "/usr")])
def test_what_it_may_write_to_holds_half_of_its_memory(node, name, folder):
    errors = [write(node, f"{folder}/{number}", 5 * MIB, name) for number in range(7)]
    assert errors[:6] == [None] * 6
    assert "No space left" in errors[6]


def test_the_hosts_loopback_is_out_of_reach(node):
    with socket.create_server(("127.0.0.1", 0)) as on_the_host:
        address = "{}:{}".format(*on_the_host.getsockname())
        assert "refused" in node.call("a", f"/fetch?address={address}").json["error"]


def test_it_cannot_widen_its_one_cpu(serve):
    assert len(CPUS) > 1, "this needs a second CPU to be denied"
    node = serve(function("a"))
    assert node.call("a", "/widen").json["cpus"] == node.cpus
    for file in ("cpuset.cpus", "cpuset/cpuset.cpus"):
        assert write(node, f"/sys/fs/cgroup/{file}")


def test_a_memory_hog_is_killed_and_told_why(node):
    reply = node.call("hog", "/allocate?mib=256")
    assert (reply.status, reply.error, reply.not_started) == (502, "OutOfMemory", False)
    assert "killed at its 64Mi memory limit" in reply.text
    assert node.call("hog").status == 200


def test_a_log_flood_is_cut_short_and_spares_other_functions(node):
    lines = 16_000
    flood = node.send("loud", f"/log?message={'~' * 2000}&count={lines}")
    node.wait("the flood", lambda: "~" in node.logs)
    assert node.call("a", "/info?log=whisper").status == 200
    assert flood.result().status == 200

    def heard_again():
        return node.call("loud", "/info?log=sorry").status == 200 and "sorry" in node.logs

    node.wait("its log to recover", heard_again)
    assert "whisper" in node.logs
    assert re.search(r"dropped \d+ lines over the log rate limit", node.logs)
    assert node.logs.count("~\n") < lines
