"""A real Prometheus, set up from a PodMonitor as the Prometheus operator would."""

import base64
import json
import subprocess
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

from harness import tools
from harness.client import Client
from harness.daemons import Daemon, free_port
from harness.kubectl import Kubectl

META = "__meta_kubernetes_"


def promtool(*arguments: object, stdin: str = "") -> None:
    command = [tools.program("promtool"), *map(str, arguments)]
    done = subprocess.run(command, input=stdin, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr


class Prometheus(Daemon):
    def __init__(self, directory: Path, kubectl: Kubectl, monitor: dict[str, Any]) -> None:
        self._directory, self._kubectl = directory, kubectl
        self._api = Client(f"127.0.0.1:{free_port()}")
        spec = dict(monitor["spec"])
        labels, endpoints = spec.pop("selector")["matchLabels"], spec.pop("podMetricsEndpoints")
        assert not spec, f"these fields have no translation here: {spec}"
        jobs = [self._job(labels, dict(endpoint)) for endpoint in endpoints]
        config = self._write("prometheus.json", json.dumps({"scrape_configs": jobs}))
        command = [tools.program("prometheus"), f"--web.listen-address={self._api.address}"]
        command += [f"--config.file={config}", f"--storage.tsdb.path={directory / 'data'}"]
        log = directory / "prometheus.log"
        super().__init__(command, log, lambda: self._api.get("/-/ready").status == 200)

    def query(self, expression: str) -> list[tuple[dict[str, str], float]]:
        """Leaves out the series that are not a number."""
        answer = self._api.get(f"/api/v1/query?{urlencode({'query': expression})}").json
        samples = [(it["metric"], it["value"][1]) for it in answer["data"]["result"]]
        return [(labels, float(value)) for labels, value in samples if value != "NaN"]

    def _job(self, labels: dict[str, str], endpoint: dict[str, Any]) -> dict[str, Any]:
        selector = {"role": "pod", "label": ",".join(map("=".join, labels.items()))}
        discovery = {
            "role": "pod",
            "kubeconfig_file": str(self._kubectl.kubeconfig),
            "namespaces": {"names": [self._kubectl.namespace]},
            "selectors": [selector],
        }
        port, spelling = endpoint.pop("port"), {"targetLabel": "target_label"}
        spelling["sourceLabels"] = "source_labels"
        rules = [
            {"source_labels": [f"{META}pod_container_port_name"], "regex": port, "action": "keep"},
            {"source_labels": [f"{META}namespace"], "target_label": "namespace"},
            {"source_labels": [f"{META}pod_name"], "target_label": "pod"},
        ]
        for rule in endpoint.pop("relabelings"):
            rules.append({spelling.get(key, key): value for key, value in rule.items()})
        job = {
            "job_name": port,
            "scrape_interval": endpoint.pop("interval"),
            "scheme": endpoint.pop("scheme", "http"),
            "kubernetes_sd_configs": [discovery],
            "relabel_configs": rules,
        }
        if tls := endpoint.pop("tlsConfig", None):
            authority = self._write("ca.crt", self._read("configmap", tls["ca"]["configMap"]))
            job["tls_config"] = {"server_name": tls["serverName"], "ca_file": str(authority)}
        if authorization := endpoint.pop("authorization", None):
            token = base64.b64decode(self._read("secret", authorization["credentials"]))
            job["authorization"] = {"credentials": token.decode()}
        assert not endpoint, f"these fields have no translation here: {endpoint}"
        return job

    def _read(self, kind: str, selector: dict[str, str]) -> str:
        return str(self._kubectl.get(kind, selector["name"])["data"][selector["key"]])

    def _write(self, name: str, text: str) -> Path:
        (self._directory / name).write_text(text)
        return self._directory / name
