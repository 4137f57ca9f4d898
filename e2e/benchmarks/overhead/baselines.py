"""The probe as a plain process: bare, behind HAProxy, and under AWS's emulator."""

import platform
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from benchmarks.overhead.pinning import DIRECTORY, FUNCTION_CPU, PROXY_CPU, on
from harness import certificates, images, tools
from harness.client import Client
from harness.daemons import Daemon, accepts, free_port

EMULATOR_PATH = "/2015-03-31/functions/function/invocations"


@dataclass(frozen=True)
class Security:
    """One certificate and one token, for HAProxy and for Corelane."""

    ca: Path
    server: certificates.Pair
    token_file: Path

    @classmethod
    def make(cls) -> "Security":
        authority = certificates.authority(DIRECTORY, "ca")
        token_file = DIRECTORY / "token"
        token_file.write_text("0123456789abcdef" * 4)
        token_file.chmod(0o600)
        return cls(authority.crt, certificates.issue(authority, "node", "IP:127.0.0.1"), token_file)

    def flags(self) -> list[str]:
        pair = [f"--tls-cert={self.server.crt}", f"--tls-key={self.server.key}"]
        return [*pair, f"--token-file={self.token_file}"]

    def client(self, address: str) -> Client:
        return Client(address, ca=self.ca, token=self.token_file.read_text())


@contextmanager
def bare_probe() -> Iterator[Client]:
    port = free_port()
    command = ["env", "PROBE_HOST=127.0.0.1", f"PORT={port}", tools.binary("probe")]
    with _daemon("probe", on(FUNCTION_CPU, command), port):
        yield Client(f"127.0.0.1:{port}")


@contextmanager
def haproxy(probe: Client, security: Security | None = None) -> Iterator[Client]:
    """One hop, which gives the probe one call at a time."""
    address = f"127.0.0.1:{(port := free_port())}"
    client, bind = Client(address), f"bind {address}"
    if security:
        client, both = security.client(address), DIRECTORY / "haproxy.pem"
        both.write_text(security.server.crt.read_text() + security.server.key.read_text())
        ((header, credential),) = client.credentials.items()
        bind += f" ssl crt {both}\n"
        bind += f'http-request deny unless {{ req.fhdr({header}) -m str "{credential}" }}\n'
        bind += f"http-request del-header {header}"
    config = DIRECTORY / "haproxy.cfg"
    config.write_text(f"""
        global
            nbthread 1
            maxconn 200
        listen probe
            mode http
            {bind}
            http-reuse always
            timeout connect 1m
            timeout client 1m
            timeout server 1m
            server probe {probe.address} maxconn 1
""")
    with _daemon("haproxy", on(PROXY_CPU, [tools.program("haproxy"), "-db", "-f", config]), port):
        yield client


@contextmanager
def lambda_emulator() -> Iterator[Client]:
    wheel = images.packages(Path(__file__).with_name("requirements.txt"))
    machine = platform.machine().replace("aarch64", "arm64")
    emulator = wheel / f"samcli/local/rapid/aws-lambda-rie-{machine}"
    emulator.chmod(0o755)
    port = free_port()
    command = [emulator, f"--runtime-interface-emulator-address=127.0.0.1:{port}"]
    command += [f"--runtime-api-address=127.0.0.1:{free_port()}", "--log-level=error"]
    both = on(PROXY_CPU, [*command, *on(FUNCTION_CPU, [tools.binary("probe")])])
    # The namespace ends the probe with the emulator.
    with _daemon("emulator", ["unshare", "--pid", "--kill-child", *both], port):
        yield Client(f"127.0.0.1:{port}")


def _daemon(name: str, command: list[str], port: int) -> Daemon:
    return Daemon(command, DIRECTORY / f"{name}.log", lambda: accepts("127.0.0.1", port))
