"""Real runtimes other than runc. crun needs cgroup v2."""

import pytest

from harness import footprint
from harness.resources import function, policy


@pytest.mark.parametrize("command", ["crun", "runsc --network=host"])
def test_functions_run_pinned_and_frozen_under(serve, tmp_path, command):
    (program := tmp_path / "runtime").write_text(f'#!/bin/sh\nexec {command} "$@"\n')
    program.chmod(0o755)
    node = serve(policy(runtime={"binary": str(program)}), function("a"))
    assert len(node.call("a", "/info").json["cpus"]) == 1
    (sandbox,) = footprint.sandboxes(node)
    node.wait("it to be frozen", lambda: footprint.is_frozen(sandbox))
    assert node.call("a").status == 200
