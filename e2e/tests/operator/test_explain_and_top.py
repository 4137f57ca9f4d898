"""`explain` and `top` name only what RBAC lets their asker see."""

import json
import uuid

from harness.callers import caller_token, grant
from harness.calls import queued, running
from harness.cli import run
from harness.daemons import wait_for
from harness.resources import function, policy


def viewer(cluster, agent, name, *namespaces):
    token = caller_token(cluster.kubectl, name)
    for namespace in namespaces:
        binding = [name, "--clusterrole=corelane-view", f"--serviceaccount=default:{name}"]
        cluster.kubectl.within(namespace)("create", "rolebinding", *binding)
    return agent.using(token=token)


def test_other_namespaces_are_summed_up_and_their_calls_unknown(cluster):
    for name in "shop/cart", "bank/vault":
        namespace = name.partition("/")[0]
        cluster.kubectl("create", "namespace", namespace)
        resource = function(name, cluster.image, memory="64Mi", timeout="10m")
        cluster.kubectl.within(namespace).apply(resource)
    cluster.kubectl.apply(policy(strategy="FIFO", memoryPool="64Mi"))
    agent = cluster.join("node-a", flags=["--access-cache-time=1s"])
    wait_for("the policy", lambda: agent.status()["strategy"] == "FIFO")
    for name in "bank/vault", "shop/cart":
        wait_for(name, lambda name=name: agent.call(name).status == 200)
    shop = viewer(cluster, agent, "shop", "shop")
    both = viewer(cluster, agent, "both", "shop", "bank")
    for asker, namespace in (shop, "shop"), (both, "shop"), (both, "bank"):
        page = f"/statusz?namespace={namespace}"
        wait_for("the binding", lambda asker=asker, page=page: asker.get(page).status == 200)

    def top(asker, *flags):
        return json.loads(run(asker, "top", "-o", "json", *flags).stdout)["nodes"][0]

    holder, cart = running(agent, "bank/vault"), queued(agent, "shop/cart")
    secret = top(agent)["occupants"][0]["callId"]

    seen = top(shop, "-n", "shop")
    assert (seen["busyCores"], seen["waitingCalls"]) == (1, 1)
    [occupant] = seen["occupants"]
    assert {name for name, value in occupant.items() if value is not None} == {"stage", "core"}
    for flags in ["-A"], ["-n", "bank"]:
        refused = run(shop, "top", *flags)
        assert (refused.returncode, "may not list functions" in refused.stderr) == (6, True)

    holder.cancel()
    call = cart.result().headers["Corelane-Call-Id"]
    for asker in agent, both:
        assert "of bank/vault had already begun" in run(asker, "explain", call).stdout
    text, data = (run(shop, "explain", call, "-o", it).stdout for it in ("text", "json"))
    assert "of other namespaces had already begun." in text
    assert "bank" not in text + data and "vault" not in text + data
    assert "a sandbox of another namespace to be evicted" in text
    assert "a sandbox of bank/vault to be evicted" in run(both, "explain", call).stdout
    [hidden] = json.loads(data)["stays"][0]["rivals"]
    assert (hidden["calls"], hidden["runMicros"], hidden["expectedMicros"]) == (1, None, None)

    def answer(call):
        done = run(shop, "explain", call)
        return done.returncode, done.stdout, done.stderr.replace(call, "ID").partition("go back")[0]

    assert run(both, "explain", secret).returncode == 0
    assert answer(secret) == answer(uuid.uuid4().hex)
    assert answer(secret)[0] == 7
    assert run(agent.using(token="forged"), "explain", call).returncode == 6

    forbidden = shop.call("shop/cart").headers["Corelane-Call-Id"]
    assert "PermissionDenied" in run(shop, "explain", forbidden).stdout

    failed = agent.call("shop/cart", "/echo?status=500&log=card-declined")
    failed = failed.headers["Corelane-Call-Id"]
    wait_for("its line", lambda: "card-declined" in run(shop, "explain", failed).stdout)
    tracer = grant(cluster.kubectl.within("shop"), "tracer", "get", "functions/traces")
    told = wait_for("the binding", lambda: run(agent.using(token=tracer), "explain", failed).stdout)
    assert "You need get on functions/logs" in told and "card-declined" not in told
