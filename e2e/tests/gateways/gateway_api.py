"""What a platform team would have set up for the Gateway API."""

GROUP = "gateway.networking.k8s.io"
PLURALS = {
    "BackendTLSPolicy": "backendtlspolicies",
    "Gateway": "gateways",
    "GatewayClass": "gatewayclasses",
    "GRPCRoute": "grpcroutes",
    "HTTPRoute": "httproutes",
    "ReferenceGrant": "referencegrants",
    "TLSRoute": "tlsroutes",
}


def definition(kind):
    """Without a schema, as no package holds the real one. Traefik is what reads the fields."""
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    version = {"served": True, "schema": schema, "subresources": {"status": {}}}
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {
            "name": f"{PLURALS[kind]}.{GROUP}",
            "annotations": {"api-approved.kubernetes.io": "unapproved, for tests"},
        },
        "spec": {
            "group": GROUP,
            "names": {"kind": kind, "plural": PLURALS[kind]},
            "scope": "Cluster" if kind == "GatewayClass" else "Namespaced",
            "versions": [version | {"name": v, "storage": v == "v1"} for v in ("v1", "v1beta1")],
        },
    }


def install(kubectl, port):
    """The Gateway `public` in the namespace `gateways`, with the Secret `functions-tls`."""
    kubectl.apply(*map(definition, PLURALS))
    kubectl.wait_for_definitions()
    kubectl("create", "namespace", "gateways")
    secret = {"group": "", "kind": "Secret", "name": "functions-tls"}
    listener = {
        "name": "https",
        "port": port,
        "protocol": "HTTPS",
        "tls": {"mode": "Terminate", "certificateRefs": [secret]},
        "allowedRoutes": {"namespaces": {"from": "All"}},
    }
    kubectl.within("gateways").apply(
        resource("GatewayClass", "traefik", controllerName="traefik.io/gateway-controller"),
        resource("Gateway", "public", gatewayClassName="traefik", listeners=[listener]),
    )


def resource(kind, name, **spec):
    return {"apiVersion": f"{GROUP}/v1", "kind": kind, "metadata": {"name": name}, "spec": spec}
