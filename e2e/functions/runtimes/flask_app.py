"""For gunicorn."""

from typing import Any

from flask import Flask, request

from functions.runtimes.work import work

app = Flask(__name__)


@app.post("/")
def call() -> dict[str, Any]:
    return work(request.get_json())
