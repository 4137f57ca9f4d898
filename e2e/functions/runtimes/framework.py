"""For Google's Functions Framework: `functions-framework --target=http`, or `event`."""

import json
from typing import Any

import functions_framework

from functions.runtimes.work import work


@functions_framework.http
def http(request: Any) -> dict[str, Any]:
    return work(request.get_json())


@functions_framework.cloud_event
def event(received: Any) -> None:
    print(json.dumps([received["id"], received["type"], received.data]))
