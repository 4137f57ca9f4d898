"""The CLI as a user of a cluster has it: on the PATH under both names, beside kubectl."""

import json
import os
import shlex
import socket
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from harness import tools
from harness.daemons import wait_for
from harness.kubectl import Kubectl

NO_ACCESS = 6


class Terminal:
    """It knows of no cluster or node but the kubeconfig's. `flags` go to each plugin command."""

    def __init__(self, home: Path, kubeconfig: Path, *flags: str) -> None:
        home.mkdir(parents=True, exist_ok=True)
        (home / "corelane").symlink_to(tools.binary("corelane"))
        (home / "kubectl-corelane").symlink_to("corelane")
        (home / "kubectl").symlink_to(tools.program("kubectl"))
        self.home, self.flags = home, flags
        self.variables = {"HOME": home, "KUBECONFIG": kubeconfig, "PATH": f"{home}:{os.defpath}"}

    def run(
        self, *words: object, code: int | None = 0, stdin: str = "", **variables: object
    ) -> subprocess.CompletedProcess[str]:
        done = subprocess.run(
            [str(word) for word in words],
            env={name: str(value) for name, value in (self.variables | variables).items()},
            cwd=self.home,
            input=stdin,
            capture_output=True,
            text=True,
            check=False,
        )
        assert code in (done.returncode, None), done.stdout + done.stderr
        return done

    def plugin(self, name: str, *words: object, **options: Any) -> subprocess.CompletedProcess[str]:
        flags = () if name == "deploy" else self.flags
        return self.run("kubectl", "corelane", name, *flags, *words, **options)

    def json(self, name: str, *words: object, **options: Any) -> Any:
        return json.loads(self.plugin(name, "-o", "json", *words, **options).stdout)

    def findings(self, *words: object, level: str, **options: Any) -> list[Any]:
        found = self.json("doctor", *words, **options)["findings"]
        return [finding for finding in found if finding["level"] == level]

    def follow_advice(self, admin: Kubectl, *words: object) -> None:
        """Has `admin` run what a refused command suggests, and waits for that to take effect."""
        refusal = self.run(*words, code=NO_ACCESS).stderr
        advice = [line for line in refusal.splitlines() if line.startswith("  kubectl ")]
        assert advice, refusal
        for line in advice:
            admin(*shlex.split(line)[1:])

        def is_past_it() -> bool:
            return advice[-1] not in self.run(*words, code=None).stderr

        wait_for("the grant to work", is_past_it)


@contextmanager
def closed_port() -> Iterator[str]:
    """An address that refuses connections, and that nothing else can take meanwhile."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield f"127.0.0.1:{held.getsockname()[1]}"
