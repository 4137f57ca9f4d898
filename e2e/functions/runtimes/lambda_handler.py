"""For AWS's runtime client: `python -m awslambdaric functions.runtimes.lambda_handler.handle`."""

import os
from typing import Any

from functions.runtimes.work import work


def handle(event: dict[str, Any], context: Any) -> dict[str, Any]:
    return work(event) | {
        "request_id": context.aws_request_id,
        "arn": context.invoked_function_arn,
        "name": context.function_name,
        "memory": context.memory_limit_in_mb,
        "remaining_ms": context.get_remaining_time_in_millis(),
        "custom": context.client_context and context.client_context.custom,
        "env": dict(os.environ),
    }
