"""Every field of the custom resources, from the CRDs that the chart installs."""

import json
import re
from collections.abc import Iterator
from typing import Any

import yaml

from harness.chart import CHART
from reference.markdown import prose, table

INTRODUCTION = """\
[Deploying](../deploying.md) and [Operating](../operating.md#policies) show these in use.
A size is a number of bytes, or a number with `Ki`, `Mi`, `Gi`, `Ti`, `k`, `M`, `G` or `T`.
A duration is written like `250ms`, `90s` or `1m30s`."""

# Kubernetes defines the fields of these.
STANDARD = {"conditions"}


def page() -> Iterator[str]:
    yield "# Resources"
    yield INTRODUCTION
    specs = [yaml.safe_load(path.read_text())["spec"] for path in CHART.glob("definitions/*.yaml")]
    for spec in sorted(specs, key=lambda spec: spec["names"]["kind"]):
        (version,) = spec["versions"]
        schema, names = version["schema"]["openAPIV3Schema"], spec["names"]
        yield f"## {names['kind']}"
        yield prose(schema["description"])
        short = ", ".join(f"`{name}`" for name in names["shortNames"])
        yield f"`{spec['group']}/{version['name']}`; scope: {spec['scope']}; short name: {short}."
        for part, fields in schema["properties"].items():
            yield table([f"In `{part}`", "Type", "Default", "Meaning"], _rows(fields))


def _rows(schema: dict[str, Any], prefix: str = "") -> Iterator[list[str]]:
    required = schema.get("required", [])
    fields = schema.get("properties", {})
    for name in sorted(fields, key=lambda name: name not in required):
        field = fields[name]
        default = "required" if name in required else _default(field)
        yield [f"`{prefix}{name}`", _type(field), default, prose(field["description"])]
        if name not in STANDARD:
            yield from _rows(field, f"{prefix}{name}.")
            yield from _rows(field.get("items", {}), f"{prefix}{name}[].")


def _default(field: dict[str, Any]) -> str:
    if "default" not in field or "properties" in field:
        return ""
    default = field["default"]
    return f"`{default if isinstance(default, str) else json.dumps(default)}`"


def _type(field: dict[str, Any]) -> str:
    if "enum" in field:
        return ", ".join(f"`{value}`" for value in field["enum"])
    for rule in field.get("x-kubernetes-validations", []):
        if bounded := re.match(r"must be a (size|duration) from (\w+ to \w+)", rule["message"]):
            return f"{bounded[1]}, {bounded[2]}"
    if "maximum" in field:
        return f"{field['minimum']:,.0f} to {field['maximum']:,.0f}"
    if "items" in field:
        return f"list of {_type(field['items'])}s"
    return "map" if "additionalProperties" in field else str(field["type"])
