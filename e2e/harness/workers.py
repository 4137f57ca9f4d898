"""Which of pytest-xdist's workers this process is. Any other process is the only one."""

import os

COUNT = int(os.environ.get("PYTEST_XDIST_WORKER_COUNT", "1"))
INDEX = int(os.environ.get("PYTEST_XDIST_WORKER", "gw0").removeprefix("gw"))
