"""`kubectl corelane` through a real kubelet's port-forward."""

import json

import pytest

from harness import images
from harness.daemons import wait_for
from harness.terminal import Terminal

SERVER = "echo Hello > /tmp/index.html; echo up; exec busybox httpd -f -p $PORT -h /tmp"


@pytest.fixture
def admin(cluster, tenant, tmp_path):
    kubeconfig = cluster.plane.write_kubeconfig(tenant.namespace, cluster.plane.token)
    terminal = Terminal(tmp_path / "admin", kubeconfig)
    terminal.run("kubectl", "config", "set-context", "--current", "--namespace", tenant.namespace)
    return terminal


def test_doctor_finds_a_new_install_healthy(admin):
    checks = {finding["check"] for finding in admin.findings(level="ok")}
    assert {"operator", "containerd", "cgroups", "cpu-manager", "rbac", "certificates"} <= checks


def test_an_admin_deploys_calls_and_looks_into_a_function(cluster, tenant, admin):
    image = cluster.registry.push(images.busybox(), "busybox:cli")
    admin.plugin("deploy", "hello", "--image", image, "--", "busybox", "sh", "-c", SERVER)
    reply = admin.json("invoke", "hello", "-X", "GET")
    assert (reply["body"], reply["node"]) == ("Hello\n", cluster.guest.name)

    assert admin.json("explain", reply["callId"])["callId"] == reply["callId"]
    assert tenant.key("hello") in admin.plugin("top", "--once", "-o", "json").stdout
    lines = admin.plugin("logs", "hello", "-o", "json").stdout.splitlines()
    assert "up" in [json.loads(line)["message"] for line in lines]
    assert admin.plugin("exec", "hello", "--", "busybox", "id", "-u").stdout == "65534\n"
    assert tenant.key("hello") in admin.plugin("record").stdout


def test_large_calls_and_many_connections_pass(tenant, admin):
    admin.plugin("deploy", "probe", "--image", tenant.image)
    payload = "0123456789abcdef" * (4 << 16)
    echo = admin.plugin("invoke", "probe", "--path=/echo", "-d", "@-", stdin=payload)
    assert echo.stdout == payload
    (admin.home / "trace.csv").write_text("arrival,function,duration\n" + "0,probe,0.01\n" * 4)
    admin.plugin("bench", "--trace=trace.csv", "--protocol=http", "--calls=calls.csv")
    assert len((admin.home / "calls.csv").read_text().splitlines()) == 5


def test_an_editor_gets_through_with_the_grants_that_errors_name(cluster, tenant, tmp_path):
    tenant.kubectl("create", "serviceaccount", "ada")
    account = f"--serviceaccount={tenant.namespace}:ada"
    tenant.kubectl("create", "rolebinding", "ada", "--clusterrole=edit", account)
    token = tenant.kubectl("create", "token", "ada").strip()
    editor = Terminal(tmp_path / "ada", cluster.plane.write_kubeconfig("ada", token))

    def is_bound():
        rules = tenant.kubectl.get("clusterrole", "edit")["rules"]
        return any("invoke" in rule["verbs"] for rule in rules)

    wait_for("the chart's roles to join edit", is_bound)
    editor.plugin("deploy", tenant.key("probe"), "--image", tenant.image)
    for _grant in "a token", "a port-forward":
        editor.follow_advice(cluster.kubectl, "kubectl", "corelane", "invoke", tenant.key("probe"))
    assert editor.json("invoke", tenant.key("probe"))["status"] == 200
    assert editor.findings("--namespace", tenant.namespace, level="warning") == []
