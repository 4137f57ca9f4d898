"""python -m benchmarks [NAME... [OPTIONS]]. The options go to the last benchmark named."""

import itertools
import pkgutil
import runpy
import sys
from pathlib import Path

from harness.tools import MissingTool

NOT_BENCHMARKS = {"__main__", "common", "ideals"}


def main() -> None:
    known = {module.name for module in pkgutil.iter_modules([str(Path(__file__).parent)])}
    known -= NOT_BENCHMARKS
    names = list(itertools.takewhile(known.__contains__, sys.argv[1:]))
    options = sys.argv[1 + len(names) :]
    if options and not names:
        sys.exit(f"usage: {__doc__}\nNAME is one of: {', '.join(sorted(known))}")
    *first, last = names or ["overhead"]
    for name, arguments in [*((name, []) for name in first), (last, options)]:
        sys.argv[1:] = arguments
        try:
            runpy.run_module(f"benchmarks.{name}", run_name="__main__")
        except SystemExit as outcome:
            if outcome.code:
                raise


if __name__ == "__main__":
    try:
        main()
    except MissingTool as error:
        sys.exit(str(error))
