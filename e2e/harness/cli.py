"""Runs `corelane` commands. For the kubectl plugin, see `terminal`."""

import os
import subprocess
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from harness import tools
from harness.client import PATIENCE, Client
from harness.daemons import wait_for

# One node with its credentials, or a kubeconfig.
Target = Client | Path


def command_line(*arguments: object) -> list[str]:
    return [str(word) for word in (tools.binary("corelane"), *arguments)]


def corelane(*arguments: object) -> str:
    """For the demo and the benchmarks. Gives its stdout; progress and errors go to the terminal."""
    line = command_line(*arguments)
    return subprocess.run(line, stdout=subprocess.PIPE, text=True, check=True).stdout


def _aimed_at(target: Target, command: str, *arguments: object) -> list[str]:
    if isinstance(target, Path):
        flags = [f"--kubeconfig={target}"]
    else:
        flags = [f"--addr={target.address}", *([f"--ca={target.ca}"] if target.ca else [])]
    return command_line(command, *flags, *arguments)


def run(target: Target, *arguments: Any, **options: Any) -> subprocess.CompletedProcess[Any]:
    defaults: dict[str, Any] = {"text": True, "env": _environment(target), "timeout": PATIENCE}
    line = _aimed_at(target, *arguments)
    return subprocess.run(line, capture_output=True, check=False, **defaults | options)


class Started:
    def __init__(self, process: subprocess.Popen[bytes], directory: Path) -> None:
        self.process, self._directory = process, directory

    @property
    def stdout(self) -> str:
        return (self._directory / "stdout").read_text(errors="replace")

    @property
    def stderr(self) -> str:
        return (self._directory / "stderr").read_text(errors="replace")

    def expect(self, text: str) -> None:
        """Waits for it on either stream."""

        def check() -> bool:
            has_ended = self.process.poll() is not None
            found = text in self.stdout + self.stderr
            assert found or not has_ended, f"it ended without {text!r}: {self.stderr}"
            return found

        wait_for(repr(text), check)

    def wait(self) -> int:
        return self.process.wait(PATIENCE)


@contextmanager
def started(
    target: Target, *arguments: Any, wrapper: Sequence[str] = (), **options: Any
) -> Iterator[Started]:
    """It is killed at the end of the block. Its input is a pipe."""
    with tempfile.TemporaryDirectory() as scratch:
        directory = Path(scratch)
        with (directory / "stdout").open("wb") as out, (directory / "stderr").open("wb") as err:
            defaults: dict[str, Any] = {"stdin": subprocess.PIPE, "stdout": out, "stderr": err}
            line = [*wrapper, *_aimed_at(target, *arguments)]
            with subprocess.Popen(line, env=_environment(target), **defaults | options) as process:
                try:
                    yield Started(process, directory)
                finally:
                    process.kill()


def _environment(target: Target) -> dict[str, str]:
    return os.environ | {"CORELANE_TOKEN": getattr(target, "token", None) or ""}
