"""Where results go, and how they are written."""

import os
import platform
import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from harness import tools

DIRECTORY = tools.ROOT / "target" / "bench"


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


def machine() -> str:
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 2**30
    cgroups = 2 if Path("/sys/fs/cgroup/cgroup.controllers").exists() else 1
    return (
        f"{os.cpu_count()} CPUs ({model[1] if model else platform.machine()}), {memory:.0f} GiB, "
        f"Linux {platform.release()}, cgroup v{cgroups}, {tools.BIN.name} build"
    )


def publish(path: Path, figures: str) -> None:
    """Prints them and saves them, under a line that names the machine."""
    report = f"{machine()}\n\n{figures}\n"
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(report)
    print(report)
