# The prefix of every object's name. By default it comes from the release's name.
fullnameOverride: ""

image:
  # Where you pushed the result of `make image` or `docker build`.
  repository: corelane
  # By default the chart's appVersion.
  tag: ""
  # sha256:..., which wins over the tag.
  digest: ""
  pullPolicy: IfNotPresent
  # For Corelane's own image, as in a Pod: [{name: my-secret}]. A Function names its own.
  pullSecrets: []

crds:
  # Turn this off if something else manages the CRDs. Uninstalling never removes them.
  install: true

agent:
  # How many cores run functions on each node; the pod requests as many CPUs.
  # By default functions use every core that no other pod holds exclusively.
  cores: null
  # Keep other pods off those cores. It needs `cores` and the kubelet's static CPU manager.
  exclusiveCores: false
  # With exclusive cores, the request and limit for the agent's own work.
  # Without `cores`, the pod's whole request.
  cpu: 900m
  # The pod's request and limit. Sandboxes get all but a quarter of it (at most 768Mi).
  memory: 2Gi
  # k3s: /run/k3s/containerd/containerd.sock
  # MicroK8s: /var/snap/microk8s/common/run/containerd.sock
  containerdSocket: /run/containerd/containerd.sock
  # The kubelet's --image-credential-provider-config and --image-credential-provider-bin-dir.
  # A FunctionPolicy's credentialProviders says who may use them.
  credentialProviders:
    config: ""
    binDir: ""
  # A stopping agent has all but 35 s of this to finish its calls, and exits once it has.
  # 25 hours fit the longest timeout that a Function may have.
  terminationGracePeriodSeconds: 90000
  # How long a stopping agent still takes calls, while gateways and kube-proxy learn that it goes.
  drainDelaySeconds: 10
  # How long a new agent must be ready before an upgrade moves on to the next node.
  minReadySeconds: 10
  # The most connections to one agent. One address gets three quarters of those that others leave.
  maxConnections: 16384
  # How long a connection is kept with no request. Keep it above your gateway's own.
  idleTimeout: 5m
  # How many nodes an upgrade takes out at once: a count or a percentage.
  maxUnavailable: 1
  # A filter in RUST_LOG's syntax.
  logLevel: info
  nodeSelector:
    kubernetes.io/os: linux
  # Taint nodes with this key to keep them for functions. Do not tolerate Karpenter's taints,
  # or it ends a node without waiting for the agent's calls.
  tolerations:
    - key: corelane.dev/dedicated
      operator: Exists
  affinity: {}
  podAnnotations: {}
  podLabels: {}

operator:
  # One leads, and the others stand by. Calls do not depend on any of them.
  replicas: 1
  # The operator asks registries for the digest of each tag.
  registries:
    # HOST[:PORT] of those that speak plain HTTP.
    insecure: []
    # HOST[:PORT] of those that only nodes can reach. Their tags are not pinned.
    unpinned: []
    # PEM certificates to trust beside the public authorities.
    ca: ""
  resources:
    requests:
      cpu: 50m
      memory: 64Mi
    limits:
      memory: 512Mi
  logLevel: info
  nodeSelector:
    kubernetes.io/os: linux
  tolerations: []
  affinity: {}
  podAnnotations: {}
  podLabels: {}

# Of the agents, their functions and the operator: json, with one object to a line, or text.
logFormat: json

# With this, NAME.NAMESPACE.DOMAIN reaches a function at /. Every name under it is a function's.
domain: ""

# ServiceAccount tokens for functions. See docs/identity.md.
identity:
  # Where the operator may make them. The namespaces must exist. Whoever can create a Function
  # in one can then act as any of its ServiceAccounts, as with a Pod.
  namespaces: []
  # Narrows a namespace to some of its accounts: {media: [thumbnail]}.
  serviceAccounts: {}
  # How soon a token is renewed, unless half of its life is over sooner.
  renewal: 30m

# See docs/access.md for these two.
tls:
  # Turn this off to take calls in cleartext too, as from a service mesh. They still need tokens.
  required: true
  # A kubernetes.io/tls Secret in this namespace, to show callers in place of the operator's certificates.
  secretName: ""
  # DNS names and IP addresses for the operator's certificates, beside the Services'.
  extraNames: []
  # Agents' certificates last this long, so calls outlive nearly as long an outage of the operator.
  lifetime: 168h
  # At least four times that. Callers have a quarter of it to pick up a new authority.
  caLifetime: 87600h
  gateways:
    # PEM of your authorities for gateways' client certificates.
    ca: ""
    # The common names that may call every function. Others need a RoleBinding.
    names: []

access:
  # How long a token or a right may go on working after it was taken away.
  cacheTime: 2m

service:
  type: ClusterIP
  annotations: {}

# Routes for calls, over HTTP and gRPC, and for nothing else that agents serve. See docs/gateways.md.
ingress:
  enabled: false
  className: ""
  # By default any.
  host: ""
  # The kubernetes.io/tls Secret that callers see. By default the controller's own certificate.
  tlsSecret: ""
  annotations: {}

# For the Gateway API, 1.4 or later: an HTTPRoute, and a BackendTLSPolicy that verifies the agents.
httpRoute:
  enabled: false
  # The HTTPS listeners to attach to: [{name: public, namespace: gateways, sectionName: https}].
  parentRefs: []
  hostnames: []
  # The ConfigMap whose ca.crt verifies the agents. By default the one that the operator publishes.
  caConfigMap: ""
  # No limit, as a call has its own. Use "" with a gateway that supports no timeouts.
  requestTimeout: 0s
  annotations: {}

# See docs/monitoring.md for these two.
monitoring:
  # For the Prometheus operator: scrapes the agents and the operator.
  podMonitor:
    enabled: false
    # What your Prometheus selects by. For kube-prometheus-stack: {release: ITS-RELEASE}.
    labels: {}
    interval: 15s
    # How to verify the agents, as in a PodMonitor. It is needed only with tls.secretName.
    tlsConfig: {}
  # Alerts, as a PrometheusRule.
  rules:
    enabled: false
    labels: {}
    # The names of alerts to leave out.
    disabled: []
  # A ConfigMap for Grafana's sidecar.
  dashboard:
    enabled: false
    labels:
      grafana_dashboard: "1"

tracing:
  # A collector's port for OTLP over gRPC, such as http://otel.monitoring:4317. Without one, traces are off.
  # $(NODE_IP) stands for the agent's node.
  endpoint: ""
  # The share of calls to trace, of those whose caller has not decided.
  sampleRatio: 0.1
  # A ConfigMap whose ca.crt verifies an https endpoint. By default the public authorities do.
  caConfigMap: ""
  # More OTEL_ variables, as in a Pod: OTEL_EXPORTER_OTLP_HEADERS from a Secret, for one.
  env: []

priorityClass:
  # Evicting an agent ends every sandbox on its node, so it outranks ordinary pods.
  create: true
  # By default the release's own. With `create: false`, an existing class or none.
  name: ""
  value: 1000000

rbac:
  # Let those with the built-in view, edit and admin roles see, or manage and call, Functions.
  aggregate: true
