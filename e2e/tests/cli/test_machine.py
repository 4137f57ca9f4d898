"""What needs no node: `doctor` on this machine, completion, and `-o json` for reports."""

import json
import os
import subprocess

import pytest

from harness import certificates, tools
from harness.local import search_path


@pytest.fixture
def doctor(corelane, monkeypatch):
    monkeypatch.setenv("PATH", search_path())

    def run(*words, code=0):
        found = json.loads(corelane.run("doctor", "-o", "json", *words, code=code)[0])["findings"]
        assert all(("fix" in finding) == (finding["level"] != "ok") for finding in found)
        return {finding["check"]: finding for finding in found}

    return run


def test_a_machine_that_runs_the_tests_is_healthy(doctor):
    found = doctor()
    vital = ("user", "kernel", "containerd", "cgroups", "certificates")
    assert [found[check]["level"] for check in vital] == ["ok"] * len(vital)
    assert os.uname().release in found["kernel"]["message"]


def test_it_asks_the_containerd_at_a_socket(doctor, serve, tmp_path):
    running = doctor("--containerd-socket", serve().state_dir / "containerd.sock")["containerd"]
    assert running == doctor()["containerd"]
    missing = doctor("--containerd-socket", tmp_path / "no.sock", code=1)["containerd"]
    assert (missing["level"], "no.sock" in missing["message"]) == ("fault", True)


def test_a_certificate_must_suit_its_key(doctor, tmp_path):
    one, other = (certificates.authority(tmp_path, name) for name in ("one", "other"))
    found = doctor("--tls-cert", one.crt, "--tls-key", one.key)["certificates"]
    assert "valid until" in found["message"]
    found = doctor("--tls-cert", one.crt, "--tls-key", other.key, code=1)["certificates"]
    assert "does not suit" in found["message"]


def test_bash_completes_commands_and_options(corelane):
    def complete(*words):
        script = corelane.output("completion", "bash")
        script += f"\nCOMP_WORDS=(corelane {' '.join(words)}); COMP_CWORD={len(words)}"
        script += f'\n_corelane corelane {words[-1]} corelane; echo "${{COMPREPLY[@]}}"'
        bash = [tools.program("bash")]
        return subprocess.run(bash, input=script, capture_output=True, text=True, check=True).stdout

    assert complete("dep") == "deploy\n"
    assert complete("invoke", "--cont") == "--context\n"


def test_output_json_is_the_json_report(corelane):
    burst = ("simulate", "--cores", 2, "--intensity", 30, "--strategy", "FIFO")
    assert json.loads(corelane.output(*burst, "-o", "json"))["runs"] == corelane.runs(*burst)
    assert "two reports" in corelane.error(*burst, "-o", "json", "--calls", "-")
