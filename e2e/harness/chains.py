"""Has the probe call other functions."""

from urllib.parse import urlencode

from harness.resources import qualified

TRACE = "00-4bf92f3577b34da6a3ce929d0e0e4736-00f067aa0ba902b7-01"


def chain(*functions: str, **options: object) -> str:
    """The path on which a probe calls the first function, which calls the next, and so on.

    The reply is the last one's to the path `then`, with any Corelane-Error in Child-Error.
    `fan=N` makes the first call N times at once, `endless=1` goes round for ever, `copy=1`
    passes on every header, and `header="Name:Value"` adds one.
    """
    return "/chain?" + urlencode({"to": [qualified(it) for it in functions], **options}, doseq=True)
