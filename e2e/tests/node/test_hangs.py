"""A registry or a containerd that hangs never stalls warm calls."""

import socket

import pytest

from harness import footprint
from harness.calls import wait_for_queue
from harness.resources import function, policy

STRATEGIES = ["Adaptive", "FIFO", "Shared"]


def assert_warm_calls_go_on(node):
    assert [node.call(name).status for name in "abab"] == [200] * 4


def warm(strategy, **spec):
    functions = [function(name, minWarm=1, memory="64Mi") for name in "ab"]
    return [policy(strategy=strategy, **spec), *functions]


@pytest.mark.parametrize("strategy", STRATEGIES)
def test_starts_that_hang_in_containerd_hold_no_core(serve, strategy):
    node = serve(*warm(strategy), function("cold", startupTimeout="1h"))
    assert node.call("cold", "/crash").status == 502
    node.wait("its removal", lambda: len(footprint.sandboxes(node)) == 2)
    with footprint.hanging_containerd(node):
        cold = [node.send("cold") for _ in range(3)]
        wait_for_queue(node, 3)
        assert_warm_calls_go_on(node)
    assert [call.result().status for call in cold] == [200] * 3


@pytest.mark.parametrize("strategy", STRATEGIES)
def test_a_crash_while_containerd_hangs_is_answered_and_frees_its_core(serve, strategy):
    node = serve(*warm(strategy), function("crashes", minWarm=1))
    with footprint.hanging_containerd(node):
        assert node.call("crashes", "/crash").error == "Crashed"
        assert_warm_calls_go_on(node)
    assert node.call("crashes").status == 200


@pytest.mark.parametrize("strategy", STRATEGIES)
def test_a_registry_that_hangs_delays_only_its_own_namespace(serve, strategy):
    with socket.create_server(("127.0.0.1", 0), backlog=100) as mute:
        host = f"127.0.0.1:{mute.getsockname()[1]}"
        stuck = [function(f"stuck/f{n}", f"{host}/f{n}:1") for n in range(20)]
        node = serve(*warm(strategy, registries=[host]), *stuck, function("cold"))
        calls = [node.send(f"stuck/f{n}") for n in range(20)]
        with mute.accept()[0]:
            assert_warm_calls_go_on(node)
            assert node.call("cold").status == 200
    assert {call.result().error for call in calls} == {"ImagePullFailed"}
