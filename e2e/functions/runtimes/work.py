"""What every example does with a call, so that one test fits them all."""

import os
import time
import urllib.request
import uuid
from pathlib import Path
from typing import Any

INSTANCE = uuid.uuid4().hex


def work(order: dict[str, Any]) -> dict[str, Any]:
    """Prints `log`, uses `spin` seconds of CPU, sleeps for `sleep` seconds, and raises `fail`.

    Before all that, it waits until a test removes the file that `hold` names in /tmp.
    With `call`, it answers with what that path of CORELANE_URL gives.
    """
    if "hold" in order:
        (file := Path("/tmp", order["hold"])).touch()
        while file.exists():
            time.sleep(0.02)
    if "log" in order:
        print(order["log"], flush=True)
    until = time.thread_time() + order.get("spin", 0)
    while time.thread_time() < until:
        pass
    time.sleep(order.get("sleep", 0))
    if "fail" in order:
        raise ValueError(order["fail"])
    if "exit" in order:
        os._exit(order["exit"])
    if "call" in order:
        with urllib.request.urlopen(os.environ["CORELANE_URL"] + order["call"]) as reply:
            return {"child": reply.read().decode()}
    return {"order": order, "instance": INSTANCE}
