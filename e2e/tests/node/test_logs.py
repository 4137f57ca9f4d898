"""A function's output never blocks it."""

import re

from harness import images
from harness.resources import function

MIB = 1 << 20
LONG_LINE = f"""
busybox head -c {MIB} /dev/zero | busybox tr '\\0' '~'
echo marker
exec busybox httpd -f -p $PORT -h /etc
"""


def test_a_huge_line_is_logged_in_pieces_and_so_is_what_follows(serve):
    node = serve(function("a", images.busybox(), command=["busybox", "sh", "-c", LONG_LINE]))
    assert node.call("a", "/hosts", method="GET").status == 200
    node.wait("the marker", lambda: "marker\n" in node.logs)
    pieces = [len(piece) for piece in re.findall("~+", node.logs)]
    assert (sum(pieces), max(pieces)) == (MIB, 16 << 10)
    assert node.call("a", "/hosts", method="GET").status == 200
