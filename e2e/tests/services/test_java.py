"""A real JVM."""

from harness import services
from harness.resources import function, policy


def test_it_starts_serves_and_shuts_down_in_order_when_evicted(serve):
    greeter = function(
        "greeter",
        services.java_image(),
        env={"WARM_UP_MS": 1000, "SHUTDOWN_MS": 700},
        readinessPath="/ready",
        concurrency=10,
    )
    node = serve(policy(memoryPool="256Mi"), greeter, function("other"))
    calls = {name: node.send("greeter", body=name.encode()) for name in ("Ada", "Alan", "Grace")}
    for name, call in calls.items():
        reply = call.result()
        assert (reply.status, reply.text) == (200, f"Hello, {name}")

    assert node.call("other").status == 200
    node.wait("its shutdown hook to finish", lambda: "shut down in order" in node.logs)
    assert node.status("greeter")["warmSandboxes"] == 0
