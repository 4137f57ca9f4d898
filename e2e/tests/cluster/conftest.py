"""One cluster serves all of these tests. Each asks for the set-up that it needs."""

import itertools

import pytest

from harness import images
from harness.cluster import cluster as start_cluster
from harness.release import Release
from harness.resources import policy
from harness.tenant import Tenant

NAMESPACES = (f"tenant-{number}" for number in itertools.count(1))


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    if report.failed and (release := getattr(item, "funcargs", {}).get("release")):
        report.sections.append(("cluster", release.describe()))
    return report


@pytest.fixture(scope="package")
def cluster(tmp_path_factory):
    with start_cluster(tmp_path_factory.mktemp("cluster")) as running:
        yield running


@pytest.fixture(scope="package")
def release(cluster):
    return Release(cluster)


@pytest.fixture(scope="package")
def probe(cluster):
    return cluster.registry.push(images.probe(), "probe:latest")


@pytest.fixture
def install(cluster, release, probe):
    """Sets the kubelet and the chart up, unless they are so already, and gives a new tenant."""

    tenants = []

    def set_up(values=None, **kubelet):
        if cluster.kubelet.settings != kubelet:
            release.uninstall()
            cluster.kubelet.restart(**kubelet)
        release.install(values or {})
        tenants.append(Tenant(release, next(NAMESPACES), probe))
        return tenants[-1]

    yield set_up
    for tenant in tenants:
        tenant.kubectl("delete", "functions", "--all")


@pytest.fixture
def tenant(install):
    """With the kubelet's and the chart's defaults."""
    return install()


@pytest.fixture
def set_policy(cluster):
    def apply(**spec):
        cluster.kubectl.apply(policy(**spec))
        cluster.kubectl("wait", "--for=condition=Ready", "functionpolicy/default", "--timeout=5m")

    yield apply
    apply()
