"""What a platform team would have set up for the Gateway API."""

from harness.resources import foreign_definition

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
    scope = "Cluster" if kind == "GatewayClass" else "Namespaced"
    return foreign_definition(GROUP, kind, PLURALS[kind], scope, ["v1", "v1beta1"])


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
