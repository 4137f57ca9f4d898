"""The paper's bursts on real sandboxes. A run that has results already is not repeated."""

import argparse
import shutil
from pathlib import Path

from benchmarks import results
from benchmarks.burst import image, report, runner
from benchmarks.burst.plan import EXPERIMENTS, LABELS, Settings, minutes, plan
from functions.burst.mix import MIX
from harness import tools
from harness.node import CPUS

INPUTS = tools.CACHE / "burst-inputs"
POOL_GIB_FOR_A_CORE = 8


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="burst", description=__doc__)
    names = [experiment.name for experiment in EXPERIMENTS]
    add = parser.add_argument
    add("--experiments", nargs="+", choices=names, default=names)
    add("--strategies", nargs="+", choices=LABELS, default=LABELS)
    add("--repetitions", type=int, default=1, help="sequences to pool; the paper has 5")
    add("--cores", type=int, default=min(2, len(CPUS)), choices=range(1, len(CPUS) + 1))
    add("--window", type=int, default=60, help="seconds in which the calls arrive")
    add("--pool", type=int, help=f"memory pool in GiB; by default {POOL_GIB_FOR_A_CORE} a core")
    add("--out", type=Path, help="folder for the results, from the repository's root")
    add("--resize", action="store_true", help="size the functions' inputs again")
    only = parser.add_mutually_exclusive_group().add_argument
    only("--prepare", action="store_true", help="only build the image and estimate the length")
    only("--report", action="store_true", help="only report on the runs that are done")
    return parser.parse_args()


def main() -> None:
    options = parse()
    pool = options.pool or POOL_GIB_FOR_A_CORE * options.cores
    name = f"burst-{options.cores}cores-{options.window}s-{pool}Gi"
    directory = tools.ROOT / (options.out or results.DIRECTORY / name)
    settings = Settings(directory, options.cores, options.window, pool)
    seeds = range(1, options.repetitions + 1)
    runs = plan(settings, options.experiments, options.strategies, seeds)
    missing = [run for run in runs if not run.is_done]
    if missing and not options.report:
        idle_minutes = (runner.IDLE_CALLS + 1) * sum(member.idle_ms for member in MIX) / 60_000
        length = minutes(missing) + (0 if (directory / "idle.csv").exists() else idle_minutes)
        print(f"{len(missing)} of {len(runs)} runs to do, in about {length:.0f} min", flush=True)
        if options.resize:
            shutil.rmtree(INPUTS, ignore_errors=True)
        layout = image.build(INPUTS)
        if not options.prepare:
            runner.run_all(missing, layout, INPUTS)
    if not options.prepare:
        everything = plan(settings, [experiment.name for experiment in EXPERIMENTS], LABELS, seeds)
        print(report.write(settings, [run for run in everything if run.is_done]))
        print(f"The report, plots and recordings are in {directory}")


if __name__ == "__main__":
    main()
