import base64

import pytest

from harness.operated import operated


@pytest.fixture(scope="module")
def module_cluster(tmp_path_factory):
    with operated(tmp_path_factory.mktemp("cluster")) as cluster:
        yield cluster


@pytest.fixture
def cluster(module_cluster):
    yield module_cluster
    # pytest shows this for a test that fails.
    print(module_cluster.operator.output[-4000:])


@pytest.fixture(scope="module")
def agent(module_cluster):
    return module_cluster.join("node-a")


@pytest.fixture
def store(cluster):
    """Applies a Secret or ConfigMap."""

    def apply(kind, name, namespace="default", **data):
        if kind == "Secret":
            data = {key: base64.b64encode(value.encode()).decode() for key, value in data.items()}
        metadata = {"name": name, "namespace": namespace}
        resource = {"apiVersion": "v1", "kind": kind, "metadata": metadata, "data": data}
        cluster.kubectl.within(namespace).apply(resource)

    return apply
