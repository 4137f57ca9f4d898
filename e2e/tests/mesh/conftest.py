import pytest

from harness.client import messages


@pytest.fixture
def message():
    """Gives the class of a message between agents, or of ORCA's, by its full name."""
    return messages("corelane/mesh/v1/mesh.proto", "xds/service/orca/v3/orca.proto").get
