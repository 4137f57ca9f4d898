"""A kubelet credential provider plugin of our own."""

import json
from pathlib import Path

VERSION = "credentialprovider.kubelet.k8s.io/v1"
# Its argument and its variable both come from the configuration.
SCRIPT = '#!/bin/sh\ncat >> "$REQUESTS"\necho "about the node" >&2\nexec cat "$1"\n'


class Provider:
    """It serves one registry, answers as it was last told to, and fails until then."""

    def __init__(self, directory: Path, registry: str) -> None:
        self.registry = registry
        self._answer, self._requests = directory / "answer.json", directory / "requests"
        self._requests.touch()
        (directory / "ours").write_text(SCRIPT)
        (directory / "ours").chmod(0o755)
        provider = {
            "name": "ours",
            "apiVersion": VERSION,
            "matchImages": [registry],
            "defaultCacheDuration": "1h",
            "args": [str(self._answer)],
            "env": [{"name": "REQUESTS", "value": str(self._requests)}],
        }
        config = {"apiVersion": "kubelet.config.k8s.io/v1", "kind": "CredentialProviderConfig"}
        (directory / "config.yaml").write_text(json.dumps(config | {"providers": [provider]}))
        self.flags = [
            f"--image-credential-provider-config={directory / 'config.yaml'}",
            f"--image-credential-provider-bin-dir={directory}",
        ]

    def give(self, credentials: tuple[str, str], **fields: str) -> None:
        auth = {self.registry: dict(zip(("username", "password"), credentials, strict=True))}
        response = {"apiVersion": VERSION, "kind": "CredentialProviderResponse", "auth": auth}
        self._answer.write_text(json.dumps(response | {"cacheKeyType": "Registry"} | fields))

    @property
    def asked_about(self) -> list[str]:
        return [json.loads(line)["image"] for line in self._requests.read_text().splitlines()]
