"""The commands for one machine, as the README and Getting started give them."""

import re
import tempfile

import pytest

from harness import tools
from harness.network import private_network
from harness.reader import Reader, commands

README, GUIDE = "README.md", "docs/getting-started.md"


@pytest.fixture
def follow(tmp_path):
    for name in ("curl", "jq"):
        tools.program(name)
    # Short, as it will hold sockets.
    with tempfile.TemporaryDirectory(prefix="corelane-", dir="/var/tmp") as state:
        reader = Reader(tmp_path, CORELANE_STATE_DIR=state)
        # It downloads packages the first time, which it cannot do in the private network.
        reader.type("make example")
        with private_network():
            yield lambda page: reader.type(commands(page)["On one machine"])


def test_the_readme(follow):
    shown = follow(README)

    assert '"Hello, Ada!"' in shown
    assert re.search(r"^Adaptive +264 +0 ", shown, re.MULTILINE)


def test_getting_started(follow):
    shown = follow(GUIDE)

    assert '"Hello, Ada!"' in shown and '"Hello, Grace!"' in shown
    explanation = re.search(r"^\+ sudo corelane explain \w+\n([^+]*)", shown, re.MULTILINE)[1]
    assert "demo/crunch" in explanation and "cold start" in explanation.lower()
    assert re.search(r"^Adaptive +3 +0 ", shown, re.MULTILINE)


def test_no_commands_are_left_to_no_test():
    """tests/cluster runs those for a cluster, and tests/slow the burst."""
    assert list(commands(README)) == ["On one machine", "On a cluster"]
    assert list(commands(GUIDE)) == ["On one machine", "Under a burst", "On a cluster"]
