"""Finds a minimum spanning tree of a random graph."""

from pathlib import Path

from functions.burst.handlers.graphs import random_graph


def handle(inputs: Path) -> object:
    return {"edges": len(random_graph(inputs).spanning_tree(return_tree=False))}
