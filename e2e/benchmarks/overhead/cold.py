"""Cold starts beside `ctr run`, and what they cost warm calls."""

import itertools
import os
import subprocess
import tarfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial

from benchmarks.overhead import baselines, routes
from benchmarks.overhead.pinning import DIRECTORY, pinned_node
from benchmarks.overhead.rows import Row, interleave, percentile
from harness import footprint, images, tools
from harness.client import Client
from harness.daemons import accepts, free_port
from harness.node import Node
from harness.resources import function, policy

# For removals, and whatever the agent keeps ready, to end before the next start is timed.
SETTLE_SECONDS = 0.7
STARTS = 50


def starts(rounds: int) -> Iterator[Row]:
    fresh = [f"f{number}" for number in range(rounds)]
    with pinned_node(*map(function, [*fresh, "again"])) as node, _ctr_run(node) as ctr_run:

        def start(name: str) -> float:
            time.sleep(SETTLE_SECONDS)
            began = time.perf_counter()
            reply = node.call(name)
            millis = (time.perf_counter() - began) * 1000
            assert reply.status == 200 and reply.cold
            node.call(name, "/crash")
            return millis

        start("again")
        first, later, theirs = interleave(
            rounds, lambda: start(fresh.pop()), lambda: start("again"), ctr_run
        )
    yield Row("a function's first start, to its reply", "`ctr run`", "ms", first, theirs, 1)
    yield Row("a later cold start", "`ctr run`", "ms", later, theirs, 0.5)


def disturbance(rounds: int) -> Iterator[Row]:
    names = [f"f{number}" for number in range(STARTS)]
    resources = [policy(memoryPool="8Gi"), function("probe", minWarm=1)]
    resources += [function(name, memory="64Mi") for name in names]
    with (
        pinned_node(*resources) as node,
        baselines.bare_probe() as probe,
        baselines.haproxy(probe) as proxy,
    ):
        compared = {"": routes.http(node, ["/fn/default/probe/"])}
        # It shows what containerd and runc cost anything that shares their CPUs.
        compared[", through HAProxy instead"] = routes.http(proxy, ["/"])

        def during_starts(warm: routes.Route) -> float:
            with ThreadPoolExecutor(STARTS) as pool:
                calls = [pool.submit(node.call, name) for name in names]
                micros: list[float] = []
                while not all(call.done() for call in calls):
                    micros += warm.latencies(1000)
            assert all(call.result().cold for call in calls)
            for name in names:
                node.call(name, "/crash")
            return percentile(micros, 99)

        def without(warm: routes.Route) -> float:
            time.sleep(4 * SETTLE_SECONDS)
            return percentile(warm.latencies(10_000), 99)

        samplers = (
            partial(it, route) for route in compared.values() for it in (without, during_starts)
        )
        samples = interleave(max(3, rounds // 3), *samplers)
    for how, quiet, busy in zip(compared, samples[::2], samples[1::2], strict=True):
        yield Row(
            f"warm p99 during {STARTS} cold starts{how}", "without them", "µs", busy, quiet, 2
        )


@contextmanager
def _ctr_run(node: Node) -> Iterator[Callable[[], float]]:
    """On the node's containerd. The host's network saves `ctr` the making of one."""
    archive = DIRECTORY / "probe.tar"
    with tarfile.open(archive, "w") as tar:
        for entry in images.probe().iterdir():
            tar.add(entry, entry.name)
    snapshotter = f"--snapshotter={footprint.snapshotter(node)}"
    image, numbers = "localhost/probe:1", itertools.count()
    footprint.ctr(node, "images", "import", snapshotter, f"--index-name={image}", str(archive))
    # ctr mounts the image itself, so it must see what containerd sees.
    inside = ["nsenter", f"--target={footprint.containerd(node)}", "--mount", "--pid"]
    inside += [tools.program("ctr"), "--namespace=k8s.io"]

    def run() -> float:
        name, port = f"corelane-bench-{os.getpid()}-{next(numbers)}", free_port()
        options = ["--detach", "--net-host", "--null-io", snapshotter, f"--cgroup=/{name}"]
        options += ["--env=PROBE_HOST=127.0.0.1", f"--env=PORT={port}"]
        time.sleep(SETTLE_SECONDS)
        began = time.perf_counter()
        try:
            with subprocess.Popen([*inside, "run", *options, image, name]) as ctr:
                while not accepts("127.0.0.1", port):
                    assert not ctr.poll(), "ctr run failed"
                    time.sleep(0.001)
                assert Client(f"127.0.0.1:{port}").get("/").status == 200
                return (time.perf_counter() - began) * 1000
        finally:
            end = [*inside, "tasks", "delete", "--force", name]
            subprocess.run(end, check=False, capture_output=True)
            footprint.ctr(node, "containers", "delete", name)

    yield run
