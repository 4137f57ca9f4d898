import re

import pytest
import yaml

from harness import images
from harness.guest import CPUS


@pytest.mark.smoke
def test_helm_install_and_its_notes_lead_to_a_first_call(cluster, release, tenant, set_policy):
    hello = yaml.safe_load(re.search(r"<<'EOF'\n(.*)\nEOF", release.notes, re.DOTALL)[1])
    hello["spec"]["image"] = cluster.registry.push(images.busybox(), hello["spec"]["image"])
    cluster.kubectl.apply(hello)
    cluster.kubectl("wait", "--for=condition=Ready", "function/hello", "--timeout=5m")

    # The ServiceAccount, its role and its token.
    *_, token = (
        cluster.kubectl(*command.split())
        for command in re.findall(r"kubectl (create [^)\n]+)", release.notes)
    )
    caller = release.using(token=token.strip(), server_name="localhost")
    path = re.search(r"curl .*:7070(/\S+)", release.notes)[1]
    assert caller.using(token=None).get(path).status == 401

    reply = caller.get(path)
    assert (reply.status, reply.text) == (200, "Hello\n")
    assert reply.headers["Corelane-Node"] == cluster.guest.name
    assert caller.invoke("hello", method="GET").payload == b"Hello\n"

    assert "@sha256:" in cluster.kubectl.get("function", "hello")["status"]["image"]
    set_policy()
    status = cluster.kubectl.get("functionpolicy", "default")["status"]
    assert (status["nodes"], status["cores"], status["coreMode"]) == (1, CPUS, "shared")
