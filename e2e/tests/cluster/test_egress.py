"""Functions reach Services by name, once the policy allows it."""

from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from harness.daemons import wait_for
from harness.dns import expose
from harness.network import GATEWAY
from harness.servers import serving


class Greeter(BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200)
        self.end_headers()
        self.wfile.write(b"greetings")


@pytest.fixture
def port(tenant):
    """Of a server behind the tenant's Service `greeter`."""
    with serving(server := ThreadingHTTPServer((GATEWAY, 0), Greeter)):
        expose(tenant.kubectl, "greeter", [{"name": "http", "port": server.server_port}])
        yield server.server_port


def fetch(tenant, address):
    result = tenant.call("client", f"/fetch?address={address}").json
    return result.get("response") or result["error"]


def test_a_service_resolves_but_is_closed_until_it_is_allowed(release, tenant, port, set_policy):
    tenant.deploy("client")
    address = f"greeter:{port}"
    wait_for("the name to resolve", lambda: "Connection refused" in fetch(tenant, address))
    wait_for("the refusal in the log", lambda: "egress.allow" in release.logs())

    set_policy(egress={"allow": [{"service": {"namespace": tenant.namespace, "name": "greeter"}}]})
    wait_for("the Service to open", lambda: "greetings" in fetch(tenant, address))
    assert "greetings" in fetch(tenant, f"greeter.{tenant.namespace}.svc.cluster.local:{port}")

    set_policy()
    wait_for("the Service to close", lambda: "Connection refused" in fetch(tenant, address))


def test_allowed_ranges_open_but_the_agent_stays_closed(release, tenant, port, set_policy):
    tenant.deploy("client")
    address = f"{GATEWAY}:{port}"
    assert "Connection refused" in fetch(tenant, address)

    set_policy(egress={"allow": [{"address": "10.0.0.0/8"}]})

    wait_for("the range to open", lambda: "greetings" in fetch(tenant, address))
    for agent in release.address, f"{release.agent()['status']['podIP']}:7070":
        assert "Connection refused" in fetch(tenant, agent)
