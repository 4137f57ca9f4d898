"""Puts an agent into a known state."""

import uuid
from contextlib import ExitStack, contextmanager

from harness.calls import FOR_EVER_MS
from harness.daemons import wait_for


def wait_for_queue(agent, length):
    wait_for(
        f"{length} waiting calls", lambda: agent.get("/statusz").json["waitingCalls"] == length
    )


@contextmanager
def occupied(agent):
    """A call holds its whole pool, so that the next one waits."""
    mark = uuid.uuid4().hex
    call = agent.send("wide", f"/sleep?ms={FOR_EVER_MS}&log={mark}")
    try:
        wait_for("the call to run", lambda: mark in agent.program.output)
        yield
    finally:
        call.cancel()


@contextmanager
def full(agent):
    """It refuses calls to `wide`."""
    with occupied(agent), ExitStack() as waiting:
        waiting.callback(wait_for_queue, agent, 0)
        waiting.callback(agent.send("wide").cancel)
        wait_for_queue(agent, 1)
        assert agent.call("wide").error == "QueueFull"
        yield


@contextmanager
def killed(agent):
    agent.program.stop()
    try:
        yield
    finally:
        agent.program.start()
        agent.wait_until_ready()
