"""Where functions may connect.

The node runs in one network namespace, joined to a second that stands in for the
world. Every address below belongs to one of the two, and neither has a route out.
"""

import ctypes
import signal
import socket
import socketserver
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from pathlib import Path

import pytest

from harness import tools
from harness.daemons import wait_for
from harness.network import GATEWAY, ip, private_network
from harness.node import Node
from harness.resources import function, policy

NODE, ROUTER = "192.0.2.2", "192.0.2.1"
PUBLIC, PRIVATE, OTHER_PRIVATE = "203.0.113.7", "10.9.0.7", "192.168.9.7"
LINK_LOCAL, NAME_SERVER = "169.254.7.7", "169.254.7.53"
AGENT_PORT = 7070
CLONE_NEWNS = 0x20000
RESOLV_CONF = f"""nameserver {NAME_SERVER}
search corelane.svc.cluster.test svc.cluster.test
"""


class TellPeer(socketserver.StreamRequestHandler):
    def handle(self):
        while self.rfile.readline().strip():
            pass
        self.wfile.write(self.client_address[0].encode())


class Resolve(socketserver.DatagramRequestHandler):
    """Knows one name: web.media.svc.cluster.test."""

    def handle(self):
        query = self.rfile.read()
        question = query[12 : query.index(b"\0", 12) + 5]
        known = question == b"\3web\5media\3svc\7cluster\4test\0" + b"\0\1\0\1"
        answer = b"\xc0\x0c\0\1\0\1\0\0\0\0\0\4" + socket.inet_aton(PUBLIC) if known else b""
        counts = bytes([0, 1, 0, known, 0, 0, 0, 0])
        self.wfile.write(query[:2] + b"\x81\x80" + counts + question + answer)


@contextmanager
def serving(server):
    with server:
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        yield
        server.shutdown()


def web_server(port):
    """On every address of the namespace that this thread is in."""
    return serving(socketserver.ThreadingTCPServer(("", port), TellPeer))


@pytest.fixture
def world():
    """Moves the test into the node's namespace. Gives a thread that stays in the world's."""
    with ExitStack() as stack:
        stack.enter_context(private_network())
        for address in (PUBLIC, PRIVATE, OTHER_PRIVATE, LINK_LOCAL, NAME_SERVER):
            ip(f"address add {address} dev lo")
        for port in (80, AGENT_PORT):
            stack.enter_context(web_server(port))
        stack.enter_context(serving(socketserver.UDPServer((NAME_SERVER, 53), Resolve)))
        world = stack.enter_context(ThreadPoolExecutor(1))
        thread = world.submit(threading.get_native_id).result()

        stack.enter_context(private_network())
        ip(f"link add uplink up type veth peer name downlink netns {thread}")
        ip(f"address add {NODE}/24 dev uplink")
        for command in (f"address add {ROUTER}/24 dev downlink", "link set downlink up"):
            world.submit(ip, command).result()
        ip(f"route add default via {ROUTER}")
        Path("/proc/sys/net/ipv4/conf/uplink/forwarding").write_text("0")
        stack.enter_context(web_server(80))
        yield world


@pytest.fixture
def start(world, tmp_path):
    """Like `serve`, but in a mount namespace whose resolv.conf names the stand-in."""
    resolv_conf = tmp_path / "resolv.conf"
    resolv_conf.write_text(RESOLV_CONF)

    def enter():
        assert ctypes.CDLL(None).unshare(CLONE_NEWNS) == 0
        subprocess.run(["mount", "--make-rslave", "/"], check=True)
        subprocess.run(["mount", "--bind", resolv_conf, "/etc/resolv.conf"], check=True)

    with ThreadPoolExecutor(1, initializer=enter) as inside, ExitStack() as nodes:

        class NodeInside(Node):
            def start(self, ready=True):
                return inside.submit(super().start, ready).result()

        def start(*resources, flags=("--egress",)):
            return nodes.enter_context(NodeInside(tmp_path, *resources, flags=flags))

        yield start


def fetch(node, host, port=80, name="a"):
    """What the server said, or else the error."""
    outcome = node.call(name, f"/fetch?address={host}:{port}").json
    return outcome["error"] or outcome["response"]


def refused(node, host, port=80):
    return "Connection refused" in fetch(node, host, port)


def allow(*ranges):
    return policy(egress={"allow": [{"address": address} for address in ranges]})


def output(program, *arguments):
    return subprocess.check_output([tools.program(program), *arguments], text=True)


def sandbox_addresses():
    routes = output("ip", "route").splitlines()
    return [route.split()[0] for route in routes if " dev clfn" in route]


def network_settings():
    files = Path("/proc/sys/net/ipv4/conf").glob("*/forwarding")
    forwarding = {file.parent.name: file.read_text() for file in files}
    # The kernel takes a moment to notice that the bridge has no ports.
    routes = output("ip", "route").replace("linkdown ", "")
    return forwarding, routes, output("nft", "list", "ruleset")


def test_without_the_flag_there_is_no_way_out_and_the_host_is_untouched(start):
    before = network_settings()
    node = start(function("a"), flags=[])
    assert "Network is unreachable" in fetch(node, PUBLIC)
    assert network_settings() == before


def test_the_internet_and_dns_are_open(start):
    node = start(function("media/a"))
    assert fetch(node, PUBLIC, name="media/a") == NODE, "it is masqueraded"
    assert fetch(node, "web", name="media/a") == NODE


def test_a_private_range_is_closed_until_the_policy_opens_it(start):
    node = start(function("a"))
    instance = node.call("a", "/info").json["instance"]
    assert refused(node, PRIVATE)
    node.wait("the reason", lambda: f"egress to {PRIVATE}:80 was refused" in node.logs)

    node.apply(function("a"), allow("10.9.0.0/16"))
    node.wait("it to open", lambda: fetch(node, PRIVATE) == NODE)
    assert refused(node, OTHER_PRIVATE)

    node.apply(function("a"))
    node.wait("it to close", lambda: refused(node, PRIVATE))
    assert node.call("a", "/info").json["instance"] == instance


def test_no_policy_opens_the_node_agents_sandboxes_or_link_local_addresses(start):
    node = start(function("a", minWarm=1), function("b", minWarm=1), allow("0.0.0.0/0"))
    assert fetch(node, PRIVATE) == NODE
    closed = [(NODE, 80), (GATEWAY, 80), (LINK_LOCAL, 80), (NAME_SERVER, 80)]
    closed += [(PRIVATE, AGENT_PORT), (PUBLIC, AGENT_PORT)]
    for address in closed:
        socket.create_connection(address).close()
        assert refused(node, *address), address

    own = node.call("a", "/read?path=/proc/net/fib_trie").json["content"].split()
    (other,) = (address for address in sandbox_addresses() if address not in own)
    assert refused(node, other, 8080)
    node.wait("the reason", lambda: f"egress to {other}:8080 was refused" in node.logs)


def test_the_node_routes_for_nobody_else(start, world):
    node = start(function("a", minWarm=1))
    (sandbox,) = sandbox_addresses()
    world.submit(ip, f"route add {sandbox} via {NODE}").result()
    with pytest.raises(TimeoutError):
        world.submit(socket.create_connection, (sandbox, 8080), timeout=1).result()
    world.submit(socket.create_connection, (NODE, 80)).result().close()
    assert fetch(node, PUBLIC) == NODE


def test_nothing_is_left_of_a_sandbox_or_after_an_exit(start):
    before = network_settings()
    node = start(function("a", minWarm=1), function("b"))
    assert node.call("b", "/crash").status == 502
    wait_for("its interface to go", lambda: len(sandbox_addresses()) == 1)
    assert node.stop() == 0
    assert network_settings() == before


def test_a_restart_clears_what_a_killed_node_left_even_without_the_flag(start):
    before = network_settings()
    node = start(function("a", minWarm=1))
    for _ in range(2):
        node.stop(signal.SIGKILL)
        node.start()
        assert fetch(node, PUBLIC) == NODE
        assert len(sandbox_addresses()) == 1
    node.stop(signal.SIGKILL)
    node.flags = []
    node.start()
    assert network_settings() == before
