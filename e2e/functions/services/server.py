"""Serves coroutines over HTTP: the path names one, and the query holds its arguments."""

import json
import os
import uuid
from collections.abc import Awaitable, Callable
from typing import Any
from urllib.parse import parse_qsl

import uvicorn

INSTANCE = uuid.uuid4().hex
Route = Callable[..., Awaitable[object]]


class NotYet(Exception):
    """Answers 503."""


def serve(*routes: Route) -> None:
    by_path = {f"/{route.__name__}": route for route in routes}

    async def app(scope: Any, _receive: Any, send: Any) -> None:
        arguments = dict(parse_qsl(scope["query_string"].decode()))
        if "log" in arguments:
            print(arguments.pop("log"))
        try:
            status, result = 200, await by_path[scope["path"]](**arguments)
        except NotYet:
            status, result = 503, None
        body = json.dumps({"instance": INSTANCE, "result": result}).encode()
        length = (b"content-length", b"%d" % len(body))
        await send({"type": "http.response.start", "status": status, "headers": [length]})
        await send({"type": "http.response.body", "body": body})

    uvicorn.run(app, port=int(os.environ["PORT"]), lifespan="off", log_level="warning")
