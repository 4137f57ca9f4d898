"""These press on a sandbox's walls, so they run only inside a guest, for test_bare_node.py."""

from pathlib import Path

if not Path("/etc/systemd/system/guest.target").exists():
    collect_ignore_glob = ["test_*.py"]
