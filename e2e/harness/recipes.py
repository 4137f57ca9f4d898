"""The files that the manual tells users to copy, and the programs that run them."""

import re
from collections.abc import Mapping
from pathlib import Path

from harness import certificates, tools
from harness.client import Client
from harness.daemons import Daemon, accepts
from harness.network import GATEWAY

HOST = "localhost"
PORT = 8443


class Site:
    """Where the recipes run. Only paths, names and `changes` differ from the manual's text."""

    def __init__(self, directory: Path, agents_ca: Path, changes: Mapping[str, str] = {}) -> None:
        self.directory = directory
        self.changes = {
            "/etc/corelane/ca.crt": str(agents_ca),
            "/etc/corelane/": f"{directory}/",
            "/etc/gateway/": f"{directory}/",
            "functions.example.com": HOST,
            "parse-resolv-conf": f"nameserver cluster {GATEWAY}:53",
            **changes,
        }
        self.authority = certificates.authority(directory, "public")
        self.certificate = certificates.issue(self.authority, "gateway", f"DNS:{HOST}")

    def write(self, page: str, name: str) -> Path:
        """Saves the block of that page whose first line is `# NAME`."""
        manual = (tools.ROOT / "docs" / page).read_text()
        (text,) = re.findall(
            rf"^```\w+\n# {re.escape(name)}\n(.*?)^```", manual, re.MULTILINE | re.DOTALL
        )
        for written, here in self.changes.items():
            text = text.replace(written, here)
        path = self.directory / name
        path.write_text(text)
        return path

    def haproxy(self) -> Daemon:
        pem = self.certificate.crt.read_text() + self.certificate.key.read_text()
        (self.directory / "tls.pem").write_text(pem)
        return self._gateway("haproxy", "-db", "-f", self.write("gateways.md", "haproxy.cfg"))

    def traefik(self, kubeconfig: Path) -> Daemon:
        self.write("gateways.md", "corelane.yaml")
        config = self.write("gateways.md", "traefik.yaml")
        with config.open("a") as file:
            file.write("global: {checkNewVersion: false}\n")
        return self._gateway("traefik", f"--configfile={config}", KUBECONFIG=kubeconfig)

    def client(self, token: str | None) -> Client:
        """Calls through the gateway."""
        return Client(f"{HOST}:{PORT}", ca=self.authority.crt, token=token)

    def _gateway(self, program: str, *flags: object, **environment: object) -> Daemon:
        command = ["env", *(f"{name}={value}" for name, value in environment.items())]
        log = self.directory / f"{program}.log"
        return Daemon(
            [*command, tools.program(program), *flags], log, lambda: accepts(GATEWAY, PORT)
        )
