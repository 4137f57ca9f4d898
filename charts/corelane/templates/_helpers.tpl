{{/* Short enough to take any of our suffixes. */}}
{{- define "corelane.name" -}}
{{- $name := ternary .Release.Name (printf "%s-corelane" .Release.Name) (contains "corelane" .Release.Name) -}}
{{- .Values.fullnameOverride | default $name | trunc 50 | trimSuffix "-" -}}
{{- end }}

{{- define "corelane.image" -}}
{{- with .Values.image -}}
{{- if .digest -}}
{{ .repository }}@{{ .digest }}
{{- else -}}
{{- /* A number from a values file is a float, which would print with an exponent. */ -}}
{{ .repository }}:{{ kindIs "float64" .tag | ternary (int64 .tag) .tag | default $.Chart.AppVersion }}
{{- end -}}
{{- end -}}
{{- end }}

{{- define "corelane.priorityClass" -}}
{{- .Values.priorityClass.name | default (ternary (include "corelane.name" .) "" .Values.priorityClass.create) -}}
{{- end }}

{{/* The remaining helpers take the root context and a component: (list . "agent"). */}}

{{- define "corelane.selector" -}}
app.kubernetes.io/name: corelane
app.kubernetes.io/instance: {{ (first .).Release.Name | quote }}
app.kubernetes.io/component: {{ last . }}
{{- end }}

{{- define "corelane.labels" -}}
{{- $root := first . -}}
{{ include "corelane.selector" . }}
app.kubernetes.io/version: {{ $root.Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ $root.Release.Service }}
helm.sh/chart: {{ printf "%s-%s" $root.Chart.Name $root.Chart.Version | replace "+" "_" }}
{{- end }}

{{/* The metadata of a namespaced object that is named after its component. */}}
{{- define "corelane.metadata" -}}
name: {{ include "corelane.name" (first .) }}-{{ last . }}
namespace: {{ (first .).Release.Namespace | quote }}
labels:
  {{- include "corelane.labels" . | nindent 2 }}
{{- end }}

{{/* What the pod templates share, up to and including the first fields of `spec`. */}}
{{- define "corelane.pod" -}}
{{- $root := first . -}}
{{- $values := get $root.Values (last .) -}}
metadata:
  labels:
    {{- merge (include "corelane.labels" . | fromYaml) ($values.podLabels | default dict) | toYaml | nindent 4 }}
  annotations:
    {{- merge (dict "kubectl.kubernetes.io/default-container" (last .)) ($values.podAnnotations | default dict) | toYaml | nindent 4 }}
spec:
  serviceAccountName: {{ include "corelane.name" $root }}-{{ last . }}
  enableServiceLinks: false
  {{- with include "corelane.priorityClass" $root }}
  priorityClassName: {{ quote . }}
  {{- end }}
  {{- with $root.Values.image.pullSecrets }}
  imagePullSecrets:
    {{- toYaml . | nindent 4 }}
  {{- end }}
  {{- pick $values "nodeSelector" "affinity" "tolerations" | toYaml | nindent 2 }}
{{- end }}

{{/* These two take the root context alone. */}}

{{- define "corelane.container" -}}
image: {{ include "corelane.image" . | quote }}
imagePullPolicy: {{ .Values.image.pullPolicy }}
terminationMessagePolicy: FallbackToLogsOnError
{{- end }}

{{- define "corelane.unprivileged" -}}
securityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities:
    drop: [ALL]
  seccompProfile:
    type: RuntimeDefault
{{- end }}

{{/* Takes a port's name. Patient, since an overloaded node is what Corelane is for. */}}
{{- define "corelane.probes" -}}
startupProbe:
  httpGet: {path: /healthz, port: {{ . }}}
  periodSeconds: 2
  timeoutSeconds: 5
  failureThreshold: 150
  terminationGracePeriodSeconds: 60
livenessProbe:
  httpGet: {path: /healthz, port: {{ . }}}
  periodSeconds: 10
  timeoutSeconds: 10
  failureThreshold: 6
  # A hung agent will finish no call, so it does not get the pod's whole grace period.
  terminationGracePeriodSeconds: 60
readinessProbe:
  httpGet: {path: /readyz, port: {{ . }}}
  periodSeconds: 2
  timeoutSeconds: 10
  failureThreshold: 3
{{- end }}
