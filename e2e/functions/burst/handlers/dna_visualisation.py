"""Turns each record of a FASTA file into plot coordinates."""

import json
import tempfile
from pathlib import Path

import squiggle


def handle(inputs: Path) -> object:
    points = 0
    with (inputs / "genome.fasta").open() as genome:
        for sequence in (line.strip() for line in genome if not line.startswith(">")):
            x, y = squiggle.transform(sequence)
            points += len(x)
            with tempfile.TemporaryFile("w") as plot:
                plot.write(json.dumps({"x": x, "y": y}))
    return {"points": points}
