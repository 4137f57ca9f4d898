"""Hashes for $CPU_MS of CPU time, so that the demo's load is the same on every machine."""

import hashlib
import os
import time

import waitress
from flask import Flask, request

app = Flask(__name__)


@app.route("/", methods=["GET", "POST"])
def crunch() -> dict[str, object]:
    end = time.thread_time() + float(os.environ["CPU_MS"]) / 1000
    digest = request.get_data()
    while time.thread_time() < end:
        digest = hashlib.pbkdf2_hmac("sha256", digest, b"demo", 1000)
    return {"digest": digest.hex()}


if __name__ == "__main__":
    waitress.serve(app, port=os.environ["PORT"])
