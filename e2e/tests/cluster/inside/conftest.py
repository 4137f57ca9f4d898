"""These try to break out of a sandbox, so they run only in a guest, for test_bare_node.py."""

from pathlib import Path

if not Path("/etc/systemd/system/guest.target").exists():
    collect_ignore_glob = ["test_*.py"]
