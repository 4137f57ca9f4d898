"""The sandbox tests again, and those of `inside`, in a guest with cgroup v2 and no kubelet."""

import os
import shutil
import subprocess
import sys

from harness import images, tools
from harness.guest import guest, install_guest
from harness.guest_disk import make_disk
from harness.network import private_network

# The others depend on neither cgroups nor containerd, and are slow under emulation.
SUBJECTS = ["isolation", "cleanup", "egress", "images", "image_names", "logs", "failures", "pool"]
TESTS = " ".join(f"tests/node/test_{subject}.py" for subject in SUBJECTS)
TESTS += " tests/cluster/inside"
TESTS += "".join(
    f" tests/node/test_{name}"
    for name in [
        "adaptive.py::test_a_short_call_pauses_a_long_one_which_then_finishes",
        "work_after_replies.py::test_it_has_the_core_of_a_call_that_only_waits",
        "work_after_replies.py::test_the_window_ends_at_timeout_and_the_log_says_what_was_left",
    ]
)
GUEST_PYTHON = "3.11"
RUN_TESTS = f"""
    mount /dev/vda /mnt
    cd /mnt/e2e
    export PATH=/mnt/bin:$PATH CORELANE_BIN=/mnt/bin PYTHONPATH=/mnt/lib
    python3 -m pytest --verbose --tb=short {os.environ.get("GUEST_PYTEST", TESTS)}
"""


def install_packages(directory):
    pip = [sys.executable, "-m", "pip", "install", "--quiet", f"--target={directory}"]
    pip += [f"--python-version={GUEST_PYTHON}", "--only-binary=:all:"]
    pip += [f"--constraint={tools.ROOT}/e2e/requirements.txt"]
    subprocess.run([*pip, "pytest", "pytest-xdist", "grpcio", "protobuf", "PyYAML"], check=True)


def test_the_sandbox_tests_pass_in_the_guest(tmp_path):
    install_guest()
    content = tmp_path / "content"
    for folder in "e2e", "proto":
        shutil.copytree(tools.ROOT / folder, content / folder)
    requirements = (tools.ROOT / "e2e/requirements.txt").read_bytes()
    shutil.copytree(images.cached("guest-python", requirements, install_packages), content / "lib")
    (content / "bin").mkdir()
    own = map(tools.binary, ["corelane", "corelane-agent", "probe"])
    for program in [*own, tools.program("grpcurl")]:
        shutil.copy(program, content / "bin")
    disk = make_disk(content, tmp_path / "data.ext4")

    with private_network(), guest(tmp_path, data=disk) as node:
        assert node.run("stat --file-system --format=%T /sys/fs/cgroup") == "cgroup2fs\n"
        assert "containerd/v2 2." in node.run("containerd --version")
        assert subprocess.call(node.ssh(RUN_TESTS), stdin=subprocess.DEVNULL) == 0
