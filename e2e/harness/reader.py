"""Follows the manual as a reader does, by typing its commands into a shell in the checkout."""

import os
import re
import subprocess
from collections.abc import Mapping
from pathlib import Path

from harness import tools

BLOCK = re.compile(r"^```sh\n(.*?)^```", re.MULTILINE | re.DOTALL)
# The tests are root already, and the programs under test are built.
STAND_INS = {"sudo": 'exec "$@"', "cargo": '[ "$1" = build ]'}
# Ends what the reader left running.
PREAMBLE = "trap 'kill $(jobs -p) 2>/dev/null || true; wait' EXIT\nset -euxo pipefail\n"


def commands(page: str) -> dict[str, str]:
    """The `sh` blocks of a page, by the heading that they stand under."""
    sections = (tools.ROOT / page).read_text().split("\n## ")
    blocks = {section.partition("\n")[0]: BLOCK.findall(section) for section in sections}
    return {heading: "".join(found) for heading, found in blocks.items() if found}


class Reader:
    """What the commands install goes into `directory`. A stand-in is a program's shell script."""

    def __init__(
        self, directory: Path, stand_ins: Mapping[str, str] = {}, **environment: object
    ) -> None:
        self.directory = directory
        programs = directory / "bin"
        programs.mkdir(parents=True)
        for name, script in {**STAND_INS, **stand_ins}.items():
            (programs / name).write_text(f"#!/bin/sh\n{script}\n")
            (programs / name).chmod(0o755)
        environment |= {"PREFIX": directory, "CORELANE_BIN": tools.BIN}
        environment["PATH"] = os.pathsep.join([str(programs), *os.get_exec_path()])
        # These would hand on the options of the make that runs the tests.
        inherited = {name: to for name, to in os.environ.items() if not name.startswith("MAKE")}
        self.environment = inherited | {name: str(to) for name, to in environment.items()}

    def type(self, script: str) -> str:
        """Every command must succeed. Gives all that they printed, each after its own text."""
        log = self.directory / "terminal"
        with log.open("w") as terminal:
            done = subprocess.run(
                ["timeout", "30m", "bash", "-c", PREAMBLE + script],
                cwd=tools.ROOT,
                env=self.environment,
                stdin=subprocess.DEVNULL,
                stdout=terminal,
                stderr=terminal,
                check=False,
            )
        assert done.returncode == 0, log.read_text()[-8000:]
        return log.read_text()
