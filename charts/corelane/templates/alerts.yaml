{{- $rules := .Values.monitoring.rules }}
{{- if $rules.enabled }}
{{- $name := include "corelane.name" . }}
{{- $file := .Files.Get "monitoring/alerts.yaml" }}
{{- range $component := list "agent" "operator" }}
{{- $matchers := printf "job=\"%s-%s\", namespace=%q" $name $component $.Release.Namespace }}
{{- $file = replace (print "$" (upper $component)) $matchers $file }}
{{- end }}
{{- $file = replace "$LIFETIME" (include "corelane.seconds" .Values.tls.lifetime) $file }}
{{- $alerts := fromYamlArray $file }}
{{- range $rules.disabled }}
{{- if not (contains (printf "alert: %s\n" .) $file) }}
{{- fail (printf "monitoring.rules.disabled names %s, but there is no such alert" .) }}
{{- end }}
{{- end }}
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  {{- include "corelane.monitoring" (list . "alerts" $rules.labels) | nindent 2 }}
spec:
  groups:
    - name: {{ $name }}
      rules:
        {{- range $alerts }}
        {{- if not (has .alert $rules.disabled) }}
        {{- list . | toYaml | nindent 8 }}
        {{- end }}
        {{- end }}
{{- end }}
