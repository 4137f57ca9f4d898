"""The Helm chart, rendering it, and publishing it as a release does."""

import subprocess
import tempfile
from pathlib import Path
from typing import Any

import yaml

from harness import tools
from harness.registry import Registry

CHART = tools.ROOT / "charts" / "corelane"


def template(*flags: str, release: str = "corelane") -> subprocess.CompletedProcess[str]:
    command = [tools.program("helm"), "template", release, str(CHART), *flags]
    return subprocess.run(command, capture_output=True, text=True, check=False)


def objects(*flags: str, release: str = "corelane") -> list[dict[str, Any]]:
    done = template(*flags, release=release)
    assert done.returncode == 0, done.stderr
    return [document for document in yaml.safe_load_all(done.stdout) if document]


def publish(registry: Registry) -> list[str]:
    """Packages and pushes it. Gives the arguments that name it to `helm install`."""
    helm, repository = tools.program("helm"), f"oci://{registry.address}/charts"
    with tempfile.TemporaryDirectory() as scratch:
        subprocess.run([helm, "package", CHART, f"--destination={scratch}"], check=True)
        (archive,) = Path(scratch).iterdir()
        subprocess.run([helm, "push", archive, repository, "--plain-http"], check=True)
    version = archive.stem.removeprefix(f"{CHART.name}-")
    return [f"{repository}/{CHART.name}", f"--version={version}", "--plain-http"]
