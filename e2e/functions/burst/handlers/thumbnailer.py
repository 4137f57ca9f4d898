"""Resizes a photo."""

import io
from pathlib import Path

from PIL import Image, ImageOps


def handle(inputs: Path) -> object:
    with Image.open(inputs / "photo.jpg") as photo:
        thumbnail = ImageOps.contain(photo, (256, 256), Image.Resampling.LANCZOS)
    encoded = io.BytesIO()
    thumbnail.save(encoded, "JPEG")
    return {"size": thumbnail.size, "bytes": encoded.tell()}
