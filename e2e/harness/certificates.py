"""Certificates as a user makes them, with openssl."""

import subprocess
from dataclasses import dataclass
from pathlib import Path

from harness import tools

EC = ("ec", "-pkeyopt", "ec_paramgen_curve:prime256v1")


@dataclass(frozen=True)
class Pair:
    crt: Path
    key: Path


def authority(directory: Path, name: str, *names: str) -> Pair:
    """With `names` such as `DNS:localhost`, it also serves as a self-signed certificate."""
    usage = "keyUsage=critical,keyCertSign,digitalSignature"
    return _make(directory, name, names, "-addext", usage)


def issue(signer: Pair, name: str, *names: str) -> Pair:
    flags = ("-CA", signer.crt, "-CAkey", signer.key, "-addext", "basicConstraints=CA:FALSE")
    return _make(signer.crt.parent, name, names, *flags)


def _make(directory: Path, name: str, names: tuple[str, ...], *flags: object) -> Pair:
    directory.mkdir(parents=True, exist_ok=True)
    pair = Pair(directory / f"{name}.crt", directory / f"{name}.key")
    command: list[object] = [tools.program("openssl"), "req", "-x509", "-nodes", "-newkey", *EC]
    command += ["-subj", f"/CN={name}", "-keyout", pair.key, "-out", pair.crt, *flags]
    command += ["-addext", f"subjectAltName={','.join(names)}"] if names else []
    subprocess.run([str(word) for word in command], check=True, capture_output=True)
    return pair
