"""A real Kubernetes control plane as plain processes. It has no node."""

import base64
import json
import secrets
import ssl
import subprocess
import urllib.request
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from harness import tools
from harness.daemons import Daemon, accepts, free_port
from harness.kubectl import Kubectl

SERVICE_RANGE = "10.96.0.0/16"
API_SERVICE_ADDRESS = "10.96.0.1"


class ControlPlane:
    """`api_server` may be stopped and started again; the logs are in `directory`."""

    def __init__(self, directory: Path, host: str) -> None:
        self.directory = directory
        self.certificate = directory / "server.crt"
        self.token = secrets.token_hex(16)
        self._key = directory / "server.key"
        self._host = host
        self._port, self._etcd_port = free_port(), free_port()
        self.url = f"https://{host}:{self._port}"
        self._write_certificate()
        self.kubeconfig = self.write_kubeconfig("admin", self.token)
        self.kubectl = Kubectl(self.kubeconfig)
        self.etcd = self._etcd()
        self.api_server = self._api_server()
        self.controller_manager = self._controller(
            "kube-controller-manager",
            f"--service-account-private-key-file={self._key}",
            f"--root-ca-file={self.certificate}",
            # An emulated node on a busy machine may be silent for long.
            "--node-monitor-grace-period=10m",
        )
        self.scheduler = self._controller("kube-scheduler")

    def write_kubeconfig(self, name: str, token: str) -> Path:
        """For another identity, such as one from `kubectl create token`."""
        authority = base64.b64encode(self.certificate.read_bytes()).decode()
        cluster = {"server": self.url, "certificate-authority-data": authority}
        config = {
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": "test", "cluster": cluster}],
            "users": [{"name": name, "user": {"token": token}}],
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": name}}],
            "current-context": "test",
        }
        path = self.directory / f"{name}.kubeconfig"
        path.touch(mode=0o600)
        path.write_text(json.dumps(config))
        return path

    def _write_certificate(self) -> None:
        # Self-signed, but not marked as an authority: rustls refuses those as a server's own.
        names = f"IP:{self._host},IP:{API_SERVICE_ADDRESS},DNS:kubernetes.default.svc"
        subprocess.run(
            [tools.program("openssl"), "req", "-x509", "-nodes", "-subj", "/CN=kubernetes"]
            + ["-newkey", "rsa:2048"]
            + ["-addext", f"subjectAltName={names}", "-addext", "basicConstraints=CA:FALSE"]
            + ["-keyout", str(self._key), "-out", str(self.certificate)],
            check=True,
            capture_output=True,
        )

    def _etcd(self) -> Daemon:
        clients = f"http://127.0.0.1:{self._etcd_port}"
        command = [
            tools.program("etcd"),
            f"--data-dir={self.directory / 'etcd'}",
            f"--listen-client-urls={clients}",
            f"--advertise-client-urls={clients}",
            f"--listen-peer-urls=http://127.0.0.1:{free_port()}",
            "--unsafe-no-fsync",
        ]
        log = self.directory / "etcd.log"
        return Daemon(command, log, lambda: accepts("127.0.0.1", self._etcd_port))

    def _api_server(self) -> Daemon:
        tokens = self.directory / "tokens.csv"
        tokens.write_text(f"{self.token},admin,admin,system:masters\n")
        # Endpoints may not hold a loopback address.
        reconciler = "none" if self._host.startswith("127.") else "master-count"
        command = [
            tools.program("kube-apiserver"),
            f"--etcd-servers=http://127.0.0.1:{self._etcd_port}",
            f"--bind-address={self._host}",
            f"--advertise-address={self._host}",
            f"--secure-port={self._port}",
            f"--endpoint-reconciler-type={reconciler}",
            f"--tls-cert-file={self.certificate}",
            f"--tls-private-key-file={self._key}",
            f"--token-auth-file={tokens}",
            "--authorization-mode=RBAC",
            "--allow-privileged",
            f"--service-cluster-ip-range={SERVICE_RANGE}",
            "--service-account-issuer=https://kubernetes.default.svc",
            f"--service-account-key-file={self._key}",
            f"--service-account-signing-key-file={self._key}",
            "--kubelet-preferred-address-types=InternalIP",
        ]
        return Daemon(command, self.directory / "kube-apiserver.log", self._is_ready)

    def _controller(self, name: str, *flags: str) -> Daemon:
        command = [tools.program(name), f"--kubeconfig={self.kubeconfig}", *flags]
        command += ["--leader-elect=false", "--secure-port=0"]
        return Daemon(command, self.directory / f"{name}.log", lambda: True)

    def _is_ready(self) -> bool:
        headers = {"Authorization": f"Bearer {self.token}"}
        request = urllib.request.Request(f"{self.url}/readyz", headers=headers)
        trust = ssl.create_default_context(cafile=self.certificate)
        try:
            urllib.request.urlopen(request, context=trust, timeout=10).close()
        except OSError:
            return False
        return True


@contextmanager
def control_plane(
    directory: Path, host: str = "127.0.0.1", controllers: bool = True
) -> Iterator[ControlPlane]:
    """Without `controllers` it is just etcd and the API server, which is lighter."""
    directory.mkdir(parents=True, exist_ok=True)
    plane = ControlPlane(directory, host)
    with ExitStack() as running:
        running.enter_context(plane.etcd)
        running.enter_context(plane.api_server)
        if controllers:
            running.enter_context(plane.controller_manager)
            running.enter_context(plane.scheduler)
        yield plane
