{{- $name := include "corelane.name" . }}
# Tells the CLI where the release is, so its name is fixed. It grants only the right to read itself.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: corelane-installation
  labels:
    {{- include "corelane.labels" (list . "cli") | nindent 4 }}
  annotations:
    corelane.dev/release: {{ quote .Release.Name }}
    corelane.dev/namespace: {{ quote .Release.Namespace }}
    corelane.dev/name: {{ quote $name }}
rules:
  - apiGroups: [rbac.authorization.k8s.io]
    resources: [clusterroles]
    resourceNames: [corelane-installation]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: corelane-installation
  labels:
    {{- include "corelane.labels" (list . "cli") | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: corelane-installation}
subjects:
  - {apiGroup: rbac.authorization.k8s.io, kind: Group, name: "system:authenticated"}
---
# What every command but exec asks of agents. It holds nothing that `edit` lacks.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $name }}-cli
  labels:
    {{- include "corelane.labels" (list . "cli") | nindent 4 }}
rules:
  - apiGroups: [corelane.dev]
    resources: [functions]
    verbs: [invoke, list]
  - apiGroups: [corelane.dev]
    resources: [functions/traces, functions/logs]
    verbs: [get]
---
# Apart, since it opens functions' Secrets, and the other token goes to every node.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $name }}-exec
  labels:
    {{- include "corelane.labels" (list . "exec") | nindent 4 }}
rules:
  - apiGroups: [corelane.dev]
    resources: [functions]
    verbs: [exec]
{{- range $purpose := list "cli" "exec" }}
---
# For administrators. Whoever may make tokens in this namespace can act as the operator already.
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "corelane.metadata" (list $ $purpose) | nindent 2 }}
automountServiceAccountToken: false
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ $name }}-{{ $purpose }}
  labels:
    {{- include "corelane.labels" (list $ $purpose) | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ $name }}-{{ $purpose }}}
subjects:
  - {kind: ServiceAccount, name: {{ $name }}-{{ $purpose }}, namespace: {{ quote $.Release.Namespace }}}
{{- end }}
---
# The way to the agents' port, where a request still needs a token. Bind it to the CLI's users.
# RBAC cannot select pods, so it reaches every pod in this namespace.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  {{- include "corelane.metadata" (list . "connect") | nindent 2 }}
rules:
  - apiGroups: [""]
    resources: [pods]
    verbs: [list]
  # A WebSocket begins with a GET.
  - apiGroups: [""]
    resources: [pods/portforward]
    verbs: [get, create]
