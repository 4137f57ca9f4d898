"""The eleven functions of the burst mix."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Member:
    name: str
    # What a call should take on an idle node, and how much of that it waits.
    idle_ms: int
    memory_mib: int
    waiting_ms: int = 0

    @property
    def module(self) -> str:
        return self.name.replace("-", "_")

    @property
    def cpu_ms(self) -> int:
        return self.idle_ms - self.waiting_ms


LONG = Member("dna-visualisation", 8552, 128)
UPLOADER = Member("uploader", 192, 128, waiting_ms=126)
MIX = [
    LONG,
    Member("sleep", 1000, 128, waiting_ms=1000),
    Member("compression", 807, 128),
    Member("video-processing", 593, 128),
    UPLOADER,
    Member("image-recognition", 121, 320),
    Member("thumbnailer", 118, 128),
    Member("dynamic-html", 19, 128),
    Member("graph-pagerank", 12, 128),
    Member("graph-bfs", 12, 128),
    Member("graph-mst", 12, 128),
]
# Thread pools sized to the machine would only fight over a core.
ENVIRONMENT = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
