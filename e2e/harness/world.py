"""A node in one network namespace, joined to a second that stands in for the world.

Every address here belongs to one of the two, and neither has a route out.
"""

import ctypes
import subprocess
import threading
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from harness import tools
from harness.network import BRIDGE, ip, private_network
from harness.node import Node
from harness.resources import Resource, policy
from harness.servers import NameServer, TellAddress, WebServer, serving

AGENT_PORT, OTHER_PORT = 7070, 8443
CLONE_NEWNS = 0x20000


@dataclass(frozen=True)
class Family:
    node: str
    router: str
    prefix_length: int
    public: str
    private: str
    other_private: str
    name_server: str
    everything: str


IPV4 = Family(
    *("192.0.2.2", "192.0.2.1", 24),
    *("203.0.113.7", "10.9.0.7", "192.168.9.7", "169.254.7.53", "0.0.0.0/0"),
)
IPV6 = Family(
    *("2001:db8:1::2", "2001:db8:1::1", 64),
    *("2001:db8:7::7", "fd09::7", "fd10::7", "fd07::53", "::/0"),
)
# The second is where a NAT64 gateway would put the first.
LINK_LOCAL = ["169.254.7.7", "64:ff9b::a9fe:707"]


class World:
    """While it lasts, this thread is in the node's namespace, and `outside` in the world's."""

    def __init__(self, directory: Path, *families: Family) -> None:
        self.directory, self.families = directory, families
        self._stack = ExitStack()

    def __enter__(self) -> Self:
        with ExitStack() as self._stack:
            self._make_world()
            self._make_host()
            self._stack = self._stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()

    def start(
        self, *resources: Resource, flags: Sequence[str] = ("--egress",), cores: int = 1
    ) -> Node:
        """Like `serve`, but in a mount namespace whose resolv.conf names the stand-in."""
        inside = self._inside

        class NodeInside(Node):
            def start(self, ready: bool = True) -> Self:
                return inside.submit(super().start, ready).result()

        node = NodeInside(self.directory, *resources, flags=flags, cores=cores)
        return self._stack.enter_context(node)

    def _make_world(self) -> None:
        enter = self._stack.enter_context
        enter(private_network())
        own = [(it.public, it.private, it.other_private, it.name_server) for it in (IPV4, IPV6)]
        for address in [*own[0], *own[1], *LINK_LOCAL]:
            _add_address(address, "lo")
        for port in (80, AGENT_PORT, OTHER_PORT):
            enter(serving(WebServer(("", port), TellAddress)))
        enter(serving(NameServer(self.families[0].name_server, self.families[0].public)))
        self.outside = enter(ThreadPoolExecutor(1))
        self._thread = self.outside.submit(threading.get_native_id).result()

    def _make_host(self) -> None:
        enter = self._stack.enter_context
        enter(private_network())
        ip(f"link delete {BRIDGE}")
        # An address of the kernel's own making would be unusable for its first second.
        ip(f"link add uplink type veth peer name downlink netns {self._thread}")
        ip("link set uplink addrgenmode none up")
        _add_address("fe80::b/64", "uplink")
        self.outside.submit(ip, "link set downlink addrgenmode none up").result()
        self.outside.submit(_add_address, "fe80::a/64", "downlink").result()
        for family in self.families:
            _add_address(f"{family.node}/{family.prefix_length}", "uplink")
            router = f"{family.router}/{family.prefix_length}"
            self.outside.submit(_add_address, router, "downlink").result()
            ip(f"route add default via {family.router}")
        for setting in ("ipv4/conf/uplink", "ipv6/conf/all"):
            Path(f"/proc/sys/net/{setting}/forwarding").write_text("0")
        enter(serving(WebServer(("", 80), TellAddress)))
        self._inside = enter(ThreadPoolExecutor(1, initializer=self._replace_resolv_conf))

    def _replace_resolv_conf(self) -> None:
        file = self.directory / "resolv.conf"
        search = "search corelane.svc.cluster.test svc.cluster.test"
        file.write_text(f"nameserver {self.families[0].name_server}\n{search}\n")
        assert ctypes.CDLL(None).unshare(CLONE_NEWNS) == 0
        subprocess.run(["mount", "--make-rslave", "/"], check=True)
        subprocess.run(["mount", "--bind", file, "/etc/resolv.conf"], check=True)


def endpoint(host: str, port: int = 80) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


def fetch(node: Node, host: str, port: int = 80, name: str = "a") -> str:
    """What the server said, or else the error."""
    outcome = node.call(name, f"/fetch?address={endpoint(host, port)}").json
    return str(outcome["error"] or outcome["response"])


def allow(*ranges: str, **only: object) -> Resource:
    return policy(egress={"allow": [{"address": address, **only} for address in ranges]})


def output(program: str, *arguments: str) -> str:
    return subprocess.check_output([tools.program(program), *arguments], text=True)


def sandbox_addresses(family: Family = IPV4) -> list[str]:
    """In the order in which the sandboxes started."""
    routes = output("ip", "-4" if family is IPV4 else "-6", "route").splitlines()
    return [it.split()[0] for it in routes if " dev clfn" in it and not it.startswith("fe80")]


def _add_address(address: str, interface: str) -> None:
    ip(f"address add {address} dev {interface} {'nodad' if ':' in address else ''}")
