"""A real `corelane serve`, with its own containerd."""

import json
import os
import re
import shutil
import signal
import subprocess
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any, Self

from harness import tools, workers
from harness.daemons import free_port, wait_until_closed, whole_lines
from harness.local import CALLS_DONE, DRAINING, LocalNode, await_exit, search_path
from harness.resources import Resource, qualified

CPUS = sorted(os.sched_getaffinity(0))


def last_cpus(count: int) -> list[int]:
    """Each worker counts from another CPU, so that their nodes spread over the machine."""
    end = len(CPUS) - workers.INDEX % len(CPUS)
    return sorted((CPUS[end:] + CPUS[:end])[-count:])


class Node(LocalNode):
    """As a context manager it starts, waits until it is ready, and cleans up.

    `cores` is a count, or the CPUs themselves. `flags` go to `corelane serve`.
    """

    def __init__(
        self,
        directory: Path,
        *resources: Resource,
        cores: int | Iterable[int] = 1,
        flags: Sequence[object] = (),
    ) -> None:
        super().__init__(f"127.0.0.1:{free_port()}")
        directory.mkdir(parents=True, exist_ok=True)
        self.directory = directory
        self.manifest = directory / "functions.yaml"
        self.cpus = last_cpus(cores) if isinstance(cores, int) else list(cores)
        self.flags = [str(flag) for flag in flags]
        self.process: subprocess.Popen[bytes] | None = None
        self.apply(*resources)

    def apply(self, *resources: Resource) -> None:
        """Replaces the whole file. The node notices a little later."""
        self.resources = resources
        documents = (f"---\n{json.dumps(resource, indent=2)}\n" for resource in resources)
        self.write("".join(documents) or "# Nothing.\n")

    def write(self, text: str) -> None:
        draft = self.manifest.with_suffix(".draft")
        draft.write_text(text)
        draft.replace(self.manifest)

    def start(self, ready: bool = True) -> Self:
        """Returns once it listens or, with `ready`, once its warm sandboxes are up."""
        command = [str(tools.binary("corelane")), "serve", "-f", str(self.manifest)]
        command += ["--listen", self.address, "--state-dir", str(self.state_dir)]
        command += ["--cores", ",".join(map(str, self.cpus)), *self.flags]
        with self._log("stdout").open("wb") as stdout, self._log("stderr").open("wb") as stderr:
            # The death signal covers a run that is itself killed.
            self.process = subprocess.Popen(
                ["setpriv", "--pdeathsig=TERM", *command],
                stdin=subprocess.DEVNULL,
                stdout=stdout,
                stderr=stderr,
                env=os.environ | {"PATH": search_path()},
                process_group=0,
            )
        listening = self.wait("an address", lambda: re.search(r"listening on (\S+)\n", self.logs))
        self.address = listening[1]
        if ready:
            self.wait_until_ready()
        return self

    def wait(self, what: str, condition: Callable[[], Any]) -> Any:
        """Fails at once if the node exits."""

        def check() -> Any:
            if not self.process or self.process.poll() is not None:
                raise RuntimeError(f"corelane serve exited:\n{self.stderr[-4000:]}")
            return condition()

        return super().wait(what, check)

    def status(self, function: str | None = None) -> Any:
        """All of /statusz, or one function's part (None if the node does not have it)."""
        status = self.get("/statusz").json
        return status["functions"].get(qualified(function)) if function else status

    @property
    def logs(self) -> str:
        return whole_lines(self._log("stdout"))

    @property
    def stderr(self) -> str:
        return whole_lines(self._log("stderr"))

    def stop(self, how: signal.Signals = signal.SIGTERM, hurry_at: str = CALLS_DONE) -> int:
        """Gives the exit code. It may be started again, on the same address and state.

        It gets a second signal once it logs `hurry_at`.
        """
        assert self.process, "it was never started"
        self.process.send_signal(how)
        code = await_exit(self.process, lambda: hurry_at in self.stderr)
        if how == signal.SIGKILL:
            wait_until_closed(self.address)
        return code

    def close(self) -> None:
        if self.process and self.stop(hurry_at=DRAINING) < 0:
            # Only a node clears the sandboxes that a killed one left.
            self.apply()
            self.start().stop()
        shutil.rmtree(self.state_dir, ignore_errors=True)

    def _log(self, stream: str) -> Path:
        return self.directory / f"serve.{stream}"

    def __enter__(self) -> Self:
        try:
            return self.start()
        except BaseException:
            self.close()
            raise

    def __exit__(self, *_: object) -> None:
        self.close()
