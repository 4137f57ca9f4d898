"""The paper's bursts on real sandboxes. A run that has results already is not repeated."""

import argparse
import math
import shutil
import sys
import time
from pathlib import Path

from benchmarks.burst import image, report, runner
from benchmarks.burst.experiments import EXPERIMENTS, LABELS
from benchmarks.burst.plan import Run, Settings, minutes, plan
from benchmarks.common import results
from harness import tools
from harness.node import CPUS

NAMES = [experiment.name for experiment in EXPERIMENTS]


def parse(arguments: list[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="burst", description=__doc__)
    add = parser.add_argument
    add("--experiments", nargs="+", choices=NAMES, help="by default all; azure needs --azure")
    add("--strategies", nargs="+", choices=LABELS, default=LABELS)
    add("--azure", type=_path, metavar="FILE", help="the invocations of an Azure 2019 trace")
    add("--seed", type=int, default=1, help="of the first sequence")
    add("--repetitions", type=_positive, default=1, help="sequences to pool; the paper has 5")
    add("--cores", type=int, default=min(2, len(CPUS)), choices=range(1, len(CPUS) + 1))
    add("--window", type=_positive, default=60, help="seconds in which a burst's calls arrive")
    add(
        "--pool",
        type=_positive,
        help=f"GiB of memory; by default {image.POOL_GIB_FOR_A_CORE} a core",
    )
    add("--minutes", type=float, default=math.inf, help="start no run that would end later")
    add("--out", type=_path, metavar="FOLDER", help="where the results go")
    add("--resize", action="store_true", help="size the functions' inputs again")
    only = parser.add_mutually_exclusive_group().add_argument
    only("--prepare", action="store_true", help="only build the image and estimate the length")
    only("--report", action="store_true", help="only report on the runs that are done")
    options = parser.parse_args(arguments)
    possible = [name for name in NAMES if name != "azure" or options.azure]
    options.experiments = options.experiments or possible
    if not set(options.experiments) <= set(possible):
        parser.error("the azure experiment needs --azure")
    return options


def run(arguments: list[str]) -> results.Report:
    options = parse(arguments)
    deadline = time.monotonic() + 60 * options.minutes
    pool = options.pool or image.POOL_GIB_FOR_A_CORE * options.cores
    name = f"burst-{options.cores}cores-{options.window}s-{pool}Gi"
    directory = options.out or results.DIRECTORY / name
    settings = Settings(directory, options.cores, options.window, pool, options.azure)
    seeds = range(options.seed, options.seed + options.repetitions)
    runs = plan(settings, options.experiments, options.strategies, seeds)
    missing = [] if options.report else [it for it in runs if not it.is_done]
    if kept := 0 if options.report else len(runs) - len(missing):
        if options.resize:
            sys.exit(f"--resize would not fit the results in {directory}: remove them first")
        print(f"Keeping {kept} runs of whatever build made them; to redo them, remove {directory}")
    earlier = len(_done(settings, seeds))
    if missing:
        length = f"about {minutes(missing):.0f} min"
        print(f"{len(missing)} of {len(runs)} runs to do, in {length}", flush=True)
        if options.resize:
            shutil.rmtree(image.SIZED_INPUTS, ignore_errors=True)
        layout = image.build(image.SIZED_INPUTS)
        if options.prepare:
            sys.exit()
        missing = runner.run_all(missing, layout, image.SIZED_INPUTS, deadline)
    blocks = report.blocks(settings, _done(settings, seeds))
    if earlier:
        blocks.insert(0, f"{earlier} of these runs were kept, and may be of another date or build.")
    print(f"The plots and recordings are in {directory}")
    undone = "\n".join(["Not done; the same command resumes with:", *map(str, missing)])
    return results.Report("Bursts on real sandboxes", blocks, undone if missing else None)


def _done(settings: Settings, seeds: range) -> list[Run]:
    return [it for it in plan(settings, NAMES, LABELS, seeds) if it.is_done]


def _path(text: str) -> Path:
    """`make` is run from the repository's root, and this from e2e/."""
    return tools.ROOT / text


def _positive(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number from 1 up")
    return int(text)
