"""The scaling signal, and the recipe in docs/scaling.md on a real Prometheus."""

from contextlib import suppress
from urllib.parse import quote

import yaml

from harness import tools
from harness.client import Client
from harness.daemons import Daemon, accepts, wait_for
from harness.metrics import gauges

from .states import full

POOL = 256 << 20


def test_the_gauges_follow_the_queue(agents, token):
    agent = agents[0]
    assert agent.using(token=None).get("/metrics").status == 401
    assert agent.using(token=token).get("/metrics").status == 403
    assert agent.call("wide", "/spin?ms=100").status == 200

    with full(agent):
        busy = gauges(agent)
    assert (busy["waiting_calls"], busy["memory_pool_bytes"]) == (1, POOL)
    assert busy["queued_work_core_seconds"] > 0
    assert busy["unmet_memory_bytes"] == POOL

    demand = ["waiting_calls", "queued_work_core_seconds", "unmet_memory_bytes", "busy_cores"]
    wait_for("the node to be idle", lambda: not any(map(gauges(agent).get, demand)))
    assert gauges(agent)["cores"] == len(agent.status()["cpus"])


def prometheus(cluster, site):
    """It has only the rights that the recipe gives it."""
    monitoring = cluster.kubectl.within("monitoring")
    monitoring("create", "namespace", "monitoring")
    monitoring("create", "serviceaccount", "prometheus")
    monitoring("apply", f"--filename={site.write('scaling.md', 'scrape-rights.yaml')}")
    new_token = ("create", "token", "prometheus")
    (site.directory / "token").write_text(monitoring(*new_token, "--audience=corelane"))
    kubeconfig = cluster.plane.write_kubeconfig("prometheus", monitoring(*new_token).strip())
    site.changes["- role: pod\n"] = f"- role: pod\n        kubeconfig_file: {kubeconfig}\n"
    site.changes["15s"] = "1s"
    site.write("scaling.md", "corelane-rules.yaml")
    command = [tools.program("prometheus"), "--web.listen-address=127.0.0.1:9090"]
    command += [f"--config.file={site.write('scaling.md', 'prometheus.yaml')}"]
    command += [f"--storage.tsdb.path={site.directory / 'data'}"]
    return Daemon(command, site.directory / "prometheus.log", lambda: accepts("127.0.0.1", 9090))


def query(expression):
    with suppress(AssertionError, IndexError):  # It has yet to start, or to scrape.
        answer = Client("127.0.0.1:9090").get(f"/api/v1/query?query={quote(expression)}").json
        return float(answer["data"]["result"][0]["value"][1])
    return 0


def test_the_recipe_asks_for_more_nodes_than_those_that_are_full(cluster, site, agents):
    manifests = site.write("scaling.md", "placeholders.yaml")
    cluster.system("apply", "--validate=strict", "--warnings-as-errors", f"--filename={manifests}")
    _, autoscaler = yaml.safe_load_all(manifests.read_text())
    cores, memory = (each["external"]["metric"]["name"] for each in autoscaler["spec"]["metrics"])
    for agent in agents:
        cluster.add_pod("daemonset/corelane-agent", agent.name, "calls", agent.address)
        assert agent.call("wide", "/spin?ms=100").status == 200

    with full(agents[0]), full(agents[1]), prometheus(cluster, site):
        # Each lacks a whole pool.
        wait_for("four nodes for memory", lambda: query(memory) == 4)
        wait_for("some for cores", lambda: query(cores) > 0)
