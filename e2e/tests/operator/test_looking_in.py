"""`explain` and `top` name only what RBAC lets their asker see."""

import json
import os
import subprocess
import uuid

from harness import tools
from harness.callers import caller_token
from harness.daemons import wait_for
from harness.resources import function, policy


def corelane(agent, *args):
    command = [tools.binary("corelane"), *args, "--addr", agent.address, "--ca", agent.ca]
    variables = os.environ | {"CORELANE_TOKEN": agent.token}
    return subprocess.run(command, env=variables, capture_output=True, text=True, check=False)


def stages(node):
    return [call["stage"] for call in node["occupants"]]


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
    cluster.add_node("node-a")
    agent = cluster.start_agent("node-a", flags=["--access-cache-time=1s"])
    agent.wait_until_ready()
    wait_for("the policy", lambda: agent.status()["strategy"] == "FIFO")
    for name in "bank/vault", "shop/cart":
        wait_for(name, lambda name=name: agent.call(name).status == 200)
    shop = viewer(cluster, agent, "shop", "shop")
    both = viewer(cluster, agent, "both", "shop", "bank")
    for asker, namespace in (shop, "shop"), (both, "shop"), (both, "bank"):
        page = f"/statusz?namespace={namespace}"
        wait_for("the binding", lambda asker=asker, page=page: asker.get(page).status == 200)

    def top(asker, *flags):
        return json.loads(corelane(asker, "top", "-o", "json", *flags).stdout)["nodes"][0]

    holder = agent.send("bank/vault", "/sleep?ms=600000")
    wait_for("the whole pool to be held", lambda: stages(top(agent)) == ["Running"])
    cart = agent.send("shop/cart")
    wait_for("the call to wait", lambda: top(agent)["waitingCalls"] == 1)
    secret = top(agent)["occupants"][0]["callId"]

    seen = top(shop, "-n", "shop")
    assert (seen["busyCores"], seen["waitingCalls"]) == (1, 1)
    [occupant] = seen["occupants"]
    assert {name for name, value in occupant.items() if value is not None} == {"stage", "core"}
    for flags in ["-A"], ["-n", "bank"]:
        refused = corelane(shop, "top", *flags)
        assert (refused.returncode, "may not list functions" in refused.stderr) == (6, True)

    holder.cancel()
    call = cart.result().headers["Corelane-Call-Id"]
    for asker in agent, both:
        assert "of bank/vault had already begun" in corelane(asker, "explain", call).stdout
    text, data = (corelane(shop, "explain", call, "-o", it).stdout for it in ("text", "json"))
    assert "of other namespaces had already begun." in text
    assert "bank" not in text + data and "vault" not in text + data
    [hidden] = json.loads(data)["stays"][0]["rivals"]
    assert (hidden["calls"], hidden["runMicros"], hidden["expectedMicros"]) == (1, None, None)

    def answer(call):
        done = corelane(shop, "explain", call)
        return done.returncode, done.stdout, done.stderr.replace(call, "ID").partition("go back")[0]

    assert corelane(both, "explain", secret).returncode == 0
    assert answer(secret) == answer(uuid.uuid4().hex)
    assert answer(secret)[0] == 7
    assert corelane(agent.using(token="forged"), "explain", call).returncode == 6

    forbidden = shop.call("shop/cart").headers["Corelane-Call-Id"]
    assert "PermissionDenied" in corelane(shop, "explain", forbidden).stdout
