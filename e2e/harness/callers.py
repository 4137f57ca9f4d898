"""What a caller in a cluster needs: the authority's certificate, and a token."""

from collections.abc import Iterable
from pathlib import Path

from harness.kubectl import Kubectl

RBAC = "rbac.authorization.k8s.io"


def caller_token(kubectl: Kubectl, name: str, *cluster_roles: str) -> str:
    """Of a ServiceAccount in `kubectl`'s namespace, with these roles in the whole cluster."""
    account = {"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": name}}
    subject = {"kind": "ServiceAccount", "name": name, "namespace": kubectl.namespace}
    bindings = (
        {
            "apiVersion": f"{RBAC}/v1",
            "kind": "ClusterRoleBinding",
            "metadata": {"name": f"{kubectl.namespace}-{name}-{role}"},
            "roleRef": {"apiGroup": RBAC, "kind": "ClusterRole", "name": role},
            "subjects": [subject],
        }
        for role in cluster_roles
    )
    kubectl.apply(account, *bindings)
    return kubectl("create", "token", name, "--audience=corelane", "--duration=24h").strip()


def grant(
    kubectl: Kubectl,
    name: str,
    verb: str,
    resource: str = "functions",
    names: Iterable[str] = (),
    user: str | None = None,
) -> str:
    """Gives a new ServiceAccount, or the user, one right in the namespace. Returns the token."""
    token = caller_token(kubectl, name)
    rule = {"apiGroups": ["corelane.dev"], "resources": [resource], "verbs": [verb]}
    rules = [rule | {"resourceNames": list(names)}]
    role = {"apiVersion": f"{RBAC}/v1", "kind": "Role"}
    kubectl.apply(role | {"metadata": {"name": name}, "rules": rules})
    subject = f"--user={user}" if user else f"--serviceaccount={kubectl.namespace}:{name}"
    kubectl("create", "rolebinding", name, f"--role={name}", subject)
    return token


def admin_token(kubectl: Kubectl) -> str:
    return caller_token(kubectl, "test-admin", "cluster-admin")


def published_ca(kubectl: Kubectl, path: Path) -> Path:
    """Copies the bundle from the release's namespace, in one step as a kubelet does."""
    draft = path.with_suffix(".draft")
    draft.write_text(kubectl.get("configmap", "corelane-ca")["data"]["ca.crt"])
    return draft.replace(path)
