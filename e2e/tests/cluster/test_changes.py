"""Changes while serving."""

from harness import images, oci, tools
from harness.daemons import wait_for
from harness.guest import CPUS
from harness.metrics import gauges


def secret(name, **data):
    return {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": name}, "stringData": data}


def test_a_new_strategy_reorders_queued_calls_and_loses_none(cluster, release, tenant, set_policy):
    set_policy(strategy="FIFO")
    paths = {"long": "/sleep?ms=1500", "short": "/sleep?ms=1"}
    for name, path in paths.items():
        tenant.deploy(name, memory="64Mi")
        for _ in range(3):
            assert tenant.call(name, path).status == 200
    tenant.deploy("blocker", memory="64Mi", timeout="10m", env={"ROLE": "blocker"})
    pod = release.agent()
    blocker = "/sleep?ms=600000&log=holds-a-core"
    blockers = [release.send(tenant.key("blocker"), blocker) for _ in range(CPUS)]
    wait_for("every core to be taken", lambda: release.logs().count("holds-a-core") == CPUS)
    arrivals = ["long"] * 3 + ["short"] * 3
    queued = []
    for name in arrivals:
        queued.append(release.send(tenant.key(name), paths[name]))
        wait_for("the call to queue", lambda: gauges(release)["waiting_calls"] == len(queued))

    set_policy(strategy="SEPT")

    # With just one core free, the calls start strictly in the queue's order.
    probes = "$(grep -lx probe /proc/[0-9]*/comm 2>&- | sed s/comm/environ/)"
    pids = cluster.guest.run(f"grep -lz ^ROLE=blocker {probes} 2>&- | cut -d/ -f3").split()
    cluster.guest.run(f"kill -KILL {pids[0]}")
    starts = [call.result().json["start"] for call in queued]
    cluster.guest.run(f"kill -KILL {' '.join(pids[1:])}")
    assert [call.result().error for call in blockers] == ["Crashed"] * CPUS
    assert [name for _, name in sorted(zip(starts, arrivals, strict=True))] == arrivals[::-1]
    assert release.agent()["status"]["containerStatuses"] == pod["status"]["containerStatuses"]


def test_strategies_change_under_load(cluster, tenant, set_policy):
    tenant.deploy("work", memory="64Mi")
    with tenant.load("work", "/sleep?ms=300", callers=2 * CPUS):
        for strategy in "FIFO", "Shared", "RECT", "FC":
            set_policy(strategy=strategy)
            assert strategy in cluster.kubectl("get", "functionpolicy", "default")


def test_a_rollout_fails_no_call_and_removes_the_old_sandboxes(cluster, release, tenant):
    files = [oci.programs(tools.binary("probe"))]
    second = oci.build(images.DIRECTORY / "second", files, Entrypoint=["probe"], Env=["VERSION=2"])
    tenant.deploy("app")
    old = set(release.sandbox_cgroups())
    assert old

    with tenant.load("app", callers=1) as replies:
        tenant.deploy("app", image=cluster.registry.push(second, "probe:2"))

    versions = [reply.json["env"].get("VERSION", "1") for reply in replies]
    assert versions == sorted(versions) and set(versions) == {"1", "2"}
    assert not next(reply for reply in replies if "VERSION" in reply.json["env"]).cold
    wait_for("the old sandboxes to go", lambda: not old & set(release.sandbox_cgroups()))


def test_a_broken_rollout_displaces_nothing(tenant):
    tenant.deploy("app", env={"VERSION": 1})

    with tenant.load("app") as replies:
        tenant.apply("app", env={"VERSION": 2, "PROBE_CRASH": "no database"})
        failure = tenant.failure("app")

    assert (failure["status"], failure["reason"]) == ("False", "StartFailed")
    assert "no database" in failure["message"]
    assert {reply.json["env"]["VERSION"] for reply in replies} == {"1"}
    tenant.deploy("app", env={"VERSION": 3})
    assert tenant.call("app").json["env"]["VERSION"] == "3"


def test_a_secret_change_reaches_the_environment_and_the_mount(release, tenant):
    tenant.kubectl.apply(secret("db", PASSWORD="first-password"))
    db = {"name": "db"}
    tenant.deploy("app", envFrom=[{"secretRef": db}], mounts=[{"path": "/etc/db", "secret": db}])

    def passwords():
        mounted = tenant.call("app", "/read?path=/etc/db/PASSWORD").json["content"]
        return {mounted, tenant.call("app").json["env"]["PASSWORD"]}

    assert passwords() == {"first-password"}
    with tenant.load("app"):
        tenant.kubectl.apply(secret("db", PASSWORD="second-password"))
        wait_for("the new password", lambda: passwords() == {"second-password"})
    assert "-password" not in release.describe()


def test_a_private_image_needs_a_credential_in_each_namespace(cluster, install):
    owner, other = install(), install()
    image = cluster.private_registry.push(images.probe(), "probe:latest")
    owner.kubectl.apply(cluster.private_registry.pull_secret("registry"))
    owner.deploy("app", image=image, imagePullSecrets=[{"name": "registry"}])
    assert owner.call("app").status == 200

    # By its digest, which the node now has in its cache.
    other.apply("app", image=owner.kubectl.get("function", "app")["status"]["image"])

    assert other.failure("app")["reason"] == "ImagePullFailed"
    assert other.call("app").not_started


def test_a_deleted_function_finishes_its_call_and_releases_everything(release, tenant):
    tenant.deploy("app")
    running = release.send(tenant.key("app"), "/sleep?ms=8000&log=last-call")
    wait_for("the call to run", lambda: "last-call" in release.logs())

    tenant.kubectl("delete", "function", "app")

    wait_for("the function to go", lambda: tenant.call("app").status == 404)
    assert running.result().status == 200
    wait_for("its sandboxes to go", lambda: not release.sandbox_cgroups())
