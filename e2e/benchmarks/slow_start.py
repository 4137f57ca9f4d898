"""A JVM's cold start on one core, and with a second that it may borrow."""

import argparse
import statistics

from benchmarks.common import results
from harness import footprint, services
from harness.node import Node
from harness.resources import function

DIRECTORY = results.DIRECTORY / "slow_start"
# Run from source, it loads and compiles thousands of classes, as a framework does.
PROGRAMS = {
    "A plain server": ["-cp", "/app", "Greeter"],
    "The same from source": ["/app/Greeter.java"],
}


def cold_start(args: list[str], cores: int, starts: int) -> str:
    image = services.java_image("jdk.compiler")
    spec = {"args": args, "readinessPath": "/ready", "memory": "512Mi"}
    spec |= {"idleTimeout": "1ms", "timeout": "2s"}
    times = []
    with Node(DIRECTORY, function("java", image, None, **spec), cores=cores) as node:
        for _ in range(starts):
            times.append(node.call("java").timings["cold"] / 1000)
            node.wait("it to go", lambda: not footprint.sandboxes(node))
    return f"{statistics.median(times):.2f} s"


def run(arguments: list[str]) -> results.Report:
    parser = argparse.ArgumentParser(prog="slow_start", description=__doc__)
    parser.add_argument("--starts", type=int, default=9)
    starts = parser.parse_args(arguments).starts
    rows = [
        [name, *(cold_start(args, cores, starts) for cores in (1, 2))]
        for name, args in PROGRAMS.items()
    ]
    table = results.table(["Median cold start", "One core", "With an idle one"], rows)
    return results.Report("A slow start", [table])
