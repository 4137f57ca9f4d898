{{- $name := include "corelane.name" . }}
{{- $identity := .Values.identity }}
{{- if has .Release.Namespace $identity.namespaces }}
{{- fail "identity.namespaces must not list the release's namespace: a Function there could become the operator" }}
{{- end }}
{{- range $namespace, $_ := $identity.serviceAccounts }}
{{- if not (has $namespace $identity.namespaces) }}
{{- fail (printf "identity.serviceAccounts names %s, which identity.namespaces does not list" $namespace) }}
{{- end }}
{{- end }}
{{- /* No role of the operator's lets it make a token anywhere else. */}}
{{- range $namespace := $identity.namespaces }}
{{- range $kind := list "Role" "RoleBinding" }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}
metadata:
  name: {{ $name }}-tokens
  namespace: {{ quote $namespace }}
  labels:
    {{- include "corelane.labels" (list $ "operator") | nindent 4 }}
{{- if eq $kind "Role" }}
rules:
  - apiGroups: [""]
    resources: [serviceaccounts/token]
    verbs: [create]
    {{- with get $identity.serviceAccounts $namespace }}
    resourceNames: {{ toJson . }}
    {{- end }}
{{- else }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: {{ $name }}-tokens
subjects:
  - kind: ServiceAccount
    name: {{ $name }}-operator
    namespace: {{ quote $.Release.Namespace }}
{{- end }}
{{- end }}
{{- end }}
