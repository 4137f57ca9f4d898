"""The images that tests, the demo and benchmarks run."""

import functools
import hashlib
import importlib.util
import os
import subprocess
import sys
import sysconfig
import tempfile
from collections.abc import Callable
from pathlib import Path

from harness import oci, tools

DIRECTORY = tools.CACHE / "images"
FUNCTIONS = tools.ROOT / "e2e" / "functions"
PYTHON = Path(sys.executable).resolve()
UNUSED_IN_PYTHON = {"ensurepip", "idlelib", "lib2to3", "site-packages", "test", "tkinter"}


@functools.cache
def probe() -> Path:
    layout = DIRECTORY / f"probe-{tools.BIN.name}"
    return oci.build(layout, [oci.programs(tools.binary("probe"))], Entrypoint=["probe"])


@functools.cache
def busybox() -> Path:
    """It sleeps, unless given a command such as `["busybox", "sh", "-c", "..."]`."""
    files = oci.programs(tools.program("busybox"))
    return oci.build(DIRECTORY / "busybox", [files], Cmd=["busybox", "sleep", "inf"])


@functools.cache
def held_probe() -> Path:
    """It prints `starting`, and runs the probe once a test has removed /tmp/start."""
    hold = "f=/tmp/start; : > $f; while [ -e $f ]; do busybox usleep 20000; done"
    command = ["busybox", "sh", "-c", f"echo starting; {hold}; exec probe"]
    layers = [oci.programs(tools.binary("probe")), oci.programs(tools.program("busybox"))]
    return oci.build(DIRECTORY / f"held-probe-{tools.BIN.name}", layers, Entrypoint=command)


def python_function(name: str, module: str, *layers: oci.Files) -> Path:
    """This Python, the folder `functions/NAME` and its requirements.txt. It runs `module`."""
    source = FUNCTIONS / name
    code = oci.tree(source, f"/app/functions/{name}")
    code = {at: path for at, path in code.items() if path.suffix != ".pyc"}
    installed = packages(source / "requirements.txt")
    files = oci.tree(installed, "/packages")
    native = [path for path in files.values() if ".so" in path.suffixes]
    files |= {at: path for at, path in oci.libraries(native).items() if str(installed) not in at}
    return oci.build(
        DIRECTORY / name,
        [_python(), files, *layers, code],
        Entrypoint=[str(PYTHON), "-m"],
        Cmd=[f"functions.{name}.{module}"],
        WorkingDir="/app",
        Env=["PYTHONPATH=/packages", "PYTHONUNBUFFERED=1", "PYTHONDONTWRITEBYTECODE=1"],
    )


def packages(requirements: Path) -> Path:
    """A folder for PYTHONPATH that holds these packages. The list must be complete."""

    def install(directory: Path) -> None:
        print(f"Installing {requirements.relative_to(tools.ROOT)}", file=sys.stderr)
        if not importlib.util.find_spec("pip"):
            tools.program("pip3")
        pip = [sys.executable, "-m", "pip", "install", "--quiet", "--no-deps"]
        options = ["--root-user-action=ignore", f"--target={directory}"]
        subprocess.run([*pip, *options, f"--requirement={requirements}"], check=True)

    return cached("packages", requirements.read_bytes() + sys.version.encode(), install)


def cached(kind: str, recipe: bytes, fill: Callable[[Path], None]) -> Path:
    """A folder that is filled once for each recipe."""
    directory = tools.CACHE / kind / hashlib.sha256(recipe).hexdigest()[:12]
    with tools.locked(kind):
        if not directory.exists():
            directory.parent.mkdir(exist_ok=True)
            with tempfile.TemporaryDirectory(dir=directory.parent) as scratch:
                (Path(scratch) / "new").mkdir()
                fill(Path(scratch) / "new")
                (Path(scratch) / "new").rename(directory)
    return directory


def _python() -> oci.Files:
    files = {str(PYTHON): PYTHON}
    for folder, children, names in os.walk(sysconfig.get_path("stdlib")):
        children[:] = [c for c in children if c not in UNUSED_IN_PYTHON and "config-" not in c]
        paths = (Path(folder, n) for n in names if ".opt-" not in n and "_tkinter" not in n)
        files |= {str(path): path for path in paths if path.is_file()}
    return files | oci.libraries([PYTHON, *(p for p in files.values() if p.suffix == ".so")])
