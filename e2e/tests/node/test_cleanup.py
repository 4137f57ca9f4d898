"""However a node or its containerd ends, no call is lost and nothing is left over."""

import os
import signal
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from threading import Event

import pytest

from harness import footprint
from harness.calls import running
from harness.daemons import wait_for
from harness.resources import function

FUNCTIONS = [function("a", minWarm=1), function("b", minWarm=1)]


def wait_until_frozen(node, count):
    def frozen():
        return sum(map(footprint.is_frozen, footprint.sandboxes(node)))

    node.wait(f"{count} frozen sandboxes", lambda: frozen() == count)


def wait_until_gone(node, pids):
    wait_for("its processes to end", lambda: not any(map(footprint.is_alive, pids)))
    wait_for("its cgroups to go", lambda: not footprint.cgroups(node))


def assert_nothing_is_left(node, pids):
    assert not any(map(footprint.is_alive, pids))
    assert footprint.cgroups(node) == []
    kept = {path.name for path in node.state_dir.iterdir() if path.suffix != ".lock"}
    assert kept <= {"succession.json"}
    assert str(node.state_dir) not in Path("/proc/mounts").read_text()


def records_match(containerd, *nodes):
    """Whether containerd knows of these nodes' sandboxes, and of no others."""
    live = sorted(sandbox.name for node in nodes for sandbox in footprint.sandboxes(node))
    return all(found == live for found in footprint.records(containerd).values())


def test_nothing_is_left_after_an_exit(serve):
    hosts_state = set(Path("/run/containerd").rglob("*corelane*"))
    node = serve(*FUNCTIONS)
    wait_until_frozen(node, 2)
    assert set(Path("/run/containerd").rglob("*corelane*")) <= hosts_state
    pids = footprint.processes(node)
    assert list(pids.values()).count("probe") == 2
    assert node.stop() == 0
    assert_nothing_is_left(node, pids)


def test_sigkill_ends_frozen_and_running_sandboxes_with_no_restart(serve):
    node = serve(*FUNCTIONS)
    call = running(node, "a")
    wait_until_frozen(node, 1)
    pids = footprint.processes(node)
    node.stop(signal.SIGKILL)
    wait_until_gone(node, pids)
    call.cancel()


def test_nothing_is_left_after_three_kills_and_restarts(serve):
    node = serve(*FUNCTIONS)
    pids = {}
    for _ in range(3):
        pids |= footprint.processes(node)
        node.stop(signal.SIGKILL)
        node.start()
        assert node.call("a").status == 200
        assert len(footprint.sandboxes(node)) == 2
        assert records_match(node, node)
    pids |= footprint.processes(node)
    assert node.stop() == 0
    assert_nothing_is_left(node, pids)


def test_on_a_shared_containerd_it_sweeps_its_own_and_no_others(serve):
    neighbour = serve(function("a"))
    instance = neighbour.call("a", "/info").json["instance"]
    leases = footprint.ctr(neighbour, "leases", "list", "--quiet")
    node = serve(*FUNCTIONS, flags=["--containerd-socket", footprint.socket(neighbour)])
    for _ in range(3):
        wait_until_frozen(node, 2)
        pids = [pid for sandbox in footprint.sandboxes(node) for pid in footprint.members(sandbox)]
        node.stop(signal.SIGKILL)
        wait_until_gone(node, pids)
        assert not records_match(neighbour, neighbour)
        node.start()
        assert records_match(neighbour, neighbour, node)
    assert node.stop() == 0
    assert_nothing_is_left(node, [])
    assert records_match(neighbour, neighbour)
    assert set(footprint.ctr(neighbour, "leases", "list", "--quiet")) <= set(leases)
    assert neighbour.call("a", "/info").json["instance"] == instance


@pytest.mark.parametrize("how", [signal.SIGTERM, signal.SIGKILL], ids=lambda how: how.name)
def test_a_containerd_restart_under_load_loses_no_call(serve, how):
    node = serve(function("warm"), function("cold"), cores=2)
    done = Event()
    warm, cold = [], []

    def call_warm():
        while not done.wait(0.01):
            warm.append(node.call("warm", "/info").json["instance"])

    def call_cold():
        while not done.is_set():
            cold.append(node.call("cold", "/info").json["instance"])
            assert node.call("cold", "/crash").status == 502

    with ThreadPoolExecutor() as pool:
        callers = [pool.submit(call_warm), pool.submit(call_cold)]

        def wait_for_cold_starts():
            goal = len(cold) + 3
            node.wait("cold starts", lambda: len(cold) >= goal or any(c.done() for c in callers))

        try:
            for _ in range(2):
                wait_for_cold_starts()
                os.kill(footprint.containerd(node), how)
            wait_for_cold_starts()
        finally:
            done.set()
        for caller in callers:
            caller.result()
    assert len(set(warm)) == 1
    assert len(set(cold)) == len(cold)

    # Its precreated container goes with it.
    node.apply(function("warm"))

    def only_the_warm_one_is_left():
        names = list(footprint.processes(node).values())
        return names.count("containerd-shim") == 1 and records_match(node, node)

    node.wait("the others to be removed", only_the_warm_one_is_left)
