"""Imports point one way: no circle joins two folders, in any crate."""

import graphlib
import itertools
import re
import tomllib
from collections import defaultdict

import pytest

from harness.tools import ROOT

CRATES = tomllib.loads((ROOT / "Cargo.toml").read_text())["workspace"]["members"]


def modules(source):
    """The code of each module but the tests, by its path."""
    found = {}
    for file in source.rglob("*.rs"):
        path = file.relative_to(source).with_suffix("").parts
        if not {"tests", "fuzz"} & set(path):
            code = re.sub(r"//.*", "", file.read_text())
            is_root = path == ("lib",) or (path == ("main",) and not (source / "lib.rs").exists())
            found[() if is_root else path] = code
    return found


def paths(code):
    """Each path that the code names, with the groups of `use` spelled out."""
    group = re.compile(r"([\w:]+)::\{([^{}]*)\}")
    for tree in re.findall(r"\buse ([^;]+);", code):
        while group.search(tree):
            tree = group.sub(
                lambda it: ",".join(f"{it[1]}::{item.strip()}" for item in it[2].split(",")), tree
            )
        yield from re.findall(r"\w+(?:::\w+)+", tree)
    yield from re.findall(r"\b(?:crate|super)(?:::\w+)+", re.sub(r"\buse [^;]+;", "", code))


def owner(crate, module, path):
    """The module that defines what `path` names, past any re-exports."""
    names = path.split("::")
    if names[0] not in ("crate", "super", "self") and (*module, names[0]) not in crate:
        return None
    for name in names:
        if name in ("crate", "super", "self"):
            module = {"crate": (), "super": module[:-1], "self": module}[name]
        elif (*module, name) in crate:
            module = (*module, name)
        else:
            again = next((it for it in paths(crate[module]) if it.endswith(f"::{name}")), None)
            return owner(crate, module, again) if again else module
    return module


@pytest.mark.parametrize("name", CRATES)
def test_no_circle_of_imports_joins_two_modules_of_one_parent(name):
    crate = modules(ROOT / name / "src")
    assert () in crate
    arrows = defaultdict(dict)
    for module, code in crate.items():
        for path in paths(code):
            pairs = zip(module, owner(crate, module, path) or (), strict=False)
            depth = next((depth for depth, (a, b) in enumerate(pairs) if a != b), None)
            if depth is not None:
                target = owner(crate, module, path)[: depth + 1]
                arrows[module[: depth + 1]][target] = f"{'/'.join(module)}.rs uses {path}"
    try:
        graphlib.TopologicalSorter(arrows).prepare()
    except graphlib.CycleError as error:
        circle = error.args[1]
        pytest.fail("\n".join(arrows[b][a] for a, b in itertools.pairwise(circle)))
