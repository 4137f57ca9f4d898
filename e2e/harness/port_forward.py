"""Answers the API server's port-forwards, so that the CLI finds agents that are plain processes."""

import json
import socket
import ssl
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial

from websockets import ConnectionClosed, Subprotocol
from websockets.sync.server import ServerConnection, serve

from harness import certificates
from harness.operated import Operated
from harness.programs import Agent
from harness.release import PORT

PROTOCOL = Subprotocol("v4.channel.k8s.io")
# A message's first byte names its channel.
DATA, ERRORS = b"\0", b"\1"


@contextmanager
def as_running_pod(cluster: Operated, agent: Agent) -> Iterator[None]:
    """Makes the agent's pod one of the release's, and its Node lead here."""
    pair = certificates.authority(cluster.directory, f"{agent.name}-forwards")
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(pair.crt, pair.key)
    relay = partial(_relay, agent.address)
    with serve(relay, "127.0.0.1", 0, ssl=tls, subprotocols=[PROTOCOL]) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        endpoints = {"kubeletEndpoint": {"Port": server.socket.getsockname()[1]}}
        addresses = [{"type": "InternalIP", "address": "127.0.0.1"}]
        _set_status(cluster, f"node/{agent.name}", addresses=addresses, daemonEndpoints=endpoints)
        pod = f"pod/corelane-agent-{agent.name}"
        labels = cluster.system.get("daemonset", "corelane-agent")["spec"]["selector"]
        cluster.system("label", pod, *map("=".join, labels["matchLabels"].items()))
        _set_status(cluster, pod, phase="Running", conditions=[{"type": "Ready", "status": "True"}])
        yield


def _set_status(cluster: Operated, resource: str, **status: object) -> None:
    patch = json.dumps({"status": status})
    cluster.system("patch", resource, "--subresource=status", "--type=merge", f"--patch={patch}")


def _relay(address: str, caller: ServerConnection) -> None:
    host, _, port = address.rpartition(":")
    with suppress(OSError, ConnectionClosed), socket.create_connection((host, int(port))) as agent:
        for channel in DATA, ERRORS:
            caller.send(channel + PORT.to_bytes(2, "little"))
        threading.Thread(target=_answer, args=[agent, caller], daemon=True).start()
        try:
            while True:
                agent.sendall(caller.recv(decode=False).removeprefix(DATA))
        finally:
            agent.shutdown(socket.SHUT_RDWR)


def _answer(agent: socket.socket, caller: ServerConnection) -> None:
    with suppress(OSError, ConnectionClosed):
        while data := agent.recv(1 << 16):
            caller.send(DATA + data)
    caller.close()
