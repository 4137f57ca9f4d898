"""kubectl and Helm, as a user runs them."""

import json
import subprocess
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from harness import tools
from harness.daemons import wait_for


class CommandFailed(Exception):
    """Its text holds what the command wrote to stderr."""


@dataclass(frozen=True)
class Kubectl:
    kubeconfig: Path
    namespace: str = "default"

    def __call__(self, *args: object, stdin: str | None = None) -> str:
        cache = f"--cache-dir={self.kubeconfig.parent / 'kubectl-cache'}"
        return self._run("kubectl", cache, *args, stdin=stdin)

    def helm(self, *args: object) -> str:
        return self._run("helm", *args)

    def within(self, namespace: str) -> "Kubectl":
        return replace(self, namespace=namespace)

    def apply(self, *objects: dict[str, Any]) -> None:
        items = {"apiVersion": "v1", "kind": "List", "items": objects}
        self("apply", "--filename=-", stdin=json.dumps(items))

    def get(self, *args: str) -> Any:
        return json.loads(self("get", *args, "--output=json"))

    def wait_for_definitions(self) -> None:
        """Until every CRD is served. Discovery lags behind the condition Established."""
        kinds = ",".join(it["metadata"]["name"] for it in self.get("crd")["items"])

        def are_served() -> Any:
            with suppress(CommandFailed):
                return self.get(kinds)
            return None

        wait_for(f"{kinds} to be served", are_served)

    def _run(self, program: str, *args: object, stdin: str | None = None) -> str:
        words = [str(word) for word in args]
        target = [f"--kubeconfig={self.kubeconfig}", f"--namespace={self.namespace}"]
        done = subprocess.run(
            [tools.program(program), *target, *words],
            input=stdin,
            capture_output=True,
            text=True,
            check=False,
        )
        if done.returncode:
            raise CommandFailed(f"{program} {' '.join(words)}: {done.stderr}")
        return done.stdout
