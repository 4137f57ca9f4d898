"""What a benchmark gives back, and where it keeps its files."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from harness import tools

DIRECTORY = tools.ROOT / "target" / "bench"


@dataclass(frozen=True)
class Plot:
    caption: str
    source: Path
    name: str


@dataclass(frozen=True)
class Report:
    title: str
    # Headings, captions and tables, in Markdown.
    blocks: Sequence[str | Plot]
    # Why the run should exit with an error.
    failure: str | None = None


def table(header: Sequence[str], rows: Iterable[Sequence[object]], labels: int = 1) -> str:
    """Markdown that also lines up in a terminal. All but the first `labels` columns are figures."""
    cells = [list(header), *([str(cell) for cell in row] for row in rows)]
    widths = [max(3, *map(len, column)) for column in zip(*cells, strict=True)]
    cells.insert(1, ["-" * (w - 1) + ("-" if i < labels else ":") for i, w in enumerate(widths)])

    def line(row: list[str]) -> str:
        padded = (
            c.ljust(widths[i]) if i < labels else c.rjust(widths[i]) for i, c in enumerate(row)
        )
        return f"| {' | '.join(padded)} |"

    return "\n".join(map(line, cells))
