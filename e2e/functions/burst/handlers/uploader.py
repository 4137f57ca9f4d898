"""Downloads a file, and uploads it to the storage server at $STORAGE with its checksums."""

import base64
import hashlib
import os
import shutil
import tempfile
from contextlib import closing
from http.client import HTTPConnection, HTTPResponse
from pathlib import Path


def handle(_: Path) -> object:
    storage = HTTPConnection(os.environ["STORAGE"], blocksize=1 << 20)
    with closing(storage), tempfile.TemporaryFile() as file:
        storage.request("GET", "/download.bin")
        shutil.copyfileobj(_success(storage), file)
        headers = {"Content-Length": str(file.tell())}
        for header, algorithm in ("Content-MD5", "md5"), ("Checksum-SHA256", "sha256"):
            file.seek(0)
            digest = hashlib.file_digest(file, algorithm).digest()
            headers[header] = base64.b64encode(digest).decode()
        file.seek(0)
        storage.request("PUT", "/upload.bin", file, headers)
        _success(storage)
    return headers


def _success(storage: HTTPConnection) -> HTTPResponse:
    response = storage.getresponse()
    if response.status >= 300:
        raise OSError(f"the storage server answered {response.status} {response.reason}")
    return response
