"""The chart's PodMonitor, alerts and dashboard, on a real Prometheus, operator and agent."""

import base64
import json
import os
import re
import time

import pytest

from harness.chart import CHART
from harness.daemons import wait_for
from harness.node import CPUS, last_cpus
from harness.operated import operated
from harness.prometheus import Prometheus, promtool
from harness.resources import foreign_definition, function

VALUES = [f"monitoring.{it}.enabled=true" for it in ("podMonitor", "rules", "dashboard")]
VALUES += ["monitoring.podMonitor.interval=1s", "identity.renewal=3s"]
KINDS = {"PodMonitor": "podmonitors", "PrometheusRule": "prometheusrules"}


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with operated(tmp_path_factory.mktemp("cluster")) as cluster:
        cluster.kubectl.apply(
            *(foreign_definition("monitoring.coreos.com", *it) for it in KINDS.items())
        )
        cluster.kubectl.wait_for_definitions()
        cluster.system.helm("upgrade", "corelane", CHART, f"--set={','.join(VALUES)}")
        pod = cluster.system.get("deployment/corelane-operator")["spec"]["template"]
        cluster.operator.terminate()
        cluster.operator.command += pod["spec"]["containers"][0]["args"]
        cluster.operator.start()
        wait_for("a token", lambda: renewal(cluster))
        yield cluster


@pytest.fixture(scope="module")
def agent(cluster):
    """It has one core, so that a short call has to pause a long one."""
    cluster.kubectl.apply(
        *(function(name, cluster.image) for name in ("long", "short", "crash")),
        function("broken", cluster.image, env={"PROBE_CRASH": "oops"}),
    )
    os.sched_setaffinity(0, last_cpus(1))
    try:
        agent = cluster.join("node-a")
    finally:
        os.sched_setaffinity(0, CPUS)
    return agent


@pytest.fixture(scope="module")
def prometheus(tmp_path_factory, cluster, agent):
    cluster.add_pod("daemonset/corelane-agent", agent.name, "calls", agent.address)
    cluster.add_pod(
        "deployment/corelane-operator", agent.name, "probes", cluster.operator.probes.address
    )
    monitor = cluster.system.get("podmonitor", "corelane-metrics")
    with Prometheus(tmp_path_factory.mktemp("prometheus"), cluster.system, monitor) as prometheus:
        wait_for("both scrapes", lambda: len(prometheus.query("up == 1")) == 2)
        yield prometheus


def renewal(cluster):
    annotations = cluster.system.get("podmonitor", "corelane-metrics")["metadata"]["annotations"]
    return annotations.get("corelane.dev/token-renewed")


def test_prometheus_learns_how_the_agent_and_the_operator_stand(prometheus):
    facts = [
        'corelane_operator_connected{job="corelane-agent", node="node-a"} == 1',
        'corelane_operator_leader{job="corelane-operator"} == 1',
        "corelane_operator_agents == 1",
        'corelane_operator_functions{ready="true"} == 3',
        'corelane_operator_functions{ready="false"} == 1',
    ]
    for fact in facts:
        wait_for(fact, lambda fact=fact: prometheus.query(fact))
    expiries = prometheus.query("corelane_certificate_expiry_timestamp_seconds")
    days = {it["certificate"]: round((at - time.time()) / 86400) for it, at in expiries}
    assert days == {"issued": 7, "authority": 3650}


def test_promtool_passes_both_pages(cluster, agent):
    for target in agent, cluster.operator.probes:
        promtool("check", "metrics", stdin=target.get("/metrics").text)


def test_the_token_is_renewed_and_only_reads_metrics(cluster, agent):
    def token():
        secret = cluster.system.get("secret", "corelane-metrics")
        return base64.b64decode(secret["data"]["token"]).decode()

    first, noted = token(), renewal(cluster)
    wait_for("a new token", lambda: token() != first and renewal(cluster) != noted)
    scraper = agent.using(token=token())
    assert scraper.get("/metrics").status == 200
    assert (scraper.get("/statusz").status, scraper.call("short").status) == (403, 403)


def test_every_query_of_the_dashboard_has_data_under_load(cluster, agent, prometheus):
    text = cluster.system.get("configmap", "corelane-dashboard")["data"]["corelane.json"]
    text = re.sub(r"\$(node|function)", ".*", text).replace("$__rate_interval", "10m")
    dashboard = json.loads(text)
    empty = {it["expr"] for panel in dashboard["panels"] for it in panel.get("targets", [])}
    for variable in dashboard["templating"]["list"][1:]:
        metric, label = re.fullmatch(r"label_values\((\w+), (\w+)\)", variable["query"]).groups()
        empty.add(f'{metric}{{{label}!=""}}')
    assert len(empty) > 20

    def load():
        long = agent.send("long", "/spin?ms=300")
        for _ in range(10):
            agent.call("short")
        long.result()
        agent.call("crash", "/crash")
        empty.difference_update([it for it in empty if prometheus.query(it)])
        return not empty

    try:
        wait_for("data", load)
    finally:
        assert not empty


def test_the_alerts_ask_only_for_series_that_there_are(cluster, prometheus):
    (group,) = cluster.system.get("prometheusrule", "corelane-alerts")["spec"]["groups"]
    selectors = [it for rule in group["rules"] for it in re.findall(r"\w+{.*?}", rule["expr"])]
    assert len(selectors) > len(group["rules"])
    for selector in selectors:
        wait_for(selector, lambda selector=selector: prometheus.query(selector))


def test_an_agent_says_that_it_has_lost_the_operator(cluster, prometheus):
    cluster.operator.terminate()
    try:
        wait_for("the gauge", lambda: prometheus.query("corelane_operator_connected == 0"))
    finally:
        cluster.operator.start()
