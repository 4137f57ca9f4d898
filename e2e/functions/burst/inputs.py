"""Seeded inputs for each handler. The work that one causes grows in step with its size."""

import json
import math
import random
import string
import subprocess
from collections.abc import Callable
from pathlib import Path

import numpy
from PIL import Image, ImageDraw

BASES_IN_A_RECORD = 50_000
WORDS_IN_A_DOCUMENT = 10_000


def genome(records: int, folder: Path) -> None:
    with (folder / "genome.fasta").open("w") as fasta:
        for record in range(records):
            bases = "".join(random.choices("ACGT", k=BASES_IN_A_RECORD))
            fasta.write(f">contig-{record}\n{bases}\n")


def documents(count: int, folder: Path) -> None:
    words = [_word() for _ in range(5000)]
    zipf = [1 / rank for rank in range(1, len(words) + 1)]
    for number in range(count):
        text = " ".join(random.choices(words, zipf, k=WORDS_IN_A_DOCUMENT))
        (folder / f"{number}.txt").write_text(text)


def clip(frames: int, folder: Path) -> None:
    source = ["-f", "lavfi", "-i", "testsrc2=size=640x360", "-frames:v", str(frames)]
    encoding = ["-preset", "veryfast", "-pix_fmt", "yuv420p", str(folder / "clip.mp4")]
    subprocess.run(["ffmpeg", "-nostdin", "-loglevel", "error", *source, *encoding], check=True)
    watermark = Image.new("RGBA", (96, 32), (0, 0, 0, 128))
    ImageDraw.Draw(watermark).text((24, 10), "Corelane")
    watermark.save(folder / "watermark.png")


def download(kibibytes: int, folder: Path) -> None:
    (folder / "download.bin").write_bytes(random.randbytes(kibibytes << 10))


def photo(kilopixels: int, folder: Path) -> None:
    """Patches of colour with grain, which compress about as a photo does."""
    height = round(math.sqrt(kilopixels * 1000 * 3 / 4))
    size = (height * 4 // 3, height)
    patches = Image.frombytes("RGB", (32, 24), random.randbytes(32 * 24 * 3))
    grain = numpy.random.default_rng(0).integers(256, size=(size[1], size[0]), dtype="uint8")
    smooth = patches.resize(size, Image.Resampling.BICUBIC)
    picture = Image.blend(smooth, Image.fromarray(grain).convert("RGB"), 0.08)
    picture.save(folder / "photo.jpg", quality=90)


def orders(count: int, folder: Path) -> None:
    rows = [{"customer": _word(), "total": random.uniform(1, 500)} for _ in range(count)]
    (folder / "orders.json").write_text(json.dumps(rows))


def vertices(count: int, folder: Path) -> None:
    (folder / "vertices").write_text(str(count))


def _word() -> str:
    return "".join(random.choices(string.ascii_lowercase, k=random.randint(2, 10)))


# For each handler, its generator and a size to start the search from.
GENERATORS: dict[str, tuple[Callable[[int, Path], None], int]] = {
    "dna_visualisation": (genome, 10),
    "compression": (documents, 100),
    "video_processing": (clip, 100),
    "uploader": (download, 16_000),
    "image_recognition": (photo, 200),
    "thumbnailer": (photo, 6000),
    "dynamic_html": (orders, 2000),
    "graph_pagerank": (vertices, 2000),
    "graph_bfs": (vertices, 2000),
    "graph_mst": (vertices, 2000),
}
