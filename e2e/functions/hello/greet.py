"""An ordinary Flask application. All that Corelane asks is that it listens on $PORT."""

import os

import waitress
from flask import Flask, request

app = Flask(__name__)


@app.route("/", methods=["GET", "POST"])
def greet() -> dict[str, object]:
    name = request.get_data(as_text=True).strip() or "world"
    return {"greeting": f"Hello, {name}!", "cpus": sorted(os.sched_getaffinity(0))}


if __name__ == "__main__":
    waitress.serve(app, port=os.environ["PORT"])
