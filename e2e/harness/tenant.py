"""A user's namespace on a test cluster."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from harness.client import Reply
from harness.daemons import wait_for
from harness.load import repeating
from harness.release import Release
from harness.resources import function


class Tenant:
    def __init__(self, release: Release, namespace: str, image: str) -> None:
        self.release = release
        self.namespace = namespace
        self.image = image
        self.kubectl = release.kubectl.within(namespace)
        self.kubectl("create", "namespace", namespace)

    def key(self, name: str) -> str:
        return f"{self.namespace}/{name}"

    def apply(self, name: str, image: str | None = None, **spec: Any) -> None:
        self.kubectl.apply(function(self.key(name), image or self.image, **spec))

    def deploy(self, name: str, **spec: Any) -> None:
        self.apply(name, **spec)
        self.kubectl("wait", "--for=condition=Ready", f"function/{name}", "--timeout=5m")

    def failure(self, name: str) -> Any:
        """Waits for the Ready condition to report that the latest spec failed, and gives it."""

        def failed() -> Any:
            resource = self.kubectl.get("function", name)
            for condition in resource.get("status", {}).get("conditions", []):
                current = condition["observedGeneration"] == resource["metadata"]["generation"]
                if current and condition["type"] == "Ready" and "Failed" in condition["reason"]:
                    return condition
            return None

        return wait_for(f"{name} to fail", failed)

    def call(self, name: str, path: str = "/info", **request: Any) -> Reply:
        return self.release.call(self.key(name), path, **request)

    @contextmanager
    def load(self, name: str, path: str = "/info", callers: int = 2) -> Iterator[list[Reply]]:
        """Keeps calling from before the block until after it. Every call must succeed."""
        with repeating(*[lambda: self.call(name, path)] * callers, pause=0.1) as replies:
            yield replies
        assert not [(reply.status, reply.text) for reply in replies if reply.status != 200]
