"""For uvicorn."""

from typing import Any

from fastapi import FastAPI

from functions.runtimes.work import work

app = FastAPI()


@app.post("/")
def call(order: dict[str, Any]) -> dict[str, Any]:
    return work(order)
