import subprocess

import pytest
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

from harness import tools


@pytest.fixture(scope="session")
def message(tmp_path_factory):
    """Gives the class of a message between agents, or of ORCA's, by its full name."""
    compiled = tmp_path_factory.mktemp("proto") / "set"
    sources = ["corelane/mesh/v1/mesh.proto", "xds/service/orca/v3/orca.proto"]
    options = [f"-I{tools.ROOT / 'proto'}", "--include_imports", f"-o{compiled}"]
    subprocess.run([tools.program("protoc"), *options, *sources], check=True)
    pool = descriptor_pool.DescriptorPool()
    for file in descriptor_pb2.FileDescriptorSet.FromString(compiled.read_bytes()).file:
        pool.Add(file)
    return lambda name: message_factory.GetMessageClass(pool.FindMessageTypeByName(name))
