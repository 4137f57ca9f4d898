"""Corelane's resources as dictionaries, for `corelane serve` and for kubectl."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from harness import images

Resource = dict[str, Any]
STRATEGIES = ["Adaptive", "FIFO", "SEPT", "EECT", "RECT", "FC", "Shared"]


def function(
    name: str,
    image: Path | str | None = None,
    env: Mapping[str, object] | list[Any] | None = None,
    **spec: object,
) -> Resource:
    """`name` may start with `namespace/`. The image is the probe's by default."""
    namespace, name = qualified(name).split("/")
    image = image or images.probe()
    spec["image"] = f"oci:{image}" if isinstance(image, Path) else image
    if isinstance(env, Mapping):
        env = [{"name": key, "value": str(value)} for key, value in env.items()]
    if env:
        spec["env"] = env
    return _resource("Function", {"name": name, "namespace": namespace}, spec)


def policy(name: str = "default", **spec: object) -> Resource:
    return _resource("FunctionPolicy", {"name": name}, spec)


def foreign_definition(
    group: str, kind: str, plural: str, scope: str = "Namespaced", versions: Sequence[str] = ("v1",)
) -> Resource:
    """Another project's CRD. It has no schema, as no package holds the real one."""
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    version = {"served": True, "schema": schema, "subresources": {"status": {}}}
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {
            "name": f"{plural}.{group}",
            "annotations": {"api-approved.kubernetes.io": "unapproved, for tests"},
        },
        "spec": {
            "group": group,
            "names": {"kind": kind, "plural": plural},
            "scope": scope,
            "versions": [version | {"name": v, "storage": v == "v1"} for v in versions],
        },
    }


def qualified(name: str) -> str:
    return name if "/" in name else f"default/{name}"


def _resource(kind: str, metadata: object, spec: object) -> Resource:
    return {"apiVersion": "corelane.dev/v1alpha1", "kind": kind, "metadata": metadata, "spec": spec}
