"""Sends one burst to a real node under FIFO and under FC, and compares them."""

import os
import shutil
import sys
from pathlib import Path

from harness import images, tools
from harness.cli import corelane
from harness.node import CPUS, Node
from harness.resources import policy

MANIFEST = Path(__file__).with_name("functions.yaml")
RESULTS = tools.ROOT / "target" / "demo"
FUNCTIONS = ["hello", "short", "medium", "long"]
STRATEGIES = ["FIFO", "FC"]
CORES = min(2, len(CPUS))
SECONDS = 12
# These functions take 155 ms on average, so this asks for about 1.5 times what the cores can do.
INTENSITY = 540


def main() -> None:
    if os.geteuid() != 0:
        sys.exit("The demo starts containers, so it must run as root.")
    shutil.rmtree(RESULTS, ignore_errors=True)
    print("Building the image of a Flask application", flush=True)
    images.python_function("hello", "greet")
    print(f"Starting a node with {CORES} cores on {os.path.relpath(MANIFEST, tools.ROOT)}")
    with Node(RESULTS, cores=CORES, flags=["-f", MANIFEST]) as node:
        print("\n$ corelane invoke demo/hello -d Ada", flush=True)
        print(corelane("invoke", "--addr", node.address, "demo/hello", "-d", "Ada"))
        runs = [burst(node, strategy) for strategy in STRATEGIES]
    report = RESULTS / "report.html"
    print(f"\n{corelane('report', *runs, '--html', report)}")
    print(
        "Both runs had the same calls. FIFO makes short calls wait behind long ones; FC does not."
    )
    print("Stretch is a call's response time over that of its function on an idle node.")
    print(f"Plots and a timeline of each core: {report}")


def burst(node: Node, strategy: str) -> Path:
    print(f"Overloading the node for {SECONDS} s under {strategy}", flush=True)
    node.apply(policy(strategy=strategy))
    node.wait(strategy, lambda: node.status()["node"]["strategy"] == strategy)
    saved = RESULTS / f"{strategy}.json"
    corelane(
        *("bench", "--addr", node.address, "--label", strategy, "--namespace", "demo"),
        *(f"--function={name}" for name in FUNCTIONS),
        *("--cores", CORES, "--intensity", INTENSITY, "--window", f"{SECONDS}s"),
        *("--idle", RESULTS / "idle.csv", "--save", saved),
    )
    return saved


if __name__ == "__main__":
    try:
        main()
    except tools.MissingTool as error:
        sys.exit(str(error))
