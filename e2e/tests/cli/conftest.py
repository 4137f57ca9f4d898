import csv
import json
import subprocess

import pytest

from harness.cli import command_line


class Corelane:
    """The command, run in a folder of its own."""

    def __init__(self, folder):
        self.folder = folder

    def start(self, *args):
        command, pipe = command_line(*args), subprocess.PIPE
        return subprocess.Popen(command, cwd=self.folder, stdout=pipe, stderr=pipe, text=True)

    def run(self, *args, code=0):
        with self.start(*args) as process:
            stdout, stderr = process.communicate()
        assert process.returncode == code, stderr
        return stdout, stderr

    def output(self, *args):
        return self.run(*args)[0]

    def error(self, *args, code=1):
        return self.run(*args, code=code)[1]

    def runs(self, *args):
        return json.loads(self.output(*args, "--json", "-"))["runs"]

    def write(self, name, *lines):
        (self.folder / name).write_text("\n".join(lines) + "\n")
        return name

    def rows(self, name):
        with (self.folder / name).open(newline="") as file:
            return list(csv.DictReader(file))


@pytest.fixture
def corelane(tmp_path):
    return Corelane(tmp_path)
