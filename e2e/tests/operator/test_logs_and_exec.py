"""Logs and commands in a cluster: rights, the format, and several nodes."""

import json
from contextlib import ExitStack
from urllib.parse import quote

import pytest

from harness import images
from harness.callers import caller_token, grant
from harness.cli import run, started
from harness.daemons import wait_for
from harness.operated import operated
from harness.port_forward import as_running_pod
from harness.resources import function

SERVER = ["busybox", "sh", "-c", "echo hello from $0; exec busybox httpd -f -p $PORT -h /etc"]
TRUE = ["--", "busybox", "true"]
REFUSED = 6


@pytest.fixture(scope="module")
def module_cluster(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("CORELANE_LOG_FORMAT", "json")
        with operated(tmp_path_factory.mktemp("cluster")) as cluster:
            yield cluster


@pytest.fixture(scope="module")
def agent(module_cluster):
    cluster, names = module_cluster, ["default/a", "default/b", "shop/cart"]
    image = cluster.public.push(images.busybox(), "busybox:1")
    cluster.kubectl("create", "namespace", "shop")
    for name in names:
        resource = function(name, image, command=[*SERVER, name], minWarm=1)
        cluster.kubectl.within(name.split("/")[0]).apply(resource)
    cluster.kubectl.apply(function("probe", cluster.image))
    agent = cluster.join("node-a", flags=["--access-cache-time=1s"])
    for name in names:
        agent.wait(name, lambda name=name: f"hello from {name}" in agent.logs)
    agent.wait("the probe", lambda: agent.call("probe").status == 200)
    return agent


def holder(cluster, agent, role):
    """Of one of the chart's roles, in the namespace `default`."""
    kubectl = cluster.kubectl
    token = caller_token(kubectl, role)
    binding = [f"--clusterrole=corelane-{role}", f"--serviceaccount=default:{role}"]
    kubectl("create", "rolebinding", role, *binding)
    return agent.using(token=token)


def records(program):
    return [json.loads(line) for line in program.output.splitlines()]


def test_a_viewer_reads_its_own_namespace_runs_nothing_and_can_be_cut_off(cluster, agent):
    viewer = holder(cluster, agent, "view")
    wait_for("the right", lambda: run(viewer, "logs", "a").returncode == 0)
    shown = run(viewer, "logs", "-n", "default").stdout
    assert "hello from default/b" in shown and "shop" not in shown
    for arguments in ["logs", "shop/cart"], ["logs", "-n", "shop"], ["logs"], ["exec", "a", *TRUE]:
        result = run(viewer, *arguments)
        assert (result.returncode, result.stdout) == (REFUSED, ""), arguments
        assert "default:view may not" in result.stderr

    with started(viewer, "logs", "-f", "-n", "default") as follower:
        follower.expect("hello from default/a")
        agent.call("probe", "/info?log=in-time")
        follower.expect("in-time")
        cluster.kubectl("delete", "rolebinding", "view")
        wait_for("the right to go", lambda: run(viewer, "logs", "-n", "default").returncode)
        agent.call("probe", "/info?log=too-late")
        assert follower.wait() == REFUSED and "too-late" not in follower.stdout


def test_each_right_can_name_one_function_and_implies_no_other(cluster, agent):
    reader = agent.using(token=grant(cluster.kubectl, "reader", "get", "functions/logs", ["a"]))
    runner = agent.using(token=grant(cluster.kubectl, "runner", "exec", names=["a"]))
    caller = holder(cluster, agent, "invoke")
    wait_for("the right", lambda: "hello from default/a" in run(reader, "logs", "a").stdout)
    wait_for("the right", lambda: run(runner, "exec", "a", *TRUE).returncode == 0)
    wait_for("the right", lambda: caller.call("probe").status == 200)
    for client in reader, runner, caller, agent.using(token=None):
        assert run(client, "logs", "b").returncode == REFUSED
        assert run(client, "logs", "-n", "default").returncode == REFUSED
        for name in "b", "nonesuch":
            assert run(client, "exec", name, *TRUE).returncode == REFUSED
    assert runner.call("a").status == 403


@pytest.mark.parametrize("kind", ["rolebinding", "serviceaccount"])
def test_a_command_ends_with_its_right_or_its_token(cluster, agent, kind):
    name = f"loses-{kind}"
    runner = agent.using(token=grant(cluster.kubectl, name, "exec"))
    wait_for("the right", lambda: run(runner, "exec", "b", *TRUE).returncode == 0)
    shell = ["--", "busybox", "sh", "-c", "echo begun; read line"]
    with started(runner, "exec", "b", "-i", *shell) as session:
        session.expect("begun")
        cluster.kubectl("delete", kind, name)
        assert session.wait() == REFUSED and "the command was ended" in session.stderr


def test_an_editor_runs_a_command_and_the_log_says_who(cluster, agent):
    editor = holder(cluster, agent, "edit")
    command = ["b", "--", "busybox", "echo", "audited"]
    wait_for("the right", lambda: run(editor, "exec", *command).stdout == "audited\n")
    (began,) = (it for it in records(agent.program) if "audited" in it.get("command", ""))
    assert began["user"].startswith("system:serviceaccount:default:edit JTI=")
    assert (began["function"], began["from"]) == ("default/b", "127.0.0.1")
    _, ended = (it for it in records(agent.program) if it.get("exec") == began["exec"])
    assert ended["outcome"] == "exit code 0"


def test_every_line_is_json_and_a_function_can_forge_no_field(cluster, agent):
    forged = 'x","level":"ERROR","function":"shop/cart"}\r{"message":"forged'
    call = agent.call("probe", f"/info?log={quote(forged)}").headers["Corelane-Call-Id"]
    agent.wait("the line", lambda: "forged" in agent.logs)
    (line,) = (it for it in records(agent.program) if "forged" in it["message"])
    assert line["message"] == forged.replace("\r", "\\r")
    assert (line["level"], line["function"], line["callId"]) == ("INFO", "default/probe", call)
    for program in agent.program, cluster.operator:
        assert len(records(program)) > 1
        assert all({"timestamp", "level", "message"} <= it.keys() for it in records(program))


def test_nodes_are_merged_and_followed_as_they_come_and_go(cluster, agent):
    admin = cluster.plane.write_kubeconfig("logs-admin", cluster.plane.token)

    def say(node, text):
        node.wait("the probe", lambda: node.call("probe").status == 200)
        node.call("probe", f"/info?log={text}")
        node.wait(text, lambda: text in node.logs)

    def shown(output):
        return [(it["node"], it["message"]) for it in map(json.loads, output.splitlines())]

    said = [("node-a", "line-1"), ("node-b", "line-2"), ("node-a", "line-3"), ("node-a", "line-4")]
    logs = [admin, "logs", "probe", "-o", "json"]
    with ExitStack() as stack:
        stack.enter_context(as_running_pod(cluster, agent))
        say(agent, "line-1")
        follower = stack.enter_context(started(*logs, "-f", "--tail=1"))
        follower.expect("line-1")
        other = cluster.join("node-b")
        # Before the CLI can know of the node.
        say(other, "line-2")
        stack.enter_context(as_running_pod(cluster, other))
        follower.expect("line-2")
        say(agent, "line-3")
        assert shown(run(*logs, "--tail=3").stdout) == said[:3]

        assert run(admin, "exec", "a", "--node=node-b", "--", *SERVER[:3], "exit 9").returncode == 9
        assert "exit 9" in other.logs and "exit 9" not in agent.logs

        other.close()
        follower.expect("waiting for node-b")
        say(agent, "line-4")
        follower.expect("line-4")
        assert shown(follower.stdout) == said
        rest = run(*logs, "--tail=1")
        assert shown(rest.stdout) == said[3:] and "leaving out node-b" in rest.stderr
