"""Reads an agent's metrics."""

from harness.client import Client


def gauges(agent: Client) -> dict[str, float]:
    """By name, without `corelane_`."""
    reply = agent.get("/metrics")
    assert reply.status == 200, reply.text
    samples = (line.rsplit(" ", 1) for line in reply.text.splitlines() if not line.startswith("#"))
    return {name.removeprefix("corelane_"): float(value) for name, value in samples}
