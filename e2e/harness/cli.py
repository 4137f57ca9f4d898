"""Runs `corelane` commands for the demo and the benchmarks."""

import subprocess

from harness import tools


def corelane(*arguments: object) -> str:
    """Gives its stdout. Its progress and errors go to the terminal."""
    command = [str(word) for word in (tools.binary("corelane"), *arguments)]
    return subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout
