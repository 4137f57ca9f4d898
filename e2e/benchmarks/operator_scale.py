"""One edit, idleness and a restart, for an operator with thousands of Functions and a real agent."""

import argparse
import json
import re
import ssl
import statistics
import tempfile
import time
import urllib.request
from pathlib import Path

from benchmarks.common import results
from harness.daemons import wait_for
from harness.operated import Operated, operated
from harness.programs import Agent
from harness.resources import function, policy


def populate(cluster: Operated, count: int) -> None:
    """Each Function is really started once. The small pool evicts most of them again."""
    cluster.kubectl.apply(policy(memoryPool="1Gi"))
    items = [function(f"f{i}", cluster.image, env={"EDIT": 0}, memory="64Mi") for i in range(count)]
    listed = json.dumps({"apiVersion": "v1", "kind": "List", "items": items})
    cluster.kubectl("create", "--validate=false", "--filename=-", stdin=listed)
    cluster.kubectl("wait", "--for=condition=Ready", f"fn/f{count - 1}", "--timeout=2h")
    wait_for("all to be Ready", lambda: cluster.kubectl("get", "fn").count(" True ") == count)


def edit(cluster: Operated, agent: Agent, name: str) -> float:
    """Seconds from sending a change to the API server until a call shows it."""
    plane = cluster.plane
    request = urllib.request.Request(
        f"{plane.url}/apis/corelane.dev/v1alpha1/namespaces/default/functions/{name}",
        json.dumps({"spec": {"env": [{"name": "EDIT", "value": "1"}]}}).encode(),
        {"Authorization": f"Bearer {plane.token}", "Content-Type": "application/merge-patch+json"},
        method="PATCH",
    )
    trust = ssl.create_default_context(cafile=plane.certificate)
    agent.call(name)
    began = time.monotonic()
    urllib.request.urlopen(request, context=trust).close()
    while agent.call(name, "/info").json["env"]["EDIT"] != "1":
        if time.monotonic() - began > 60:
            raise TimeoutError(f"the edit of {name} did not arrive")
        time.sleep(0.005)
    return time.monotonic() - began


def memory(cluster: Operated) -> str:
    status = Path(f"/proc/{cluster.operator.pid}/status").read_text()
    sizes = {name: int(kib) / 1024 for name, kib in re.findall(r"(Vm\w+):\s+(\d+)", status)}
    return f"{sizes['VmRSS']:.0f} MiB (peak {sizes['VmHWM']:.0f} MiB)"


def measure(cluster: Operated, count: int, edits: int) -> str:
    rows = []

    def record(what: str, figure: object) -> None:
        print(f"{what}: {figure}", flush=True)
        rows.append((what, figure))

    agent = cluster.join("node")
    record("Operator's memory with no Function", memory(cluster))
    began = time.monotonic()
    populate(cluster, count)
    record(f"Creating {count} Functions, until all are Ready", f"{time.monotonic() - began:.0f} s")
    cluster.idle(renewals=5)

    sent = len(cluster.operator.sent(agent.name))
    millis = [1000 * edit(cluster, agent, f"f{i * count // edits}") for i in range(edits)]
    spread = f"median {statistics.median(millis):.0f} ms, most {max(millis):.0f} ms"
    record(f"From an edit to the new revision's first reply, {edits} times", spread)
    cluster.idle(renewals=5)
    messages = cluster.operator.sent(agent.name)[sent:]
    record("Messages to the agent for each edit", f"{len(messages) / edits:g}")
    record("Most Functions in one of them", max(messages))

    writes = cluster.writes()
    cluster.idle(renewals=30)
    record("Writes in an idle minute, besides the Lease", cluster.writes() - writes)
    record("Operator's memory", memory(cluster))

    writes, sent = cluster.writes(), len(cluster.operator.sent(agent.name))
    cluster.operator.stop()
    began = time.monotonic()
    cluster.operator.start()
    wait_for("a full sync", lambda: sum(cluster.operator.sent(agent.name)[sent:]) >= count)
    record("From a restart until the agent has all again", f"{time.monotonic() - began:.1f} s")
    cluster.idle(renewals=15)
    record("Writes after that restart", cluster.writes() - writes)
    record("Operator's memory after that restart", memory(cluster))

    return results.table(["What", "Result"], rows)


def run(arguments: list[str]) -> results.Report:
    parser = argparse.ArgumentParser(prog="operator_scale", description=__doc__)
    parser.add_argument("--functions", type=int, default=5000)
    parser.add_argument("--edits", type=int, default=20)
    args = parser.parse_args(arguments)
    if not 0 < args.edits <= args.functions:
        parser.error("--edits must be from 1 to the number of Functions")
    with tempfile.TemporaryDirectory() as directory, operated(Path(directory)) as cluster:
        table = measure(cluster, args.functions, args.edits)
    return results.Report(f"The operator with {args.functions:,} Functions", [table])
