#!/bin/sh
# Cargo runs this in rustc's place for the workspace's crates alone, so their
# dependencies are used as `make quick` built them.
case " $* " in
*" --crate-name corelane"*)
    exec "$@" --cfg fuzzing -C opt-level=1 -C debug-assertions -C passes=sancov-module \
        -C llvm-args=-sanitizer-coverage-level=4 \
        -C llvm-args=-sanitizer-coverage-inline-8bit-counters \
        -C llvm-args=-sanitizer-coverage-pc-table \
        -C llvm-args=-sanitizer-coverage-trace-compares \
        -C link-arg="$LIBFUZZER" -C link-arg=-lstdc++ -C link-arg=-lm -C link-arg=-lc
    ;;
*) exec "$@" ;;
esac
