"""`cargo install --git`, of the last commit."""

import json
import os
import subprocess

from harness import tools
from harness.resources import function


def test_the_installed_command_serves_and_simulates_elsewhere(tmp_path, monkeypatch, serve):
    echo = function("echo")
    # It shares the checkout's compiled dependencies, but must not replace its programs.
    folders = {
        "CARGO_BUILD_BUILD_DIR": str(tools.ROOT / "target"),
        "CARGO_TARGET_DIR": str(tmp_path / "target"),
    }
    install = ["cargo", "install", "--locked", f"--git={tools.ROOT.as_uri()}", "corelane"]
    monkeypatch.chdir(tmp_path)
    subprocess.run([*install, f"--root={tmp_path}"], env=os.environ | folders, check=True)
    assert [program.name for program in (tmp_path / "bin").iterdir()] == ["corelane"]
    monkeypatch.setattr(tools, "BIN", tmp_path / "bin")

    def corelane(*arguments):
        return subprocess.check_output([tools.binary("corelane"), *arguments], text=True)

    node = serve(echo)
    assert corelane("invoke", "--addr", node.address, "echo", "--path=/echo", "-d", "Ada") == "Ada"

    burst = ["--cores=2", "--intensity=60", "--strategy=Adaptive"]
    [run] = json.loads(corelane("simulate", *burst, "--html=report.html", "--json=-"))["runs"]
    assert (run["overall"]["calls"], run["overall"]["failed"]) == (132, 0)
    assert "<svg" in (tmp_path / "report.html").read_text()
