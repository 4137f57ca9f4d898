"""Host names in a cluster: their certificates, and who may call them."""

import ssl

import pytest

from harness.daemons import wait_for
from harness.resources import function

FLAG = "--domain=fn.example"


def test_a_host_name_has_a_certificate_and_the_usual_access_rules(cluster):
    cluster.operator.terminate()
    cluster.operator.command.append(FLAG)
    cluster.operator.start()
    agent = cluster.join("node-a", flags=[FLAG])

    def get(host, **changes):
        client = agent.using(server_name=host, **changes)
        return client.request("/metrics", method="GET", headers={"Host": host}).result()

    def is_certified(host):
        try:
            return get(host)
        except ssl.SSLCertVerificationError:
            return None

    for name, access in [("shop/site", "Public"), ("bank/vault", "Authenticated")]:
        namespace = name.split("/")[0]
        cluster.kubectl("create", "namespace", namespace)
        cluster.kubectl.within(namespace).apply(function(name, cluster.image, access=access))
        cluster.wait(name)
        wait_for("a certificate", lambda host=f"any.{namespace}.fn.example": is_certified(host))

    assert get("site.shop.fn.example", token=None).json["path"] == "/metrics"
    seen = dict(get("vault.bank.fn.example").json["headers"])
    assert (seen["host"], seen["x-forwarded-proto"]) == ("vault.bank.fn.example", "https")
    for host in ("vault.bank.fn.example", "missing.bank.fn.example"):
        assert get(host, token=None).error == "Unauthenticated"
    with pytest.raises(ssl.SSLCertVerificationError):
        get("site.nowhere.fn.example")
