"""Watermarks a clip."""

import subprocess
import tempfile
from pathlib import Path


def handle(inputs: Path) -> object:
    with tempfile.NamedTemporaryFile(suffix=".mp4") as marked:
        command = ["ffmpeg", "-nostdin", "-y", "-loglevel", "error", "-threads", "1"]
        command += ["-i", str(inputs / "clip.mp4"), "-i", str(inputs / "watermark.png")]
        command += ["-filter_complex_threads", "1", "-filter_complex", "overlay=W-w-16:H-h-16"]
        command += ["-codec:v", "libx264", "-preset", "veryfast", "-threads", "1", marked.name]
        subprocess.run(command, check=True)
        return {"bytes": Path(marked.name).stat().st_size}
