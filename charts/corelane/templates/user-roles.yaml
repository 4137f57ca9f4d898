{{- if .Values.rbac.aggregate }}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ include "corelane.name" . }}-view
  labels:
    {{- include "corelane.labels" (list . "rbac") | nindent 4 }}
    rbac.authorization.k8s.io/aggregate-to-view: "true"
rules:
  - apiGroups: [corelane.dev]
    resources: [functions, functionpolicies]
    verbs: [get, list, watch]
  - apiGroups: [corelane.dev]
    resources: [functions/logs, functions/traces]
    verbs: [get]
---
# Policies are the platform team's, so editors get no say in them.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ include "corelane.name" . }}-edit
  labels:
    {{- include "corelane.labels" (list . "rbac") | nindent 4 }}
    rbac.authorization.k8s.io/aggregate-to-edit: "true"
rules:
  - apiGroups: [corelane.dev]
    resources: [functions]
    verbs: [create, update, patch, delete, deletecollection, exec]
{{- end }}
