"""Zips a folder of documents."""

import tempfile
import zipfile
from pathlib import Path


def handle(inputs: Path) -> object:
    with tempfile.TemporaryFile() as file:
        with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
            for document in sorted(inputs.iterdir()):
                archive.write(document, document.name)
        return {"documents": len(archive.namelist()), "bytes": file.tell()}
