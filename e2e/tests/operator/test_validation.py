"""The API server alone refuses mistakes, and the same ones as the standalone loader."""

import pytest
import yaml

from harness import tools
from harness.control_plane import control_plane
from harness.kubectl import CommandFailed
from harness.resources import function

CASES = yaml.safe_load((tools.ROOT / "crds/tests/cases.yaml").read_text())
ACCEPTED = [(kind, spec) for kind, cases in CASES.items() for spec in cases["accepted"]]
REFUSED = [
    (kind, spec, field)
    for kind, cases in CASES.items()
    for field, specs in cases["refused"].items()
    for spec in specs
]


@pytest.fixture(scope="module")
def kubectl(tmp_path_factory):
    with control_plane(tmp_path_factory.mktemp("plane"), controllers=False) as plane:
        plane.kubectl("apply", f"--filename={tools.ROOT / 'crds/manifests'}/")
        plane.kubectl.wait_for_definitions()
        yield plane.kubectl


def try_out(kubectl, kind, spec):
    image = "image: app, " if kind == "Function" and not spec.startswith("image:") else ""
    head = f"apiVersion: corelane.dev/v1alpha1\nkind: {kind}\nmetadata: {{name: a}}\n"
    text = head + ("" if spec is None else f"spec: {{{image}{spec}}}")
    flags = ["--dry-run=server", "--output=yaml", "--filename=-"]
    return yaml.safe_load(kubectl("apply", *flags, stdin=text))["spec"]


@pytest.mark.parametrize(("kind", "spec"), ACCEPTED)
def test_accepted(kubectl, kind, spec):
    assert try_out(kubectl, kind, spec)


@pytest.mark.parametrize(("kind", "spec", "field"), REFUSED)
def test_refused(kubectl, kind, spec, field):
    with pytest.raises(CommandFailed, match=field):
        try_out(kubectl, kind, spec)


def test_defaults_are_filled_in(kubectl):
    limits = {"memory": "256Mi", "timeout": "60s", "startupTimeout": "2m", "minWarm": 0}
    assert try_out(kubectl, "Function", "").items() >= limits.items()
    queue = {"maxCalls": 10000, "maxBytes": "512Mi", "maxWait": "5m"}
    policy = {"historySize": 10, "fairChoiceWindow": "60s", "queue": queue}
    assert try_out(kubectl, "FunctionPolicy", None).items() >= policy.items()


def test_a_layout_on_the_node_s_disk_is_refused(kubectl):
    with pytest.raises(CommandFailed, match="only in corelane serve"):
        kubectl.apply(function("a", "oci:/var/lib/images/a"))


@pytest.mark.parametrize("name", ["a.b", "a" * 64])
def test_a_name_must_be_one_label(kubectl, name):
    with pytest.raises(CommandFailed, match="metadata.name must be"):
        kubectl.apply(function(name, "app"))
