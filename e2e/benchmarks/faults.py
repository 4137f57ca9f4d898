"""Load mixed with faults: no call may run twice, hang or get another's answer, and nothing leak."""

import argparse
import shutil

from benchmarks.common import results
from harness.faults.run import run as run_with_faults

DIRECTORY = results.DIRECTORY / "faults"


def run(arguments: list[str]) -> results.Report:
    parser = argparse.ArgumentParser(prog="faults", description=__doc__)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--calls", type=int, default=100_000, help="the least to be answered")
    parser.add_argument("--faults", type=int, default=100)
    options = parser.parse_args(arguments)
    shutil.rmtree(DIRECTORY, ignore_errors=True)
    report = run_with_faults(DIRECTORY, options.seed, options.calls, options.faults)
    problems = report.violations + [f"left {kind}: {it}" for kind, it in report.leftovers.items()]
    blocks = [
        f"Seed {options.seed}, {report.seconds:.0f} s.",
        results.table(["Fault", "Times"], report.faults.most_common()),
        results.table(["Outcome", "Calls"], report.outcomes.most_common()),
        "\n".join(f"- {problem}" for problem in problems[:50])
        or "No call ran twice, hung or got another's answer, and nothing was left over.",
    ]
    failure = f"There were {len(problems)} problems" if problems else None
    return results.Report("Faults under load", blocks, failure)
