"""What egress closes, over IPv4 and IPv6."""

import select
import socket

import pytest

from harness.resources import function, policy
from harness.world import (
    AGENT_PORT,
    IPV4,
    IPV6,
    LINK_LOCAL,
    OTHER_PORT,
    World,
    allow,
    endpoint,
    fetch,
    sandbox_addresses,
)

EVERYTHING = allow(IPV4.everything, IPV6.everything)
ANY_ADDRESS = {"PROBE_HOST": "[::]"}


@pytest.fixture
def world(tmp_path):
    with World(tmp_path, IPV4, IPV6) as world:
        yield world


def refused(node, host, port=80, name="a"):
    """And the function's log says so."""
    if "Connection refused" not in fetch(node, host, port, name):
        return False
    notice = f"egress to {endpoint(host, port)} was refused"
    return node.wait(notice, lambda: any(name in it and notice in it for it in lines(node)))


def lines(node):
    return node.logs.splitlines()


def test_without_the_flag_there_is_no_way_out(world):
    node = world.start(function("a"), flags=[])
    for family in IPV4, IPV6:
        assert "unreachable" in fetch(node, family.public)


def test_a_private_range_is_closed_until_the_policy_opens_it(world):
    node = world.start(function("a"))
    instance = node.call("a", "/info").json["instance"]
    assert refused(node, IPV4.private) and refused(node, IPV6.private)
    assert refused(node, IPV6.router), "the node's own /64 is private"

    node.apply(function("a"), allow("10.9.0.0/16", "fd09::/16"))
    node.wait("it to open", lambda: fetch(node, IPV4.private) == IPV4.node)
    assert fetch(node, IPV6.private) == IPV6.node
    assert refused(node, IPV4.other_private) and refused(node, IPV6.other_private)

    node.apply(function("a"), policy(egress={"private": [IPV4.public, IPV6.public]}))
    node.wait("it to close", lambda: refused(node, IPV4.private))
    assert all(refused(node, host) for host in (IPV6.private, IPV4.public, IPV6.public))
    assert node.call("a", "/info").json["instance"] == instance


def test_an_entry_opens_only_its_ports_to_only_its_namespaces(world):
    opened = allow(IPV4.private, IPV6.private, namespaces=["media"], ports=[80])
    node = world.start(function("media/a"), function("other/a"), opened)
    for family in IPV4, IPV6:
        assert fetch(node, family.private, name="media/a") == family.node
        assert refused(node, family.private, OTHER_PORT, "media/a")
        assert refused(node, family.private, name="other/a")


def test_no_policy_opens_the_node_agents_sandboxes_or_link_local_addresses(world):
    peers = [f"--peer={endpoint(it.other_private, OTHER_PORT)}" for it in (IPV4, IPV6)]
    functions = [function("a"), function("b", env=ANY_ADDRESS, minWarm=1)]
    node = world.start(*functions, EVERYTHING, flags=["--egress", "--drain-delay=1ms", *peers])
    closed = [(host, 80) for host in LINK_LOCAL] + [(IPV4.name_server, 80)]
    for family in IPV4, IPV6:
        assert fetch(node, family.other_private) == family.node
        assert fetch(node, family.private, OTHER_PORT) == family.node
        closed += [(family.node, 80), (family.other_private, OTHER_PORT)]
        closed += [(family.private, AGENT_PORT), (family.public, AGENT_PORT)]
    for address in closed:
        socket.create_connection(address).close()
        assert refused(node, *address), address
    for family in IPV4, IPV6:
        assert refused(node, sandbox_addresses(family)[0], 8080)

    assert refused(node, "169.254.64.1")
    interfaces = node.call("a", "/read?path=/proc/net/if_inet6").json["content"].splitlines()
    index = next(int(it.split()[1], 16) for it in interfaces if it.endswith("eth0"))
    # On some kernels this gets no refusal, and just no answer.
    outcome = fetch(node, f"fe80::1%25{index}")
    assert "Connection refused" in outcome or outcome == "connection timed out"


def test_one_tenants_refusals_use_up_no_notice_of_anothers(world):
    functions = function("loud/a", timeout="1h"), function("quiet/a")
    node = world.start(*functions, flags=["--egress", "--drain-timeout=1ms"], cores=2)
    flood = node.send("loud/a", f"/knock?address={endpoint(IPV4.private)}")
    node.wait("the flood", lambda: node.logs.count("was refused") > 150)
    for port in range(1000, 1020):
        assert refused(node, IPV4.private, port, "quiet/a")
    assert not select.select([flood.connection.sock], [], [], 0)[0], "the flood has ended"
