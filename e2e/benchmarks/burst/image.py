"""The one image that holds the eleven functions, their inputs and the model."""

import os
import subprocess
import sys
from pathlib import Path

from benchmarks.burst.storage import ADDRESS, storage
from functions.burst.mix import ENVIRONMENT, UPLOADER, Member
from harness import images, oci, tools
from harness.network import private_network
from harness.resources import Resource, function

SOURCE = images.FUNCTIONS / "burst"
INPUTS = "/inputs"
MODEL = "/resnet.onnx"
SIZED_INPUTS = tools.CACHE / "burst-inputs"
POOL_GIB_FOR_A_CORE = 8


def build(inputs: Path) -> Path:
    """Sizes the inputs for this machine first, unless the folder has them."""
    ffmpeg = oci.programs(tools.program("ffmpeg"))
    model = _model()
    if not (inputs / "sizes.json").exists():
        print("Sizing the functions' inputs for this machine", file=sys.stderr)
        with private_network(), storage(inputs / UPLOADER.name):
            _run("sizing", inputs, MODEL=str(model), STORAGE=ADDRESS)
    data = oci.tree(inputs, INPUTS) | {MODEL: model}
    data = {at: path for at, path in data.items() if path.parent.name != UPLOADER.name}
    return images.python_function("burst", "serve", ffmpeg, data)


def resource(member: Member, image: Path, min_warm: int) -> Resource:
    env = ENVIRONMENT | {"HANDLER": member.module, "INPUTS": f"{INPUTS}/{member.name}"}
    env |= {"MODEL": MODEL, "STORAGE": ADDRESS}
    memory = f"{member.memory_mib}Mi"
    return function(member.name, image, env, memory=memory, minWarm=min_warm, timeout="30m")


def _model() -> Path:
    def convert(folder: Path) -> None:
        converter = images.packages(SOURCE / "requirements-model.txt")
        _run("resnet", folder / "resnet.onnx", converter)

    # Installed here, since sizing has no network.
    images.packages(SOURCE / "requirements.txt")
    return images.cached("model", (SOURCE / "resnet.py").read_bytes(), convert) / "resnet.onnx"


def _run(module: str, output: Path, *packages: Path, **env: str) -> None:
    path = [images.packages(SOURCE / "requirements.txt"), *packages, tools.ROOT / "e2e"]
    env |= ENVIRONMENT | {"PYTHONPATH": os.pathsep.join(map(str, path))}
    command = [sys.executable, "-m", f"functions.burst.{module}", str(output)]
    subprocess.run(command, env=os.environ | env, check=True)
