"""Searches a random graph breadth first."""

from pathlib import Path

from functions.burst.handlers.graphs import random_graph


def handle(inputs: Path) -> object:
    visited, layer_starts, _ = random_graph(inputs).bfs(0)
    return {"visited": len(visited), "layers": len(layer_starts) - 1}
