"""The kubelet's static CPU manager, under both cgroup drivers."""

import json

import pytest

from harness.daemons import wait_for
from harness.guest import CPUS

STATIC = {"cpuManagerPolicy": "static", "reservedSystemCPUs": "0"}


def granted(cluster, pod, container):
    """The one CPU that the kubelet's own records give to that container."""
    state = json.loads(cluster.guest.run("cat /var/lib/kubelet/cpu_manager_state"))
    return int(state["entries"][pod["metadata"]["uid"]][container])


def cpus_in_use(tenant):
    calls = [tenant.release.send(tenant.key("app"), "/sleep?ms=1000") for _ in range(2 * CPUS)]
    return {cpu for call in calls for cpu in call.result().json["cpus"]}


def assert_inside_the_pod(release, driver):
    uid = release.agent()["metadata"]["uid"]
    pod = f"pod{uid.replace('-', '_')}.slice" if driver == "systemd" else f"/pod{uid}"
    cgroups = release.sandbox_cgroups()
    assert cgroups and all(cgroup.rpartition("/")[0].endswith(pod) for cgroup in cgroups)


@pytest.mark.parametrize("driver", ["systemd", "cgroupfs"])
def test_sandboxes_run_on_the_cores_that_the_kubelet_granted(cluster, release, install, driver):
    values = {"agent.cores": 1, "agent.exclusiveCores": True}
    tenant = install(values, cgroup_driver=driver, **STATIC)
    tenant.deploy("app")

    assert release.agent()["status"]["qosClass"] == "Guaranteed"
    assert cpus_in_use(tenant) == {granted(cluster, release.agent(), "hold")}
    assert_inside_the_pod(release, driver)
    exclusive = "--for=jsonpath={.status.coreMode}=exclusive"
    cluster.kubectl("wait", exclusive, "functionpolicy/default", "--timeout=5m")


def test_shared_cores_give_way_to_a_pod_that_is_granted_one(cluster, release, install):
    tenant = install(cgroup_driver="cgroupfs", **STATIC)
    tenant.deploy("app", memory="64Mi")
    wait_for("calls on every core", lambda: len(cpus_in_use(tenant)) == CPUS)
    assert_inside_the_pod(release, "cgroupfs")

    limits = {"cpu": 1, "memory": "64Mi"}
    container = {"name": "main", "image": cluster.kubelet.pause_image}
    spec = {"containers": [container | {"resources": {"limits": limits}}]}
    tenant.kubectl.apply(
        {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "other"}, "spec": spec}
    )
    try:
        tenant.kubectl("wait", "--for=condition=Ready", "pod/other", "--timeout=5m")
        rest = set(range(CPUS)) - {granted(cluster, tenant.kubectl.get("pod", "other"), "main")}
        wait_for("calls to leave that core", lambda: cpus_in_use(tenant) == rest)
    finally:
        tenant.kubectl("delete", "pod", "other", "--now")
