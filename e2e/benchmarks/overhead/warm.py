"""Warm calls, beside an HAProxy hop or AWS's emulator."""

import statistics
import time
from collections.abc import Iterator, Sequence
from functools import partial

from benchmarks.overhead import baselines, routes
from benchmarks.overhead.baselines import Security
from benchmarks.overhead.pinning import pinned_node
from benchmarks.overhead.rows import Row, interleave, percentile
from harness import footprint
from harness.calls import freeze
from harness.node import Node
from harness.resources import function

CALLS = 1000
HOP = "an HAProxy hop"
Rounds = Sequence[Sequence[float]]


def plain(rounds: int) -> Iterator[Row]:
    return _beside_a_hop(rounds, None)


def secure(rounds: int) -> Iterator[Row]:
    return _beside_a_hop(rounds, Security.make())


def _beside_a_hop(rounds: int, security: Security | None) -> Iterator[Row]:
    with (
        pinned_node(
            function("probe", minWarm=1), flags=security.flags() if security else []
        ) as node,
        baselines.bare_probe() as probe,
        baselines.haproxy(probe, security) as proxy,
    ):
        client = security.client(node.address) if security else node
        how = " with TLS and a token" if security else ""
        hop, http = routes.http(proxy, ["/"]), routes.http(client, ["/fn/default/probe/"])
        bare, theirs, *ours = _latencies(
            rounds, CALLS, routes.http(probe, ["/"]), hop, http, routes.grpc(client)
        )
        for (name, target), each in zip([("HTTP", 1.5), ("gRPC", 2)], ours, strict=True):
            for percent in (50, 99):
                added = (_added(it, bare, percent) for it in (each, theirs))
                yield _row(f"added to a no-op call, {name}{how}, p{percent}", HOP, target, *added)
        rates = interleave(rounds, *(partial(it.rate, 10 * CALLS, 64) for it in (http, hop)))
        measure = f"no-op calls, 64 connections{how}"
        yield Row(measure, "HAProxy", "/s", rates[0], rates[1], 0.8, is_floor=True)


def large(rounds: int) -> Iterator[Row]:
    payload = bytes(range(256)) * (5 << 12)
    with (
        pinned_node(function("probe", minWarm=1)) as node,
        baselines.bare_probe() as probe,
        baselines.haproxy(probe) as proxy,
    ):
        theirs, *ours = _latencies(
            rounds,
            20,
            routes.http(proxy, ["/echo"], payload),
            routes.http(node, ["/fn/default/probe/echo"], payload),
            routes.grpc(node, "/echo", payload),
        )
    for name, each in zip(["HTTP", "gRPC"], ours, strict=True):
        medians = ([statistics.median(batch) for batch in it] for it in (each, theirs))
        yield _row(f"a 5 MiB echo, {name}", "HAProxy", 1.5, *medians)


def round_robin(rounds: int) -> Iterator[Row]:
    names = [f"f{number}" for number in range(10)]
    functions = (function(name, minWarm=1) for name in names)
    with pinned_node(*functions) as node, baselines.bare_probe() as probe:
        paths = [f"/fn/default/{name}/" for name in names]
        compared = [
            routes.http(probe, ["/"]),
            routes.http(node, paths[:1]),
            routes.http(node, paths),
        ]
        samplers = (partial(route.latencies, CALLS) for route in compared)
        bare, one, ten, thaws = interleave(rounds, *samplers, partial(_thaws, node))
    theirs = [a + statistics.median(b) for a, b in zip(_added(one, bare), thaws, strict=True)]
    baseline = "one function's, plus a thaw"
    yield _row("added when ten functions take turns", baseline, 1.5, _added(ten, bare), theirs)


def aws(rounds: int) -> Iterator[Row]:
    with (
        pinned_node(function("probe", minWarm=1, protocol="Lambda")) as node,
        baselines.bare_probe() as probe,
        baselines.lambda_emulator() as emulator,
    ):
        bare, *both = _latencies(
            rounds,
            CALLS,
            routes.http(probe, ["/"]),
            routes.http(node, ["/2015-03-31/functions/probe/invocations"]),
            routes.http(emulator, [baselines.EMULATOR_PATH]),
        )
    yield _row("added to a Lambda call", "AWS's emulator", 0.5, *(_added(it, bare) for it in both))


def _thaws(node: Node) -> list[float]:
    """Microseconds to write one sandbox's freezer file. It is left frozen, as it was found."""
    freeze(node)
    sandbox = footprint.sandboxes(node)[0]
    path, thawed, frozen = sandbox / "freezer.state", b"THAWED", b"FROZEN"
    if not path.exists():
        path, thawed, frozen = sandbox / "cgroup.freeze", b"0", b"1"
    micros = []
    with path.open("wb", buffering=0) as freezer:
        for _ in range(100):
            began = time.perf_counter()
            freezer.write(thawed)
            micros.append((time.perf_counter() - began) * 1e6)
            time.sleep(0.001)
            freezer.write(frozen)
            time.sleep(0.001)
    return micros


def _latencies(rounds: int, calls: int, *compared: routes.Route) -> list[list[list[float]]]:
    return interleave(rounds, *(partial(route.latencies, calls) for route in compared))


def _added(through: Rounds, bare: Rounds, percent: int = 50) -> list[float]:
    pairs = zip(through, bare, strict=True)
    return [percentile(a, percent) - percentile(b, percent) for a, b in pairs]


def _row(measure: str, baseline: str, target: float, *micros: list[float]) -> Row:
    return Row(measure, baseline, "µs", micros[0], micros[1], target)
