"""Functions that run on other projects' runtimes, from `functions/runtimes`."""

import base64
import functools
import json
import shutil
import subprocess
import tarfile
from pathlib import Path
from typing import Any

from harness import images, oci, tools
from harness.client import Client, Pending
from harness.resources import Resource, function

PACKAGE = "functions.runtimes"


@functools.cache
def python_image() -> Path:
    return images.python_function("runtimes", "stdlib_server")


def python(name: str, arguments: str, **spec: Any) -> Resource:
    """Runs `python -m ARGUMENTS`, in which `@` stands for the examples' package."""
    return function(name, python_image(), args=arguments.replace("@", PACKAGE).split(), **spec)


def framework(name: str, target: str) -> Resource:
    source = "functions/runtimes/framework.py"
    return python(name, f"functions_framework --source={source} --target={target}")


def aws(name: str, handler: str = "@.lambda_handler.handle", **spec: Any) -> Resource:
    return python(name, f"awslambdaric {handler}", protocol="Lambda", **spec)


def whisk(name: str, code: bytes | None = None, main: str = "main", **spec: Any) -> list[Resource]:
    """An action, and the ConfigMap with its code unless it runs what the image holds."""
    action = python(name, "@.whisk_runtime", protocol="OpenWhisk", **spec)
    if code is None:
        return [action]
    action["spec"]["openWhisk"] = {"main": main, "code": {"name": name, "key": "code"}}
    holder: Resource = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": action["metadata"]}
    if code.startswith(b"PK"):
        return [action, holder | {"binaryData": {"code": base64.b64encode(code).decode()}}]
    return [action, holder | {"data": {"code": code.decode()}}]


NODE_PARTS = ["acorn", "acorn-walk", "cjs-module-lexer", "undici"]


def node_layers() -> list[oci.Files]:
    # Debian's build loads parts of itself from these.
    parts = [Path("/usr/share/nodejs", part) for part in NODE_PARTS]
    return [
        oci.programs(tools.program("node")),
        *(oci.tree(part, str(part)) for part in parts if part.exists()),
    ]


def npm_app(source: Path) -> oci.Files:
    """The folder at /app, with the packages that its package-lock.json pins."""

    def install(directory: Path) -> None:
        for name in ("package.json", "package-lock.json"):
            shutil.copy(source / name, directory)
        command = [tools.program("npm"), "ci", "--ignore-scripts", "--no-audit", "--no-fund"]
        subprocess.run(command, cwd=directory, check=True)

    installed = images.cached("npm", (source / "package-lock.json").read_bytes(), install)
    return oci.tree(installed, "/app") | oci.tree(source, "/app")


def nodejs(name: str) -> Resource:
    layers = [*node_layers(), {"/server.js": images.FUNCTIONS / "runtimes/server.js"}]
    return function(name, oci.build(images.DIRECTORY / "nodejs", layers, Cmd=["node", "server.js"]))


def aws_streaming(name: str, **spec: Any) -> Resource:
    return function(name, aws_streaming_image(), protocol="Lambda", **spec)


@functools.cache
def aws_streaming_image() -> Path:
    """Runs lambda_stream.js on AWS's runtime client for Node.js."""
    package = "aws-lambda-ric@3.3.0"

    def unpack(directory: Path) -> None:
        pack = [tools.program("npm"), "pack", "--silent", "--ignore-scripts", package]
        archive = subprocess.check_output(pack, cwd=directory, text=True).strip()
        with tarfile.open(directory / archive) as files:
            files.extractall(directory)

    client = images.cached("packages", package.encode(), unpack) / "package"
    files: oci.Files = {
        **{f"/ric/{part}/index.mjs": client / part / "index.mjs" for part in ("bin", "dist")},
        # Its native half takes minutes to compile. With the variable below, streams never use it.
        "/ric/dist/rapid-client.node.js": b"",
        "/lambda_stream.js": images.FUNCTIONS / "runtimes/lambda_stream.js",
    }
    return oci.build(
        images.DIRECTORY / "aws-nodejs",
        [*node_layers(), files],
        Cmd=["node", "/ric/bin/index.mjs", "lambda_stream.handle"],
        Env=["AWS_LAMBDA_NODEJS_USE_ALTERNATIVE_CLIENT_1=true"],
    )


def order(node: Client, name: str, **fields: object) -> Pending:
    """Sends a call with the fields that work.py takes."""
    headers = {"Content-Type": "application/json"}
    return node.send(name, body=json.dumps(fields).encode(), headers=headers)
