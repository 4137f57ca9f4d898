"""Turns comments and help texts into Markdown that shows them as they are."""

import re
from collections.abc import Iterable, Sequence


def prose(text: str) -> str:
    """On one line. Only what stands in backticks keeps its meaning."""
    pieces = " ".join(text.split()).split("`")
    pieces[::2] = [re.sub(r"[*<$\\]", r"\\\g<0>", piece) for piece in pieces[::2]]
    return "`".join(pieces)


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    cells = ([cell.replace("|", r"\|") for cell in line] for line in lines)
    return "\n".join(f"| {' | '.join(line)} |" for line in cells)
