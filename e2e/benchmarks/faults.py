"""Load mixed with faults: no call may run twice, hang or get another's answer, and nothing leak."""

import argparse
import shutil
import sys

from benchmarks.common import results
from harness.faults.run import run

DIRECTORY = results.DIRECTORY / "faults"


def main() -> None:
    parser = argparse.ArgumentParser(prog="faults", description=__doc__)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--calls", type=int, default=100_000, help="the least to be answered")
    parser.add_argument("--faults", type=int, default=100)
    options = parser.parse_args()
    shutil.rmtree(DIRECTORY, ignore_errors=True)
    report = run(DIRECTORY, options.seed, options.calls, options.faults)
    problems = report.violations + [f"left {kind}: {it}" for kind, it in report.leftovers.items()]
    print(
        f"{results.machine()}. Seed {options.seed}, {report.seconds:.0f} s.",
        results.table(["Fault", "Times"], report.faults.most_common()),
        results.table(["Outcome", "Calls"], report.outcomes.most_common()),
        "\n".join(problems[:50]) or "No call broke a promise, and nothing was left over.",
        sep="\n\n",
    )
    sys.exit(bool(problems))


if __name__ == "__main__":
    main()
