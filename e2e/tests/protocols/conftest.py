import importlib
import subprocess
import sys

import grpc
import pytest

from harness import tools


@pytest.fixture(scope="session")
def generated(tmp_path_factory):
    """The messages and stubs that grpcio-tools makes of invoker.proto, as a user would."""
    directory = tmp_path_factory.mktemp("generated")
    outputs = [f"--python_out={directory}", f"--grpc_python_out={directory}"]
    compiler = [sys.executable, "-m", "grpc_tools.protoc", f"-I{tools.ROOT / 'proto'}"]
    subprocess.run([*compiler, *outputs, "corelane/v1/invoker.proto"], check=True)
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(directory)
        return [importlib.import_module(f"corelane.v1.invoker_pb2{end}") for end in ("", "_grpc")]


@pytest.fixture
def pb(generated):
    return generated[0]


@pytest.fixture
def stub(generated, node):
    with grpc.insecure_channel(node.address, [("grpc.enable_http_proxy", 0)]) as channel:
        yield generated[1].InvokerStub(channel)
