"""Sends one burst to a real node under four strategies, and compares them."""

import os
import shutil
import sys
from pathlib import Path

from demo import example
from harness import tools
from harness.cli import corelane
from harness.node import CPUS, Node
from harness.resources import Resource, function, policy

MANIFEST = Path(__file__).with_name("functions.yaml")
RESULTS = tools.ROOT / "target" / "demo"
STRATEGIES = {
    "FIFO": "runs calls in order of arrival, one to a core",
    "FC": "runs first the functions that have used the least time",
    "Shared": "starts every call at once, and the kernel shares the cores",
    "Adaptive": "runs the shortest calls first, and pauses long ones for them",
}
CORES = min(2, len(CPUS))
# Beside the manifest's `hello`: CPU milliseconds, and enough sandboxes to keep Shared warm.
CRUNCHERS = {"short": (20, 3 * CORES), "medium": (100, 6 * CORES), "long": (500, 14 * CORES)}
SECONDS = 8
# A call takes 155 ms on average, so this asks for about 1.4 times what the cores can do.
INTENSITY = 500


def main() -> None:
    if os.geteuid() != 0:
        sys.exit("The demo starts containers, so it must run as root.")
    shutil.rmtree(RESULTS, ignore_errors=True)
    print("Building the image of a Flask application", flush=True)
    image = example.build()
    crunchers = [cruncher(name, image) for name in CRUNCHERS]
    print(f"Starting a node on {CORES} cores", flush=True)
    with Node(RESULTS, *crunchers, cores=CORES, flags=["-f", MANIFEST]) as node:
        print("\n$ corelane invoke demo/hello -d Ada", flush=True)
        print(corelane("invoke", "--addr", node.address, "demo/hello", "-d", "Ada"))
        print(f"The same {SECONDS} s of overload, under each strategy:")
        for strategy, meaning in STRATEGIES.items():
            print(f"  {strategy} {meaning}", flush=True)
            node.apply(policy(strategy=strategy), *crunchers)
            burst(node, strategy)
    report = RESULTS / "report.html"
    runs = [RESULTS / f"{strategy}.json" for strategy in STRATEGIES]
    print(f"\n{corelane('report', *runs, '--html', report)}")
    print("Stretch is a call's response time over that of its function on an idle node.")
    print(f"Plots and a timeline of each core: {report}")


def cruncher(name: str, image: Path) -> Resource:
    cpu_ms, sandboxes = CRUNCHERS[name]
    env, args = {"CPU_MS": cpu_ms}, ["functions.hello.crunch"]
    return function(f"demo/{name}", image, env, args=args, memory="48Mi", minWarm=sandboxes)


def burst(node: Node, strategy: str) -> None:
    node.wait(strategy, lambda: node.status()["node"]["strategy"] == strategy)
    corelane(
        *("bench", "--addr", node.address, "--label", strategy, "--namespace", "demo", "--quiet"),
        *(f"--function={name}" for name in ["hello", *CRUNCHERS]),
        *("--cores", CORES, "--intensity", INTENSITY, "--window", f"{SECONDS}s"),
        *("--idle", RESULTS / "idle.csv", "--idle-calls", 3),
        *("--save", RESULTS / f"{strategy}.json"),
    )


if __name__ == "__main__":
    try:
        main()
    except tools.MissingTool as error:
        sys.exit(str(error))
