"""Runs each fuzz target under libFuzzer. Corpora and findings are kept in target/fuzz."""

import argparse
import json
import os
import platform
import re
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

from harness import tools

RESULTS = tools.ROOT / "target" / "fuzz"
RUNTIME = f"llvm-*/lib/clang/*/lib/linux/libclang_rt.fuzzer_no_main-{platform.machine()}.a"


def libfuzzer() -> str:
    if named := os.environ.get("LIBFUZZER"):
        return named
    if not any(Path("/usr/lib").glob(RUNTIME)):
        tools.install_package("libclang-rt-dev")
    return str(max(Path("/usr/lib").glob(RUNTIME)))


def targets() -> Iterator[tuple[str, str, str]]:
    """Each one's name, program and test."""
    wrapper = str(Path(__file__).with_name("rustc.sh"))
    environment = os.environ | {"RUSTC_WORKSPACE_WRAPPER": wrapper, "LIBFUZZER": libfuzzer()}
    command = ["cargo", "test", "--workspace", "--lib", "--bins", "--locked", "--no-run"]
    command.append("--message-format=json-render-diagnostics")
    built = subprocess.check_output(command, cwd=tools.ROOT, env=environment, text=True)
    for message in map(json.loads, built.splitlines()):
        if (program := message.get("executable")) and message["profile"]["test"]:
            crate = message["target"]["name"].removeprefix("corelane_")
            listing = subprocess.check_output([program, "--list"], text=True)
            for test, name in re.findall(r"^(\S*\bfuzz::(\w+)): test$", listing, re.MULTILINE):
                yield f"{crate}-{name}", program, test


def fuzz(name: str, program: str, test: str, seconds: int, again: Path | None) -> bool:
    (corpus := RESULTS / name).mkdir(parents=True, exist_ok=True)
    arguments = [str(again or corpus), f"-max_total_time={seconds}", "-timeout=20"]
    arguments += ["-print_final_stats=1", f"-artifact_prefix={corpus}-"]
    done = subprocess.run(
        [program, "--exact", test, "--nocapture", "--test-threads=1"],
        env=os.environ | {"FUZZ_ARGUMENTS": "\n".join(arguments)},
        capture_output=True,
        text=True,
        errors="replace",
        check=False,
    )
    if done.returncode:
        print(f"{name} FAILED\n{done.stderr[-3000:]}", flush=True)
    elif not again:
        runs = re.findall(r"number_of_executed_units: (\d+)", done.stderr)[-1]
        edges = re.findall(r" cov: (\d+)", done.stderr)[-1]
        print(f"{name:32}{int(runs):12,} executions{int(edges):8,} edges", flush=True)
    return done.returncode == 0


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pattern", nargs="?", default="", help="picks targets by name")
    parser.add_argument("--seconds", type=int, default=15, help="for each target")
    parser.add_argument("--again", type=Path, metavar="FILE", help="try only this finding")
    options = parser.parse_args()
    chosen = sorted(target for target in targets() if re.search(options.pattern, target[0]))
    if not chosen:
        sys.exit(f"no target matches {options.pattern}")
    passed = [fuzz(*target, options.seconds, options.again) for target in chosen]
    sys.exit(0 if all(passed) else 1)


main()
