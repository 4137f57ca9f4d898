"""The commands for a cluster, as the README and Getting started give them."""

import re

import pytest

from demo import example
from harness import tools
from harness.reader import Reader, commands


@pytest.fixture
def follow(cluster, release, tmp_path):
    """The test's registry takes the example's name, and is known to speak plain HTTP."""
    address = cluster.registry.address
    skopeo, helm, kubectl = map(tools.program, ("skopeo", "helm", "kubectl"))
    stand_ins = {
        # Layers stay uncompressed, which an emulated node unpacks sooner.
        "skopeo": f'exec {skopeo} "$@" --dest-tls-verify=false --preserve-digests',
        "helm": f'exec {helm} "$@" --set "operator.registries.insecure={{{address}}}"',
        "kubectl": f'exec {kubectl} "$@"',
    }
    reader = Reader(tmp_path, stand_ins, KUBECONFIG=cluster.plane.kubeconfig)

    def type_commands(page):
        return reader.type(commands(page)["On a cluster"].replace("registry.example.com", address))

    release.uninstall()
    # An earlier test's function of the same name would be ready already.
    cluster.kubectl("delete", "crd", "functions.corelane.dev", "--ignore-not-found")
    yield type_commands
    cluster.kubectl("delete", "function", "hello", "--ignore-not-found")
    release.uninstall()


def test_the_readme(cluster, follow):
    cluster.registry.push(example.build(), "hello:1")

    assert '"Hello, Ada!"' in follow("README.md")


def test_getting_started(cluster, follow):
    shown = follow("docs/getting-started.md")

    assert '"Hello, Ada!"' in shown
    explanation = re.split(r"\+ kubectl corelane explain \w+\n", shown)[1]
    assert "default/hello" in explanation and cluster.guest.name in explanation
