"""Corelane's own image, as `make image` writes it. The Dockerfile is its twin."""

import ssl
from pathlib import Path

from harness import oci, tools

PROGRAMS = ["corelane", "corelane-agent", "corelane-operator"]


def build(layout: Path) -> Path:
    """The programs, and from this machine only what they need."""
    shell = Path("/bin/sh")
    base = oci.programs(tools.program("ip"), tools.program("nft")) | oci.libraries([shell])
    base |= {str(shell): shell, "/etc/ssl/certs/ca-certificates.crt": _authorities()}
    own = oci.programs(*map(tools.binary, PROGRAMS))
    return oci.build(
        layout,
        [base, {path: source for path, source in own.items() if path not in base}],
        Cmd=["corelane", "--help"],
        Env=["PATH=/usr/local/bin:/bin"],
        User="65532:65532",
    )


def _authorities() -> Path:
    # Not $SSL_CERT_FILE, which may hold authorities that only this machine should trust.
    bundles = ["/etc/ssl/certs/ca-certificates.crt", ssl.get_default_verify_paths().openssl_cafile]
    for bundle in map(Path, bundles):
        if bundle.exists():
            return bundle
    raise tools.MissingTool("this machine has no CA bundle: install ca-certificates")


if __name__ == "__main__":
    print(build(tools.ROOT / "target" / "image"))
