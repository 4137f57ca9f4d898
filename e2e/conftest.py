"""Fixtures for every folder of tests."""

import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from typing import Any

import pytest

from harness.client import Client
from harness.node import CPUS, Node
from harness.resources import Resource

# No child uses gRPC, whose handlers for a fork can hang or abort one that is started as a user.
os.environ["GRPC_ENABLE_FORK_SUPPORT"] = "0"

# Begun last, one of these would keep a single worker busy after the others have finished.
LONGEST_FIRST = [
    "node/test_work_after_replies.py",
    "operator/test_outages.py",
    "protocols/test_runtimes.py",
    "manual/test_one_machine.py",
    "operator/test_callers.py",
    "services/test_lifetimes.py",
    "node/test_adaptive.py",
    "protocols/test_lambda.py",
    "protocols/test_streaming.py",
]


def pytest_xdist_auto_num_workers() -> int:
    """Tests wait for about half of their time. More workers than eight only wait for one file."""
    return min(2 * len(CPUS), 8)


def pytest_collection_modifyitems(config: pytest.Config, items: list[pytest.Item]) -> None:
    ranks = {config.rootpath / "tests" / file: rank for rank, file in enumerate(LONGEST_FIRST)}
    assert all(file.exists() for file in ranks), "LONGEST_FIRST names a file that has gone"
    items.sort(key=lambda item: ranks.get(item.path, len(ranks)))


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


@pytest.fixture
def lambda_client(monkeypatch: pytest.MonkeyPatch) -> Callable[[Client], Any]:
    """Makes a boto3 client that keeps its default retries, and knows of nothing but the node."""
    # The guest, which runs some of the tests too, has no boto3.
    import boto3  # type: ignore[import-untyped]
    import botocore.config  # type: ignore[import-untyped]

    for name in [name for name in os.environ if name.startswith("AWS_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    monkeypatch.setenv("AWS_CONFIG_FILE", os.devnull)
    monkeypatch.setenv("AWS_SHARED_CREDENTIALS_FILE", os.devnull)

    def connect(node: Client) -> Any:
        session = boto3.Session("unused", "unused", node.token, region_name="us-east-1")
        return session.client(
            "lambda",
            endpoint_url=f"{'https' if node.ca else 'http'}://{node.address}",
            verify=node.ca and str(node.ca),
            config=botocore.config.Config(proxies={}),
        )

    return connect
