"""What must hold for every call, whatever failed around it."""

from collections import Counter
from collections.abc import Iterator, Sequence

from harness.faults.load import ANSWERED, BROKEN, HUNG, Call

# From a SIGKILL of the agent until the next one is ready.
Span = tuple[float, float]


def violations(calls: Sequence[Call], runs: Counter[str], absences: list[Span]) -> Iterator[str]:
    for call in calls:
        ending, ran = call.ending, runs[call.mark]
        if ran > 1:
            yield f"ran {ran} times: {call}"
        if ending.outcome == HUNG:
            yield f"hung: {call}"
        if ending.outcome == ANSWERED and ending.mark != call.mark:
            yield f"got another's answer: {call}"
        if ending.outcome == ANSWERED and not ran:
            yield f"the witness missed it: {call}"
        if ending.not_started and ran:
            yield f"ran although it was said not to have started: {call}"
        if ending.outcome == BROKEN and not any(_explains(span, call) for span in absences):
            yield f"got no answer from a living agent: {call}"


def _explains(absence: Span, call: Call) -> bool:
    """A caller that slept through a quick restart finds its old connection broken afterwards."""
    killed, back = absence
    return killed <= call.ended and (call.began <= back or call.connected <= killed)
