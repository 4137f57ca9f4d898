"""The packaged chart, from a registry into a real API server."""

from harness import chart
from harness.control_plane import control_plane
from harness.registry import registry


def test_the_package_installs_all_that_the_source_does(tmp_path):
    with (
        registry(tmp_path / "registry") as local,
        control_plane(tmp_path, controllers=False) as k8s,
    ):
        system = k8s.kubectl.within("corelane-system")
        system.helm("install", "corelane", *chart.publish(local), "--create-namespace")

        installed = system.helm("get", "manifest", "corelane")
        assert installed.strip() == system.helm("template", "corelane", chart.CHART).strip()
        crds = {crd["spec"]["names"]["kind"] for crd in system.get("crds")["items"]}
        assert crds == {"Function", "FunctionPolicy"}
        assert system.get("daemonset", "corelane-agent")
