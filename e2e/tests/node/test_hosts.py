"""Functions at host names of their own."""

import pytest

from harness.node import Node
from harness.resources import function

HOST = "site.shop.fn.example:8443"


@pytest.fixture(scope="module")
def node(tmp_path_factory):
    directory = tmp_path_factory.mktemp("node")
    with Node(directory, function("shop/site"), flags=["--domain=fn.example"]) as node:
        yield node


def get(node, host, path="/", **headers):
    return node.request(path, method="GET", headers={"Host": host} | headers).result()


@pytest.mark.parametrize("path", ["/a/../b?c=%2F", "/healthz", "/statusz", "/fn/other/function"])
def test_every_path_is_the_functions_and_its_host_is_intact(node, path):
    seen = get(node, HOST, path).json
    assert (seen["path"], dict(seen["headers"])["host"]) == (path, HOST)


def test_a_name_may_be_spelled_as_dns_allows(node):
    assert get(node, "Site.SHOP.fn.example.", "/x").json["path"] == "/x"


def test_a_name_in_the_domain_reaches_nothing_of_the_nodes(node):
    assert get(node, "gone.shop.fn.example", "/healthz").error == "UnknownFunction"
    for host in ("site.fn.example", "www.site.shop.fn.example"):
        assert get(node, host, "/healthz").error == "UnknownFunction"


def test_other_hosts_are_routed_by_path_and_web_pages_are_still_refused(node):
    assert node.call("shop/site", "/x").json["path"] == "/x"
    assert get(node, "site.shop.example", "/fn/shop/site").status == 403
    assert get(node, HOST, Origin="https://elsewhere.example").status == 403
