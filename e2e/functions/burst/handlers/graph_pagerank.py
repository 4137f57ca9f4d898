"""Ranks the vertices of a random graph."""

from pathlib import Path

from functions.burst.handlers.graphs import random_graph


def handle(inputs: Path) -> object:
    return {"highest_rank": max(random_graph(inputs).pagerank())}
