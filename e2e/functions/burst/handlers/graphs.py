"""What the three graph functions start from."""

from pathlib import Path
from typing import Any

import igraph


def random_graph(inputs: Path) -> Any:
    return igraph.Graph.Barabasi(int((inputs / "vertices").read_text()), 10)
