"""What users stored with 0.1.0 still opens, and means what it did."""

import base64
import csv
import json
import shutil
import subprocess
import urllib.request

import pytest
import yaml

from harness import tools
from harness.chart import CHART
from harness.cli import corelane
from harness.daemons import wait_for
from harness.network import private_network
from harness.operated import operated
from harness.resources import function
from releases import DIRECTORY

SAMPLES = DIRECTORY / "0.1.0"


def sample(name):
    return json.loads((SAMPLES / name).read_text())


def rows(text):
    return list(csv.DictReader(text.splitlines()))


def like(old, new):
    """`new` without the fields that it has gained."""
    if isinstance(old, dict) and isinstance(new, dict):
        return {key: like(old[key], new[key]) for key in old if key in new}
    if isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        return [like(*pair) for pair in zip(old, new, strict=True)]
    return new


@pytest.fixture
def no_route():
    """The samples name a registry, which must not be asked."""
    with private_network():
        yield


def test_manifests_keep_their_revision_ids(no_route, serve):
    node, ids = serve(), sample("revision-ids.json")
    node.write((SAMPLES / "resources.yaml").read_text())
    node.wait("the functions", lambda: all(map(node.status, ids)))
    assert {name: node.status(name)["serving"] for name in ids} == ids


def restore(cluster, stored):
    """Straight into etcd, since revision ids depend on UIDs and the API server makes its own."""
    flag = "--listen-client-urls="
    (etcd,) = (it.removeprefix(flag) for it in cluster.plane.etcd.command if flag in it)
    folders = {
        "Function": "corelane.dev/functions",
        "FunctionPolicy": "corelane.dev/functionpolicies",
        "Secret": "secrets",
        "ConfigMap": "configmaps",
    }
    for resource in stored:
        metadata = resource["metadata"] | {"resourceVersion": ""}
        path = [folders[resource["kind"]], metadata.get("namespace"), metadata["name"]]
        # With no status, the operator must work it out anew.
        value = {key: it for key, it in resource.items() if key != "status"}
        put = {
            "key": "/registry/" + "/".join(filter(None, path)),
            "value": json.dumps(value | {"metadata": metadata}),
        }
        body = json.dumps({key: base64.b64encode(it.encode()).decode() for key, it in put.items()})
        urllib.request.urlopen(f"{etcd}/v3/kv/put", body.encode()).close()


def test_a_cluster_keeps_its_resources_and_revisions_and_rolls_nothing_out(no_route, tmp_path):
    stored = sample("cluster.json")
    with operated(tmp_path) as cluster:
        cluster.operator.terminate()
        cluster.kubectl("create", "namespace", "media")
        restore(cluster, stored)

        def kept():
            found = cluster.system.get("secrets", "--field-selector=type=corelane.dev/revision")
            return found["items"]

        before = kept()
        assert len(before) == 4
        cluster.operator.start()
        for old in (it for it in stored if it["kind"] == "Function"):
            name = "{namespace}/{name}".format(**old["metadata"])
            status = wait_for(name, lambda name=name: cluster.status(name))
            for field in "revision", "latestRevision", "image":
                assert status[field] == old["status"][field]
        # It would have saved any that differs from what the resources now resolve to.
        assert kept() == before

        again = ["--server-side", "--dry-run=server", f"--filename={SAMPLES / 'resources.yaml'}"]
        applied = json.loads(cluster.kubectl.within("")("apply", *again, "--output=json"))
        old, new = (
            {it["metadata"]["name"]: it["spec"] for it in resources if "spec" in it}
            for resources in (stored, applied["items"])
        )
        assert like(old, new) == old


def test_helm_values_need_no_later_default(tmp_path):
    chart = shutil.copytree(CHART, tmp_path / "chart")
    shutil.copy(SAMPLES / "values.yaml", chart)
    text = subprocess.check_output([tools.program("helm"), "template", chart], text=True)
    made = {it["kind"]: it for it in yaml.safe_load_all(text) if it}
    assert {"Ingress", "HTTPRoute", "PodMonitor", "PrometheusRule"} <= made.keys()
    assert (made["PriorityClass"]["value"], made["Deployment"]["spec"]["replicas"]) == (5000, 2)
    assert made["DaemonSet"]["metadata"]["name"] == "lanes-agent"
    agent, operator = (
        made[kind]["spec"]["template"]["spec"]["containers"][0]
        for kind in ("DaemonSet", "Deployment")
    )
    assert agent["image"] == operator["image"] == "registry.example.com/corelane:0.1.0"
    assert agent["resources"]["limits"] == {"cpu": "500m", "memory": "8Gi"}
    assert set(agent["args"]) >= {
        "--containerd-socket=/run/k3s/containerd/containerd.sock",
        "--image-credential-provider-config=/etc/providers.yaml",
        "--cores=4",
        "--exclusive-cores",
        "--drain-delay=5s",
        "--drain-timeout=600s",
        "--max-connections=4096",
        "--idle-timeout=11m",
        "--access-cache-time=1m",
        "--allow-cleartext",
        "--domain=fn.example.com",
    }
    assert set(operator["args"]) >= {
        "--token-namespace=media",
        "--token-renewal=15m",
        "--certificate-lifetime=48h",
        "--certificate-name=calls.example.com",
        "--insecure-registry=registry.example.com:5000",
        "--unpinned-registry=mirror.example.com",
    }


def test_the_saved_warm_state_warms_a_node_and_teaches_it(serve):
    old = sample("succession.json")["functions"]
    node = serve(*map(function, old))
    node.stop()
    file = shutil.copy(SAMPLES / "succession.json", node.state_dir / "succession.json")
    node.start()
    assert [node.status(name)["warmSandboxes"] for name in old] == [1, 1, 1, 1]
    file.unlink()
    node.stop()

    def learned(entry):
        estimates = entry["estimates"]
        classes = {(it["route"], it["size"]): it["durations"] for it in estimates["classes"]}
        return estimates["recent"], classes

    new = json.loads(file.read_text())["functions"]
    assert [learned(new[name]) for name in old] == [learned(it) for it in old.values()]


@pytest.mark.parametrize(("name", "calls"), [("recorded.csv", 8), ("burst.csv", 22)])
def test_a_trace_keeps_every_value(tmp_path, name, calls):
    copy = tmp_path / "copy.csv"
    trace = ["--cores=1", f"--trace={SAMPLES / name}", f"--save-trace={copy}"]
    (run,) = json.loads(corelane("simulate", *trace, "--strategy=FC", "--json=-"))["runs"]
    assert run["overall"]["calls"] == calls
    old = rows((SAMPLES / name).read_text())
    assert like(old, rows(copy.read_text())) == old


def test_saved_runs_keep_every_value(tmp_path):
    files = [SAMPLES / "bench.json", SAMPLES / "simulated.json"]
    report = corelane("report", *files, "--json=-", f"--save={tmp_path / 'copy.json'}")
    bench, simulated = json.loads(report)["runs"]
    assert (bench["label"], bench["overall"]["calls"]) == ("bench", 4)
    assert bench["overall"]["response_seconds"]["max"] == pytest.approx(0.014667)
    assert bench["functions"]["default/plain"]["stretch"]["max"] == pytest.approx(1.542, abs=1e-3)
    assert (simulated["overall"]["calls"], simulated["moved_calls"]) == (22, 7)
    old = [run for file in files for run in sample(file.name)["runs"]]
    assert like(old, json.loads((tmp_path / "copy.json").read_text())["runs"]) == old


@pytest.mark.parametrize("reason", ["WaitedTooLong", "OfALaterRelease"])
def test_saved_runs_keep_a_reason_that_this_release_does_not_know(tmp_path, reason):
    """The simulator of 0.1.0 said WaitedTooLong for QueueTimeout."""
    old, file, copy = sample("simulated.json"), tmp_path / "old.json", tmp_path / "copy.json"
    old["runs"][0]["reasons"] = [reason]
    old["runs"][0]["sequences"][0][0] |= {"start_micros": None, "failure": 0}
    file.write_text(json.dumps(old))
    (run,) = json.loads(corelane("report", file, "--json=-", f"--save={copy}"))["runs"]
    assert (run["overall"]["calls"], run["failures"]) == (22, {reason: 1})
    assert like(old, json.loads(copy.read_text())) == old


def test_idle_times_are_not_measured_again(serve, tmp_path):
    node, idle = serve(function("plain")), shutil.copy(SAMPLES / "idle.csv", tmp_path)
    burst = ["--cores=1", "--intensity=600", "--window=100ms", "--function=default/plain"]
    corelane("bench", f"--addr={node.address}", *burst, f"--idle={idle}", f"--save={idle}.json")
    (run,) = json.loads((tmp_path / "idle.csv.json").read_text())["runs"]
    assert run["functions"] == [{"name": "default/plain", "idle_micros": 9511}]
