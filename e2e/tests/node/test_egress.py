"""What egress opens, and what it leaves on the host. What it closes is tried in the guest."""

import signal
import socket
from pathlib import Path

import pytest

from harness.daemons import wait_for
from harness.network import ip
from harness.resources import function
from harness.world import IPV4, IPV6, World, allow, fetch, output, sandbox_addresses


@pytest.fixture
def world(tmp_path):
    with World(tmp_path, IPV4, IPV6) as world:
        yield world


def network_settings():
    patterns = ["ipv?/conf/*/forwarding", "ipv6/conf/*/accept_ra"]
    files = [file for pattern in patterns for file in Path("/proc/sys/net").glob(pattern)]
    routes = [output("ip", family, "route").replace("linkdown ", "") for family in ("-4", "-6")]
    return {file: file.read_text() for file in files}, routes, output("nft", "list", "ruleset")


def test_without_the_flag_there_is_no_route_and_the_host_is_untouched(world):
    before = network_settings()
    node = world.start(function("a"), flags=[])
    assert node.call("a", "/read?path=/proc/net/route").json["content"].splitlines()[1:] == []
    assert network_settings() == before


@pytest.mark.parametrize("families", [[IPV4], [IPV6], [IPV6, IPV4]], ids=["4", "6", "both"])
def test_the_internet_dns_and_what_the_policy_lists_are_open(tmp_path, families):
    opened = allow(IPV4.private, IPV6.private, namespaces=["media"], ports=[80])
    with World(tmp_path, *families) as world:
        node = world.start(function("media/a"), opened)
        for family in families:
            assert fetch(node, family.public, name="media/a") == family.node, "it is masqueraded"
            assert fetch(node, family.private, name="media/a") == family.node
        assert fetch(node, "web", name="media/a") == families[0].node
        assert [family for family in (IPV6, IPV4) if sandbox_addresses(family)] == families


def test_the_node_routes_for_nobody_else(world):
    node = world.start(function("a", minWarm=1))
    for family in IPV4, IPV6:
        (sandbox,) = sandbox_addresses(family)
        world.outside.submit(ip, f"route add {sandbox} via {family.node}").result()
        with pytest.raises(TimeoutError):
            world.outside.submit(socket.create_connection, (sandbox, 8080), timeout=1).result()
        world.outside.submit(socket.create_connection, (family.node, 80)).result().close()
        assert fetch(node, family.public) == family.node


def test_a_host_that_now_forwards_still_heeds_its_routers(world):
    setting = Path("/proc/sys/net/ipv6/conf/uplink/accept_ra")
    setting.write_text("1")
    world.start(function("a"))
    assert setting.read_text() == "2\n"


def test_nothing_is_left_of_a_sandbox_or_after_an_exit(world):
    before = network_settings()
    node = world.start(function("a", minWarm=1), function("b"))
    assert node.call("b", "/crash").status == 502
    wait_for("its interface to go", lambda: len(sandbox_addresses()) == 1)
    assert node.stop() == 0
    assert network_settings() == before


def test_a_restart_clears_what_a_killed_node_left_even_without_the_flag(world):
    before = network_settings()
    node = world.start(function("a", minWarm=1))
    for _ in range(2):
        node.stop(signal.SIGKILL)
        node.start()
        assert fetch(node, IPV4.public) == IPV4.node
        assert len(sandbox_addresses()) == 1
    node.stop(signal.SIGKILL)
    node.flags = []
    node.start()
    assert network_settings() == before
