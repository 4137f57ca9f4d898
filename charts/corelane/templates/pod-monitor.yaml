{{- $name := include "corelane.name" . }}
{{- $monitor := .Values.monitoring.podMonitor }}
{{- if $monitor.enabled }}
{{- if and .Values.tls.secretName (not $monitor.tlsConfig) }}
{{- fail "with tls.secretName, monitoring.podMonitor.tlsConfig must give that certificate's ca and serverName" }}
{{- end }}
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  {{- include "corelane.monitoring" (list . "metrics" $monitor.labels) | nindent 2 }}
spec:
  selector:
    matchLabels:
      {{- omit (include "corelane.selector" (list . "any") | fromYaml) "app.kubernetes.io/component" | toYaml | nindent 6 }}
  podMetricsEndpoints:
    - port: calls
      interval: {{ $monitor.interval }}
      scheme: https
      tlsConfig:
        {{- with $monitor.tlsConfig }}
        {{- toYaml . | nindent 8 }}
        {{- else }}
        serverName: {{ $name }}.{{ .Release.Namespace }}.svc
        ca:
          configMap: {name: {{ $name }}-ca, key: ca.crt}
        {{- end }}
      # The operator makes this Secret, and renews the token in it.
      authorization:
        credentials: {name: {{ $name }}-metrics, key: token}
      relabelings:
        - {action: replace, targetLabel: job, replacement: {{ $name }}-agent}
        - {action: replace, targetLabel: node, sourceLabels: [__meta_kubernetes_pod_node_name]}
    - port: probes
      interval: {{ $monitor.interval }}
      relabelings:
        - {action: replace, targetLabel: job, replacement: {{ $name }}-operator}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "corelane.metadata" (list . "metrics") | nindent 2 }}
automountServiceAccountToken: false
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $name }}-metrics
  labels:
    {{- include "corelane.labels" (list . "metrics") | nindent 4 }}
rules:
  - nonResourceURLs: [/metrics]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ $name }}-metrics
  labels:
    {{- include "corelane.labels" (list . "metrics") | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ $name }}-metrics}
subjects:
  - {kind: ServiceAccount, name: {{ $name }}-metrics, namespace: {{ quote .Release.Namespace }}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  {{- include "corelane.metadata" (list . "metrics") | nindent 2 }}
rules:
  - apiGroups: [""]
    resources: [serviceaccounts/token]
    resourceNames: [{{ $name }}-metrics]
    verbs: [create]
  # An annotation tells the Prometheus operator to read the Secret again.
  - apiGroups: [monitoring.coreos.com]
    resources: [podmonitors]
    resourceNames: [{{ $name }}-metrics]
    verbs: [patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  {{- include "corelane.metadata" (list . "metrics") | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ $name }}-metrics}
subjects:
  - {kind: ServiceAccount, name: {{ $name }}-operator, namespace: {{ quote .Release.Namespace }}}
{{- end }}
