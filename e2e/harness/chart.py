"""The Helm chart, and publishing it as a release does."""

import subprocess
import tempfile
from pathlib import Path

from harness import tools
from harness.registry import Registry

CHART = tools.ROOT / "charts" / "corelane"


def publish(registry: Registry) -> list[str]:
    """Packages and pushes it. Gives the arguments that name it to `helm install`."""
    helm, repository = tools.program("helm"), f"oci://{registry.address}/charts"
    with tempfile.TemporaryDirectory() as scratch:
        subprocess.run([helm, "package", CHART, f"--destination={scratch}"], check=True)
        (archive,) = Path(scratch).iterdir()
        subprocess.run([helm, "push", archive, repository, "--plain-http"], check=True)
    version = archive.stem.removeprefix(f"{CHART.name}-")
    return [f"{repository}/{CHART.name}", f"--version={version}", "--plain-http"]
