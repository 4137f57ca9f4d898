"""Puts an agent into a known state."""

from contextlib import ExitStack, contextmanager

from harness.calls import running, wait_for_queue


@contextmanager
def occupied(agent):
    """A call holds its whole pool, so that the next one waits."""
    call = running(agent, "wide")
    try:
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
