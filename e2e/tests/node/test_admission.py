"""What a policy lets a standalone node run, and under which runtime."""

import re
import shutil
from pathlib import Path

import pytest

from harness import footprint
from harness.resources import function, policy

# It is runc, but for moving each started sandbox out of its cgroup in one hierarchy.
# On cgroup v2 there is only one.
STAND_IN = """#!/bin/sh
runc "$@" || exit
for id; do :; done
for sandbox in /sys/fs/cgroup/{controller}/corelane-*/"$id" /sys/fs/cgroup/corelane-*/"$id"; do
    case " $* " in *" start "*) [ -d "$sandbox" ] || continue ;; *) continue ;; esac
    parent=$(dirname "$sandbox")
    mkdir "$sandbox-astray"
    for file in cpuset.cpus cpuset.mems; do
        [ ! -e "$parent/$file" ] || cat "$parent/$file" > "$sandbox-astray/$file"
    done
    for pid in $(cat "$sandbox/cgroup.procs"); do echo "$pid" > "$sandbox-astray/cgroup.procs"; done
done
"""


def refusal(node, name):
    reply = node.call(name)
    assert (reply.status, reply.not_started) == (503, True)
    failure = node.status(name)["failure"]
    assert failure["reason"] == reply.error and failure["message"] in reply.text
    return f"{reply.error}: {failure['message']}"


def test_a_function_that_the_policy_refuses_says_why_and_never_starts(serve):
    terms = policy(namespaces=["a"], registries=["r.example"], limits={"functionMemory": "256Mi"})
    node = serve(
        terms,
        function("b/elsewhere", minWarm=1),
        function("a/foreign", "127.0.0.1:1/app:1", minWarm=1),
        function("a/large", memory="257Mi", minWarm=1),
        function("a/fine"),
    )
    prefix = "NotAllowed: the FunctionPolicy "
    assert refusal(node, "b/elsewhere") == f"{prefix}does not list b in its namespaces"
    assert refusal(node, "a/foreign") == f"{prefix}does not list 127.0.0.1:1/app in its registries"
    assert "256Mi in limits.functionMemory" in refusal(node, "a/large")
    assert footprint.sandboxes(node) == []
    assert node.call("a/fine").status == 200


def test_a_tighter_policy_ends_a_warm_function_and_a_looser_one_brings_it_back(serve):
    node = serve(app := function("a", minWarm=1))
    node.apply(app, policy(namespaces=[]))
    node.wait("its sandbox to go", lambda: not footprint.sandboxes(node))
    assert "NotAllowed" in refusal(node, "a")
    node.apply(app)
    node.wait("it to be warm", lambda: node.status("a")["warmSandboxes"] == 1)
    assert node.call("a").status == 200


def test_a_writable_root_is_a_sized_tmpfs_that_the_host_does_not_keep(serve):
    node = serve(policy(allowRoot={"namespaces": ["default"]}), function("a", memory="64Mi"))
    assert node.call("a", "/write?path=/usr/mark").json["error"] is None
    (sandbox,) = footprint.sandboxes(node)
    root = Path(f"/proc/{footprint.members(sandbox)[0]}/root")
    assert (root / "usr/mark").read_text() == "x"
    assert shutil.disk_usage(root).total == 32 << 20
    mounts = Path(f"/proc/{footprint.containerd(node)}/mountinfo").read_text()
    assert not re.search(r"/changes\S* \S+ .*- tmpfs", mounts)


@pytest.mark.parametrize(("controller", "problem"), [("freezer", "pausing"), ("cpuset", "pinning")])
def test_a_runtime_that_lets_go_of_its_sandboxes_is_refused(serve, tmp_path, controller, problem):
    if (footprint.CGROUPS / "cgroup.controllers").exists():
        problem = "pausing"
    stand_in = tmp_path / "stand-in"
    stand_in.write_text(STAND_IN.format(controller=controller))
    stand_in.chmod(0o755)
    node = serve(policy(runtime={"binary": str(stand_in)}), function("a", minWarm=1), cores=2)
    expected = f"RuntimeRefused: the runtime {stand_in} is refused: {problem} does not hold"
    assert refusal(node, "a").startswith(expected)
    assert node.stop() == 0 and footprint.cgroups(node) == []


def test_a_runtime_that_holds_replaces_runc_and_a_missing_one_stops_everything(serve, tmp_path):
    (other := tmp_path / "other").write_text('#!/bin/sh\necho "$@" >> "$0.log"\nexec runc "$@"\n')
    other.chmod(0o755)
    node = serve(app := function("a", minWarm=1), cores=2)
    first = node.call("a", "/info").json["instance"]
    node.apply(app, policy(runtime={"binary": str(other)}))
    node.wait("a new sandbox", lambda: node.call("a", "/info").json["instance"] != first)
    assert len(node.call("a", "/info").json["cpus"]) == 1
    node.wait("the old one to go", lambda: len(footprint.records(node)["containers"]) == 1)
    (container,) = footprint.records(node)["containers"]
    assert f"start {container}" in (tmp_path / "other.log").read_text()

    node.apply(app, policy(runtime={"name": "io.containerd.missing.v1"}))
    node.wait("the refusal", lambda: node.status("a")["failure"])
    assert "containerd-shim-missing-v1" in refusal(node, "a")
    node.wait("its sandbox to go", lambda: not footprint.sandboxes(node))
