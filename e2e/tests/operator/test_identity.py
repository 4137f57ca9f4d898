"""Functions' ServiceAccounts, against the real API server."""

import base64
import json
import uuid
from pathlib import Path

import pytest

from harness import footprint, images, tools
from harness.chains import chain
from harness.daemons import wait_for
from harness.providers import Provider
from harness.resources import function, policy

MOUNT = {"path": "/var/run/secrets/cloud", "serviceAccountToken": {"audience": "cloud.example"}}
FILE = "/read?path=/var/run/secrets/cloud/token"


@pytest.fixture(scope="module", autouse=True)
def tenants(module_cluster):
    """The chart lists `media` and `narrow`. The operator is told of `unbound` too."""
    cluster = module_cluster
    for namespace in ("media", "narrow", "unbound", "unlisted"):
        cluster.kubectl("create", "namespace", namespace)
        cluster.kubectl.within(namespace)("create", "serviceaccount", "worker")
    values = ["--set=identity.namespaces={media,narrow}"]
    values += ["--set=identity.serviceAccounts.narrow={other}", "--set=identity.renewal=1s"]
    cluster.system.helm("upgrade", "corelane", tools.ROOT / "charts" / "corelane", *values)
    pod = cluster.system.get("deployment", "corelane-operator")["spec"]["template"]["spec"]
    flags = [it for it in pod["containers"][0]["args"] if it.startswith("--token-")]
    cluster.operator.terminate()
    cluster.operator.command += [*flags, "--token-namespace=unbound"]
    cluster.operator.start()


def deploy(cluster, name, reason="Started", image=None, **spec):
    resource = function(name, image or cluster.image, **spec)
    cluster.kubectl.within(resource["metadata"]["namespace"]).apply(resource)
    return cluster.wait(name, reason)


def review(cluster, token, audience):
    """Whom the API server takes the token's holder for."""
    request = {"apiVersion": "authentication.k8s.io/v1", "kind": "TokenReview"}
    request["spec"] = {"token": token, "audiences": [audience]}
    reply = cluster.kubectl("create", "-f-", "-ojson", stdin=json.dumps(request))
    return json.loads(reply)["status"].get("user", {}).get("username")


def test_a_token_is_accepted_for_its_audience_also_after_rotation(cluster, agent):
    status = deploy(cluster, "media/holder", serviceAccountName="worker", mounts=[MOUNT])
    first = agent.call("media/holder", FILE).json

    def rotated():
        later = agent.call("media/holder", FILE).json
        return later if later["content"] != first["content"] else None

    later = wait_for("a new token", rotated)
    assert later["instance"] == first["instance"]
    assert cluster.status("media/holder")["revision"] == status["revision"]
    for token in (first["content"], later["content"]):
        assert review(cluster, token, "cloud.example") == "system:serviceaccount:media:worker"
        assert review(cluster, token, "corelane") is None


def test_a_frozen_sandbox_gets_its_new_token(cluster, agent):
    mark = uuid.uuid4().hex
    deploy(cluster, "media/frozen", serviceAccountName="worker", mounts=[MOUNT], args=[mark])
    process = process_with(mark.encode())
    sandboxes = footprint.sandboxes(agent)
    (sandbox,) = (it for it in sandboxes if int(process.name) in footprint.members(it))
    wait_for("it to freeze", lambda: footprint.is_frozen(sandbox))
    file = process / "root/var/run/secrets/cloud/token"
    first = file.read_text()
    wait_for("a new token", lambda: file.read_text() != first)
    assert footprint.is_frozen(sandbox)
    assert agent.call("media/frozen", f"/write?path={MOUNT['path']}/token").json["error"]


def process_with(argument):
    """The /proc folder of the probe that was given this argument."""

    def is_it(process):
        try:
            return (process / "cmdline").read_bytes() == b"probe\0" + argument + b"\0"
        except OSError:
            return False

    return next(filter(is_it, Path("/proc").glob("[0-9]*")))


def test_no_token_is_in_a_status_a_log_or_a_stored_revision(cluster, agent):
    image = cluster.public.push(images.busybox(), "busybox:1")
    command = ["busybox", "sh", "-c", f"echo has $(busybox cat {MOUNT['path']}/token); exit 1"]
    spec = {"serviceAccountName": "worker", "mounts": [MOUNT]}
    deploy(cluster, "media/quiet", **spec)
    secrets = cluster.system.get("secrets")["items"]
    stored = b"".join(base64.b64decode(it) for each in secrets for it in each["data"].values())
    assert b"cloud.example" in stored
    header = agent.call("media/quiet", FILE).json["content"].split(".")[0]
    assert header not in stored.decode(errors="replace")
    assert header not in cluster.operator.output + agent.program.output
    status = deploy(cluster, "media/loud", "StartFailed", image, command=command, **spec)
    assert status["Ready"]["message"].endswith("has ***")


@pytest.mark.parametrize(
    ("namespace", "cause"),
    [
        ("unlisted", "identity.namespaces does not list unlisted"),
        ("unbound", "RBAC does not let the operator"),
        ("narrow", "RBAC does not let the operator"),
    ],
)
def test_there_is_no_token_where_the_chart_grants_none(cluster, agent, namespace, cause):
    name = f"{namespace}/holder"
    status = deploy(cluster, name, "TokenUnavailable", serviceAccountName="worker", mounts=[MOUNT])
    assert cause in status["Ready"]["message"]
    wait_for("the node to have it", lambda: agent.status(name))
    refused = agent.call(name)
    assert (refused.status, refused.error, refused.not_started) == (503, "TokenUnavailable", True)


def test_an_account_is_sought_only_in_the_functions_own_namespace(cluster, agent):
    cluster.system.get("serviceaccount", "corelane-operator")
    spec = {"serviceAccountName": "corelane-operator", "mounts": [MOUNT]}
    status = deploy(cluster, "media/hopeful", "TokenUnavailable", **spec)
    assert "the ServiceAccount does not exist" in status["Ready"]["message"]
    cluster.kubectl.within("media")("create", "serviceaccount", "corelane-operator")
    cluster.wait("media/hopeful")
    token = agent.call("media/hopeful", FILE).json["content"]
    user = review(cluster, token, "cloud.example")
    assert user == "system:serviceaccount:media:corelane-operator"


def test_another_namespace_is_called_only_with_the_grant(cluster, agent):
    deploy(cluster, "media/target")
    deploy(cluster, "media/open", access="Public")
    for name in ("unlisted/granted", "unbound/namesake"):
        deploy(cluster, name, serviceAccountName="worker")
    deploy(cluster, "unlisted/plain")
    binding = ["--clusterrole=corelane-invoke", "--serviceaccount=unlisted:worker"]
    cluster.kubectl.within("media")("create", "rolebinding", "callers", *binding)

    def outcome(caller, target):
        reply = agent.call(caller, chain(target))
        return reply.status, reply.headers["Child-Error"]

    wait_for("the grant", lambda: outcome("unlisted/granted", "media/target") == (200, None))
    assert outcome("unlisted/plain", "unlisted/granted") == (200, None)
    assert outcome("unlisted/plain", "media/open") == (200, None)
    for caller in ("unlisted/plain", "unbound/namesake"):
        for target in ("media/target", "media/missing"):
            assert outcome(caller, target) == (403, "PermissionDenied")
    assert outcome("unlisted/granted", "unbound/namesake") == (403, "PermissionDenied")


def test_a_node_pins_the_tag_that_only_its_provider_can_read(cluster, agent, tmp_path):
    provider = Provider(tmp_path, cluster.private.address)
    provider.give(cluster.private.credentials)
    agent.program.terminate()
    agent.program.command += provider.flags
    agent.program.start()
    image = cluster.private.push(images.probe(), "lent:1")
    deploy(cluster, "media/lent", "ImagePullFailed", image)
    assert provider.asked_about == []

    grant = {"registries": [cluster.private.address], "namespaces": ["media"]}
    cluster.kubectl.apply(policy(credentialProviders=[grant]))
    (manifest,) = json.loads((images.probe() / "index.json").read_text())["manifests"]
    pinned = f"{image}@{manifest['digest']}"
    assert cluster.wait("media/lent")["image"] == pinned
    assert agent.call("media/lent").status == 200
    assert deploy(cluster, "media/by-digest", image=pinned)["image"] == pinned
    deploy(cluster, "unlisted/lent", "ImagePullFailed", pinned)
