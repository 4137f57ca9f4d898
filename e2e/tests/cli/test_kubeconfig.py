"""The CLI on a real API server. With no kubelet to forward a port, calls go by --addr."""

import json
from contextlib import contextmanager

import pytest

from harness import oci, tools
from harness.daemons import wait_for
from harness.operated import operated
from harness.programs import NAMESPACE
from harness.terminal import Terminal, closed_port


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with operated(tmp_path_factory.mktemp("cluster")) as cluster:
        cluster.kubectl("create", "namespace", "shop")
        yield cluster


@pytest.fixture(scope="module")
def agent(cluster):
    return cluster.join("node-a")


@pytest.fixture(scope="module")
def admin(cluster, agent):
    home, address = cluster.directory / "admin", f"--addr={agent.address}"
    terminal = Terminal(home, cluster.plane.kubeconfig, address)
    terminal.plugin("deploy", "hello", "--image", cluster.image)
    return terminal


@pytest.fixture
def user(cluster, agent, tmp_path):
    """Logs in with a built-in role in `shop`, which no controller aggregates here."""

    def log_in(name, *levels):
        cluster.kubectl("create", "serviceaccount", name)
        token = cluster.kubectl("create", "token", name)
        shop = cluster.kubectl.within("shop")
        for level in levels:
            parts = f"--selector=rbac.authorization.k8s.io/aggregate-to-{level}"
            for role in {it["metadata"]["name"] for it in shop.get("clusterroles", parts)["items"]}:
                if role != "view":
                    grant = (f"--clusterrole={role}", f"--serviceaccount=default:{name}")
                    shop("create", "rolebinding", f"{name}-{role}", *grant)
        kubeconfig = cluster.plane.write_kubeconfig(name, token.strip())
        terminal = Terminal(tmp_path / name, kubeconfig, f"--addr={agent.address}")
        terminal.run("kubectl", "config", "set-context", "--current", "--namespace=shop")
        may = ("kubectl", "auth", "can-i", "--quiet", "patch" if "edit" in levels else "list", "fn")
        wait_for("the roles to work", lambda: terminal.run(*may, code=None).returncode == 0)
        return terminal

    return log_in


@pytest.fixture
def pod(cluster):
    """Makes a pod of the release, with the status that a kubelet would write."""

    def make(name, component, node, **status):
        labels = {"name": "corelane", "instance": "corelane", "component": component}
        labels = {f"app.kubernetes.io/{key}": value for key, value in labels.items()}
        container = {"name": component, "image": "never-runs", "args": ["--exclusive-cores"]}
        spec = {"nodeName": node, "serviceAccountName": "corelane-agent", "containers": [container]}
        metadata = {"name": name, "labels": labels}
        cluster.system.apply(
            {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec}
        )
        ready = {"type": "Ready", "status": str("containerStatuses" not in status)}
        patch = json.dumps({"status": {"phase": "Running", "conditions": [ready], **status}})
        cluster.system("patch", "pod", name, "--subresource=status", f"--patch={patch}")

    yield make
    cluster.system("delete", "pods", "--selector=app.kubernetes.io/name", "--force")


@contextmanager
def without_invoke(cluster):
    def set_verbs(verbs):
        patch = json.dumps([{"op": "replace", "path": "/rules/0/verbs", "value": verbs}])
        cluster.kubectl("patch", "clusterrole", "corelane-cli", "--type=json", f"--patch={patch}")

    verbs = cluster.kubectl.get("clusterrole", "corelane-cli")["rules"][0]["verbs"]
    set_verbs([verb for verb in verbs if verb != "invoke"])
    try:
        yield
    finally:
        set_verbs(verbs)


def test_an_admin_needs_nothing_but_the_chart(admin):
    assert admin.plugin("invoke", "hello", "--path=/echo", "-d", "@-", stdin="Ada").stdout == "Ada"
    assert "default/hello" in admin.plugin("record").stdout
    (admin.home / "trace.csv").write_text("arrival,function,duration\n0,hello,0.01\n")
    for protocol in "grpc", "http":
        assert admin.json("bench", "--trace=trace.csv", "--protocol", protocol)["runs"]


def test_help_has_the_name_that_was_typed(admin):
    assert "Usage: kubectl corelane invoke" in admin.plugin("invoke", "--help").stdout
    assert "Usage: corelane invoke" in admin.run("corelane", "invoke", "--help").stdout


def test_only_the_command_line_chooses_the_cluster(cluster, admin):
    with closed_port() as address:
        node = {"CORELANE_ADDR": address, "CORELANE_TOKEN": "x"}
        call = ("corelane", "invoke", "hello")
        assert address in admin.run(*call, code=4, **node).stderr
        for flag in "--kube", "--context=test", f"--kubeconfig={cluster.plane.kubeconfig}":
            admin.run(*call, flag, *admin.flags, CORELANE_CA="nothing", **node)
        assert "no agent is ready" in admin.run(*call, "--kube", code=4, **node).stderr
    assert "typo" in admin.plugin("invoke", "hello", "--context=typo", code=2).stderr
    assert "absent" in admin.plugin("invoke", "hello", code=2, KUBECONFIG="absent").stderr
    admin.plugin("invoke", "hello", KUBECONFIG=f"absent:{cluster.plane.kubeconfig}")


def test_a_login_plugin_and_the_proxy_variables_are_followed(cluster, admin, tmp_path):
    version = "client.authentication.k8s.io/v1"
    login = {"apiVersion": version, "kind": "ExecCredential"}
    login["status"] = {"token": cluster.plane.token}
    plugin = {"apiVersion": version, "command": "echo", "args": [json.dumps(login)]}
    config = json.loads(cluster.plane.kubeconfig.read_text())
    config["users"][0]["user"] = {"exec": plugin | {"interactiveMode": "Never"}}
    (kubeconfig := tmp_path / "kubeconfig").write_text(json.dumps(config))
    with closed_port() as address:
        variables = {"KUBECONFIG": kubeconfig, "HTTPS_PROXY": f"http://{address}"}
        admin.plugin("invoke", "hello", NO_PROXY="127.0.0.1", **variables)
        error = admin.plugin("invoke", "hello", code=4, **variables).stderr
    assert "cannot reach the API server" in error


def test_no_token_goes_to_a_node_that_the_cluster_does_not_vouch_for(admin, cluster):
    impostor = cluster.plane.url.removeprefix("https://")
    error = admin.run("kubectl", "corelane", "invoke", "hello", "--addr", impostor, code=6).stderr
    assert "invalid peer certificate" in error


def test_no_token_of_the_cluster_leaves_in_the_clear(admin):
    with closed_port() as address:
        # The CLI does not take this for loopback, though it leads there.
        exposed = address.replace("127.0.0.1", "http://0.0.0.0")
        call = ("kubectl", "corelane", "invoke", "hello", "--addr", exposed)
        assert "in the clear" in admin.run(*call, code=2).stderr


def test_an_editor_is_told_each_grant_and_gains_nothing_elsewhere(cluster, admin, user):
    editor = user("editor", "view", "edit")
    assert "shop/cart is ready" in editor.plugin("deploy", "cart", "--image", cluster.image).stdout
    forwarded = ("kubectl", "corelane", "invoke", "cart")
    editor.follow_advice(cluster.kubectl, *forwarded, *editor.flags)
    assert editor.json("invoke", "cart")["function"] == "shop/cart"
    assert "shop/cart" in editor.plugin("record").stdout

    assert "serviceaccounts/token" in editor.plugin("invoke", "default/hello", code=6).stderr
    assert "every namespace" in editor.plugin("record", "-A", code=6).stderr
    assert "`edit`" in editor.plugin("deploy", "default/a", "--image=a", code=6).stderr
    unbound = ("invoke", "cart", "--service-account=unbound")
    editor.run("kubectl", "create", "serviceaccount", "unbound")
    error = editor.plugin(*unbound, "--context=test", code=6).stderr
    assert "kubectl --context test create" in error and "--serviceaccount shop:unbound" in error

    command = ("kubectl", "corelane", "exec", "cart", *editor.flags)
    error = editor.run(*command, "--service-account=corelane-cli", "--", "absent", code=6).stderr
    assert "corelane-cli may not exec" in error and "--clusterrole corelane-exec" in error
    editor.follow_advice(cluster.kubectl, *command, "--", "absent")
    assert "absent" in editor.run(*command, "--", "absent", code=None).stderr

    editor.follow_advice(cluster.kubectl, *forwarded)
    assert "no agent is ready" in editor.run(*forwarded, code=4).stderr


def test_a_viewer_gets_no_token(user):
    error = user("viewer", "view").plugin("invoke", "cart", code=6).stderr
    assert "may not create serviceaccounts/token for shop/corelane-cli" in error


def test_the_borrowed_roles_hold_nothing_that_edit_lacks(cluster):
    def rights(*roles):
        rules = [it for role in roles for it in cluster.kubectl.get("clusterrole", role)["rules"]]
        return {(kind, verb) for it in rules for kind in it["resources"] for verb in it["verbs"]}

    edit = rights("corelane-view", "corelane-edit", "corelane-invoke")
    assert rights("corelane-cli", "corelane-exec") <= edit


def test_deploy_sets_what_is_given_and_unsets_what_no_longer_is(cluster, admin):
    cluster.kubectl("create", "secret", "generic", "db", "--from-literal=PASSWORD=hunter2")
    deploy = ("deploy", "full", "--image", cluster.image)
    options = ["-e", "A=b=c", "--env-from-secret=db", "--memory=128Mi", "--timeout=90s", "--public"]
    spec = admin.json(*deploy, *options, "--max-sandboxes=2", "--", "probe")["spec"]
    assert (spec["memory"], spec["timeout"], spec["access"]) == ("128Mi", "90s", "Public")
    assert (spec["maxSandboxes"], spec["command"]) == (2, ["probe"])
    env = json.loads(admin.plugin("invoke", "full", "--path=/info").stdout)["env"]
    assert (env["A"], env["PASSWORD"]) == ("b=c", "hunter2")

    spec = admin.json(*deploy, "--no-wait")["spec"]
    assert (spec["memory"], spec["access"], "env" in spec) == ("256Mi", "Authenticated", False)
    assert "spec.memory" in admin.plugin(*deploy, "--memory=lots", code=2).stderr


def test_deploy_keeps_what_others_have_set_unless_forced(cluster, admin):
    env = [{"name": "THEIRS", "value": "1"}]
    theirs = {"apiVersion": "corelane.dev/v1alpha1", "kind": "Function"}
    spec = {"image": f"{cluster.image}-old", "env": env, "memory": "64Mi"}
    cluster.kubectl.apply(theirs | {"metadata": {"name": "shared"}, "spec": spec})
    cluster.kubectl("annotate", "function", "shared", "corelane.dev/restartedAt=once")
    deploy = ("deploy", "shared", "--no-wait", "--image", cluster.image)

    error = admin.plugin(*deploy, "-e", "OURS=2", "--memory=128Mi", code=2).stderr
    assert "spec.env" in error and "spec.memory" in error and "--force" in error
    assert cluster.kubectl.get("function", "shared")["spec"].items() >= spec.items()
    assert admin.json(*deploy)["spec"].items() >= (spec | {"image": cluster.image}).items()
    forced = admin.json(*deploy, "-e", "OURS=2", "--force")["spec"]
    assert (forced["env"], forced["memory"]) == ([{"name": "OURS", "value": "2"}], "64Mi")
    cluster.kubectl("delete", "function", "shared")


def test_deploying_again_follows_a_tag_that_moved(cluster, admin, tmp_path):
    images = []
    for build in "1", "2":
        files = oci.programs(tools.binary("probe"))
        layout = oci.build(tmp_path / build, [files], Entrypoint=["probe"], Env=[f"B={build}"])
        image = cluster.public.push(layout, "moving:latest")
        images.append(admin.json("deploy", "moving", "--image", image)["status"]["image"])
    assert images[0] != images[1]


def test_a_failed_deploy_shows_the_reason_and_the_last_log_lines(cluster, admin):
    deploy = ("deploy", "flawed", "--image", cluster.image)
    admin.plugin(*deploy)
    error = admin.plugin(*deploy, "-e", "PROBE_CRASH=no \x1b[2Jdatabase", code=3).stderr
    assert "(StartFailed)" in error and "database" in error and "\x1b" not in error
    assert "still takes its calls" in error
    assert "(InvalidReference)" in admin.plugin(*deploy, "--env-from-secret=no", code=3).stderr
    never = ("-e", "PROBE_NEVER_LISTEN=1", "--startup-timeout=1h", "--wait=100ms")
    assert "not ready after 100ms" in admin.plugin(*deploy, *never, code=5).stderr
    cluster.kubectl("delete", "function", "flawed")


def test_doctor_finds_the_socket_the_cpu_manager_and_a_lost_right(cluster, admin, pod):
    crash = "corelane-agent: cannot reach containerd at /run/a.sock: No such file or directory"
    status = {"name": "agent", "image": "a", "imageID": "", "ready": False, "restartCount": 1}
    status["lastState"] = {"terminated": {"exitCode": 1, "message": crash}}
    pod("operator", "operator", "node-a")
    pod("crashing", "agent", "node-b", containerStatuses=[status])

    def faults_with_rbac():
        faults = {it["check"]: it for it in admin.findings(level="fault", code=1)}
        return "rbac" in faults and faults

    with without_invoke(cluster):
        faults = wait_for("the lost right to show", faults_with_rbac)
    assert faults.keys() == {"containerd", "cpu-manager", "rbac"}
    assert faults["containerd"]["nodes"] == ["node-b"]
    assert "agent.containerdSocket" in faults["containerd"]["fix"]
    assert "cpuManagerPolicy: static" in faults["cpu-manager"]["fix"]
    assert f"--namespace {NAMESPACE} --reuse-values" in faults["rbac"]["fix"]


def test_each_unreachable_node_is_named(admin, pod):
    # There are no such Nodes, so the API server has no kubelet to dial.
    for node in "gone-1", "gone-2":
        pod(node, "agent", node)
    plugin = ("kubectl", "corelane")
    report = admin.run(*plugin, "doctor", code=1).stdout
    assert "gone-1: " in report and "gone-2: " in report
    assert "on gone-2" in admin.run(*plugin, "invoke", "hello", "--node=gone-2", code=4).stderr
    assert "add --node" in admin.run(*plugin, "record", code=2).stderr
