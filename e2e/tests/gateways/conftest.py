"""Two real agents, found as in a cluster: through the chart's Services, and DNS."""

import pytest

from harness import tools
from harness.callers import caller_token
from harness.cluster import PROGRAMS
from harness.dns import cluster_dns
from harness.network import BRIDGE, ip, private_network
from harness.operated import operated
from harness.programs import NAMESPACE
from harness.recipes import Site
from harness.resources import function, policy

ADDRESSES = {"node-a": "10.77.0.21", "node-b": "10.77.0.22"}
PORTS = [{"name": "calls", "port": 7070}]


@pytest.fixture(scope="package")
def cluster(tmp_path_factory):
    for name in *PROGRAMS, "grpcurl", "prometheus", "traefik":
        tools.program(name)
    directory = tmp_path_factory.mktemp("cluster")
    with private_network(), operated(directory) as cluster, cluster_dns(directory, cluster.kubectl):
        yield cluster


@pytest.fixture(scope="package")
def agents(cluster):
    """They keep their calls, so that only a gateway can move one. `wide` takes a whole pool."""
    cluster.kubectl.apply(
        # Under Adaptive, a call to a quicker route would displace a queued one.
        policy(strategy="FIFO", spillOver=False, memoryPool="256Mi", queue={"maxCalls": 1}),
        function("app", cluster.image, memory="64Mi", timeout="1h"),
        function("wide", cluster.image, memory="256Mi", timeout="1h"),
    )
    agents = []
    for node, address in ADDRESSES.items():
        ip(f"address add {address}/24 dev {BRIDGE}")
        cluster.add_node(node)
        agents.append(cluster.start_agent(node, address=f"{address}:7070"))
    for agent in agents:
        agent.wait_until_ready()
    cluster.wait("app"), cluster.wait("wide")
    cluster.system.apply(*map(endpoints, ["corelane", "corelane-headless"]))
    return agents


def endpoints(service):
    return {
        "apiVersion": "discovery.k8s.io/v1",
        "kind": "EndpointSlice",
        "metadata": {"name": service, "labels": {"kubernetes.io/service-name": service}},
        "addressType": "IPv4",
        "ports": PORTS,
        "endpoints": [
            {"addresses": [address], "nodeName": node, "conditions": {"ready": True}}
            for node, address in ADDRESSES.items()
        ],
    }


@pytest.fixture(scope="package")
def token(cluster):
    """It may call functions, and do nothing else."""
    return caller_token(cluster.kubectl, "gateway-user", "corelane-invoke")


@pytest.fixture
def site(tmp_path, agents):
    yield Site(tmp_path, agents[0].ca, {"corelane-system": NAMESPACE})
    # pytest shows this for a test that fails.
    for log in tmp_path.glob("*.log"):
        print(log.read_text()[-4000:])
