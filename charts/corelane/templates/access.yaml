{{- $name := include "corelane.name" . }}
{{- $gateways := .Values.tls.gateways }}
{{- if and $gateways.names (not $gateways.ca) }}
{{- fail "tls.gateways.names needs tls.gateways.ca: the authority of their certificates" }}
{{- end }}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $name }}-agent
  labels:
    {{- include "corelane.labels" (list . "agent") | nindent 4 }}
rules:
  - apiGroups: [authentication.k8s.io]
    resources: [tokenreviews]
    verbs: [create]
  - apiGroups: [authorization.k8s.io]
    resources: [subjectaccessreviews]
    verbs: [create]
  - nonResourceURLs: [/openid/v1/jwks]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ $name }}-agent
  labels:
    {{- include "corelane.labels" (list . "agent") | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ $name }}-agent}
subjects:
  - {kind: ServiceAccount, name: {{ $name }}-agent, namespace: {{ quote .Release.Namespace }}}
---
# A call can change things, so editors get it and viewers do not.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $name }}-invoke
  labels:
    {{- include "corelane.labels" (list . "rbac") | nindent 4 }}
    {{- if .Values.rbac.aggregate }}
    rbac.authorization.k8s.io/aggregate-to-edit: "true"
    {{- end }}
rules:
  - apiGroups: [corelane.dev]
    resources: [functions]
    verbs: [invoke]
---
# Every caller needs the authority's certificate, which is no secret.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  {{- include "corelane.metadata" (list . "ca") | nindent 2 }}
rules:
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [{{ $name }}-ca]
    verbs: [get, list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  {{- include "corelane.metadata" (list . "ca") | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ $name }}-ca}
subjects:
  - {apiGroup: rbac.authorization.k8s.io, kind: Group, name: "system:authenticated"}
{{- with $gateways.ca }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "corelane.metadata" (list $ "gateways") | nindent 2 }}
data:
  ca.crt: {{ quote . }}
{{- end }}
{{- with $gateways.names }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ $name }}-gateways
  labels:
    {{- include "corelane.labels" (list $ "gateways") | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ $name }}-invoke}
subjects:
  {{- range . }}
  - {apiGroup: rbac.authorization.k8s.io, kind: User, name: {{ printf "corelane:gateway:%s" . | quote }}}
  {{- end }}
{{- end }}
