"""Runs benchmarks, and writes the tables of each as one page."""

import argparse
import itertools
import shlex
import sys
from collections.abc import Callable

from benchmarks import (
    adaptive,
    concurrency,
    faults,
    features,
    impatience,
    many_nodes,
    nodes,
    operator_scale,
    overload,
    simulator,
    slow_start,
)
from benchmarks.burst import main as burst
from benchmarks.common import pages, results
from benchmarks.overhead import main as overhead
from harness import tools

# Each takes its own options.
BENCHMARKS: dict[str, Callable[[list[str]], results.Report]] = {
    "adaptive": adaptive.run,
    "burst": burst.run,
    "concurrency": concurrency.run,
    "faults": faults.run,
    "features": features.run,
    "impatience": impatience.run,
    "many_nodes": many_nodes.run,
    "nodes": nodes.run,
    "operator_scale": operator_scale.run,
    "overhead": overhead.run,
    "overload": overload.run,
    "simulator": simulator.run,
    "slow_start": slow_start.run,
}


def main() -> None:
    parser = argparse.ArgumentParser(
        prog="benchmarks",
        usage="%(prog)s [--publish | --pages FOLDER] [NAME... [OPTIONS]]",
        description=__doc__,
        epilog=f"NAME is one of {', '.join(BENCHMARKS)}; by default overhead. "
        "The OPTIONS go to the last one, and `NAME --help` lists them.",
    )
    where = parser.add_mutually_exclusive_group().add_argument
    where("--publish", action="store_true", help="write the pages into docs/benchmarks")
    where("--pages", metavar="FOLDER", default=results.DIRECTORY, help="by default target/bench")
    parser.add_argument("words", nargs=argparse.REMAINDER, help=argparse.SUPPRESS)
    options = parser.parse_args()
    names = list(itertools.takewhile(BENCHMARKS.__contains__, options.words))
    last_options = options.words[len(names) :]
    if last_options and not names:
        parser.error(f"{last_options[0]} is not one of {', '.join(BENCHMARKS)}")
    folder = pages.PUBLISHED if options.publish else tools.ROOT / options.pages

    names = names or ["overhead"]
    for number, name in enumerate(names, 1):
        arguments = last_options if number == len(names) else []
        origin = pages.Origin.here(shlex.join([name, *arguments]))
        report = BENCHMARKS[name](arguments)
        # A miss is published like any other result.
        page = pages.write(folder / f"{name}.md", report, origin)
        print(f"{page.read_text()}\nThat is in {page}")
        if report.failure:
            sys.exit(report.failure)


if __name__ == "__main__":
    try:
        main()
    except tools.MissingTool as error:
        sys.exit(str(error))
