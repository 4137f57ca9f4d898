"""The short form of `make bench BENCH=faults`."""

import multiprocessing
from concurrent.futures import ProcessPoolExecutor

from harness.faults.load import ANSWERED
from harness.faults.run import run


def test_under_faults_no_call_runs_twice_hangs_or_is_mixed_up_and_nothing_leaks(tmp_path):
    # A new process, since grpcio's threads stay in the network namespace where they began.
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        report = process.submit(run, tmp_path, seed=1, calls=2000, faults=8).result()
    assert len(report.faults) == 6, "every kind of fault"
    assert report.outcomes[ANSWERED] >= 2000
    assert report.violations == []
    assert report.leftovers == {}
