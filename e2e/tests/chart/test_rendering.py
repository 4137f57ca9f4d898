"""What the chart renders and refuses. It needs no cluster."""

import re
import tomllib

import pytest

from harness import tools
from harness.chart import CHART, objects, template


def pod(kind, *flags):
    (workload,) = (each for each in objects(*flags) if each["kind"] == kind)
    return workload["spec"]["template"]["spec"]


def test_it_renders_the_same_each_time_and_holds_no_secret():
    assert objects() == objects()
    assert "Secret" not in {each["kind"] for each in objects()}


def test_the_default_tag_is_the_version_of_the_programs():
    manifest = tomllib.loads((tools.ROOT / "Cargo.toml").read_text())
    version = manifest["workspace"]["package"]["version"]
    assert pod("DaemonSet")["containers"][0]["image"] == f"corelane:{version}"


@pytest.mark.parametrize("flag", ["--set=image.tag=20260101", "--set-json=image.tag=20260101"])
def test_a_tag_may_look_like_a_number(flag):
    assert pod("Deployment", flag)["containers"][0]["image"] == "corelane:20260101"


def test_the_longest_release_name_gives_valid_and_distinct_names():
    names = [(each["kind"], each["metadata"]["name"]) for each in objects(release="r" * 53)]
    assert len(set(names)) == len(names)
    assert max(len(name) for _, name in names) <= 63


def test_shared_cores_are_requested_and_not_limited():
    (agent,) = pod("DaemonSet", "--set=agent.cores=4,agent.memory=8Gi")["containers"]
    assert agent["resources"] == {
        "requests": {"cpu": "4", "memory": "8Gi"},
        "limits": {"memory": "8Gi"},
    }


def test_an_agent_may_drain_for_longer_than_any_call_runs():
    definition = (CHART / "definitions" / "functions.yaml").read_text()
    longest = max(map(int, re.findall(r"duration\('(\d+)h'\)", definition))) * 3600
    spec = pod("DaemonSet")
    (agent,) = spec["containers"]
    drain = int(re.search(r"--drain-timeout=(\d+)s", " ".join(agent["args"]))[1])
    assert longest < drain < spec["terminationGracePeriodSeconds"]
    assert agent["livenessProbe"]["terminationGracePeriodSeconds"] == 60


def test_an_agent_tolerates_no_taint_that_would_keep_karpenter_from_draining_it():
    assert [it["key"] for it in pod("DaemonSet")["tolerations"]] == ["corelane.dev/dedicated"]


def test_the_log_level_is_in_the_variable_that_the_agent_reads():
    (agent,) = pod("DaemonSet", "--set=agent.logLevel=debug")["containers"]
    assert {"name": "CORELANE_LOG", "value": "debug"} in agent["env"]


def test_another_socket_is_mounted_by_its_folder():
    socket = "/run/k3s/containerd/containerd.sock"
    spec = pod("DaemonSet", f"--set=agent.containerdSocket={socket}")
    assert f"--containerd-socket={socket}" in spec["containers"][0]["args"]
    assert spec["volumes"][0]["hostPath"]["path"] == "/run/k3s/containerd"


def test_a_domain_reaches_both_programs_and_gets_a_route():
    flags = ["--set=domain=fn.example,httpRoute.enabled=true,httpRoute.parentRefs[0].name=a"]
    for kind in ("DaemonSet", "Deployment"):
        assert "--domain=fn.example" in pod(kind, *flags)["containers"][0]["args"]
    _, hosts = (each["spec"] for each in objects(*flags) if each["kind"] == "HTTPRoute")
    assert hosts["hostnames"] == ["*.fn.example"]
    assert hosts["rules"][0]["matches"] == [{"path": {"type": "PathPrefix", "value": "/"}}]


def test_a_registry_authority_is_where_the_operator_is_told_to_look():
    flag = "--set=operator.registries.ca=PEM"
    (config,) = (each for each in objects(flag) if each["kind"] == "ConfigMap")
    ((file, content),) = config["data"].items()
    (operator,) = pod("Deployment", flag)["containers"]
    assert content == "PEM"
    assert f"--registry-ca={operator['volumeMounts'][0]['mountPath']}/{file}" in operator["args"]


def test_own_certificates_are_where_the_agent_is_told_to_look():
    flag = "--set=tls.secretName=mine,tls.gateways.ca=PEM,tls.gateways.names={edge}"
    spec = pod("DaemonSet", flag)
    (agent,) = spec["containers"]
    mounts = {mount["name"]: mount["mountPath"] for mount in agent["volumeMounts"]}
    volumes = {volume["name"]: volume for volume in spec["volumes"]}
    named = {(each["kind"], each["metadata"]["name"]): each for each in objects(flag)}
    assert f"--tls-key={mounts['tls']}/tls.key" in agent["args"]
    assert volumes["tls"]["secret"]["secretName"] == "mine"
    assert f"--gateway-ca={mounts['gateways']}/ca.crt" in agent["args"]
    assert named["ConfigMap", volumes["gateways"]["configMap"]["name"]]["data"] == {"ca.crt": "PEM"}
    (subject,) = named["ClusterRoleBinding", "corelane-gateways"]["subjects"]
    assert subject["name"] == "corelane:gateway:edge"


def test_cleartext_is_taken_only_when_asked_for():
    for flags in (), ("--set=tls.required=false",):
        assert ("--allow-cleartext" in pod("DaemonSet", *flags)["containers"][0]["args"]) == bool(
            flags
        )


@pytest.mark.parametrize(
    ("setting", "cause"),
    [
        ("tls.lifetime=7d", "/tls/lifetime"),
        ("tls.gateways.names={edge}", "needs tls.gateways.ca"),
        ("agent.core=2", "'core' not allowed"),
        ("agent.cores=0-3", "/agent/cores"),
        ("agent.memory=2GB", "/agent/memory"),
        ("agent.containerdSocket=unix:///run/containerd.sock", "/agent/containerdSocket"),
        ("agent.exclusiveCores=true", "needs agent.cores"),
        ("agent.credentialProviders.config=/etc/a.yaml", "needs binDir"),
        ("identity.namespaces={default}", "must not list the release's namespace"),
        ("identity.serviceAccounts.media={a}", "does not list"),
        ("domain=*.example.com", "/domain"),
        ("agent.terminationGracePeriodSeconds=45", "must exceed agent.drainDelaySeconds"),
    ],
)
def test_a_bad_value_is_refused_by_name(setting, cause):
    done = template(f"--set={setting}")
    assert done.returncode and cause in done.stderr


@pytest.mark.parametrize("kind", ["DaemonSet", "Deployment"])
def test_logs_are_json_unless_text_is_chosen(kind):
    for flags, value in ([], "json"), (["--set=logFormat=text"], "text"):
        env = pod(kind, *flags)["containers"][0]["env"]
        assert {"name": "CORELANE_LOG_FORMAT", "value": value} in env
