"""A function's output never blocks it, and never swamps the node."""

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


def test_a_flood_is_cut_short_and_spares_other_functions(serve):
    node = serve(function("loud", timeout="10m"), function("quiet"), cores=2)
    lines = 16_000
    flood = node.send("loud", f"/log?message={'~' * 2000}&count={lines}")
    node.wait("the flood", lambda: "~" in node.logs)
    assert node.call("quiet", "/info?log=whisper").status == 200
    assert flood.result().status == 200

    def heard_again():
        return node.call("loud", "/info?log=sorry").status == 200 and "sorry" in node.logs

    node.wait("its log to recover", heard_again)
    assert "whisper" in node.logs
    assert re.search(r"dropped \d+ lines over the log rate limit", node.logs)
    assert node.logs.count("~\n") < lines
