"""These test the limits of a sandbox's isolation, so they run only inside a guest, for test_bare_node.py."""

from pathlib import Path

if not Path("/etc/systemd/system/guest.target").exists():
    collect_ignore_glob = ["test_*.py"]
