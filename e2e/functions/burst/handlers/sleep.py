"""Sleeps for a second."""

import time
from pathlib import Path


def handle(_: Path) -> object:
    time.sleep(1)
    return {"slept_seconds": 1}
