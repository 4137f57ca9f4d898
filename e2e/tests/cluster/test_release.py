"""helm upgrade and helm uninstall."""

from harness.daemons import wait_for


def test_an_upgrade_restores_the_crds_and_keeps_the_working_revision(cluster, release, tenant):
    tenant.deploy("app", env={"VERSION": 1})
    tenant.apply("app", env={"VERSION": 2, "PROBE_CRASH": "broken"})
    tenant.failure("app")
    crd = ("crd", "functions.corelane.dev")
    older = '[{"op": "remove", "path": "/spec/names/categories"}]'
    cluster.kubectl("patch", *crd, "--type=json", f"--patch={older}")
    pods = {pod["metadata"]["name"] for pod in release.kubectl.get("pods")["items"]}

    release.install({"agent.cores": 1, "operator.podLabels": {"upgraded": "yes"}})

    assert cluster.kubectl.get(*crd)["spec"]["names"]["categories"] == ["corelane"]
    wait_for("the old pods to go", lambda: pods.isdisjoint(release.kubectl("get", "pods").split()))
    assert tenant.call("app").json["env"]["VERSION"] == "1"
    cluster.kubectl("wait", "--for=jsonpath={.status.cores}=1", "fnpolicy/default", "--timeout=5m")


def test_uninstalling_leaves_no_sandbox_and_keeps_the_resources(cluster, release, install):
    tenant = install(release.values)
    tenant.deploy("app", minWarm=2)
    assert release.leftovers()

    release.uninstall()

    assert release.leftovers() == []
    assert tenant.kubectl.get("function", "app")["spec"]["minWarm"] == 2
    assert cluster.kubectl.get("functionpolicy", "default")
    kinds = "secrets,configmaps,leases,serviceaccounts,services"
    wait_for("the rest to go", lambda: "corelane" not in release.kubectl("get", kinds))

    release.install({})
    assert tenant.call("app").status == 200
