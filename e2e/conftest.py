"""Fixtures for every folder of tests."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack
from typing import Any

import pytest

from harness.node import Node
from harness.resources import Resource


@pytest.fixture
def serve(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Callable[..., Node]]:
    """Starts nodes that end with the test. It takes what Node does, and `ready`."""
    with ExitStack() as nodes:

        def start(*resources: Resource, ready: bool = True, **options: Any) -> Node:
            node = Node(tmp_path_factory.mktemp("node"), *resources, **options)
            # pytest shows this for a test that fails.
            nodes.callback(lambda: print(node.stderr[-8000:]))
            nodes.callback(node.close)
            return node.start(ready)

        yield start
