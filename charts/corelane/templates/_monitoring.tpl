{{/* Like corelane.metadata, and takes the user's labels too: (list . "alerts" $labels). */}}
{{- define "corelane.monitoring" -}}
{{- $metadata := include "corelane.metadata" (initial .) | fromYaml -}}
{{- $_ := merge $metadata.labels (last . | default dict) -}}
{{- toYaml $metadata -}}
{{- end }}

{{/* Takes a duration such as 1h30m. */}}
{{- define "corelane.seconds" -}}
{{- $seconds := 0 -}}
{{- range $unit, $size := dict "h" 3600 "m" 60 "s" 1 -}}
{{- range regexFindAll (print "[0-9]+" $unit) $ -1 -}}
{{- $seconds = add $seconds (mul $size (trimSuffix $unit . | atoi)) -}}
{{- end -}}
{{- end -}}
{{- $seconds -}}
{{- end }}

{{/* The agent's variables for traces. It takes the root context. */}}
{{- define "corelane.tracing" -}}
{{- with .Values.tracing -}}
{{- $ours := dict "OTEL_EXPORTER_OTLP_ENDPOINT" .endpoint "OTEL_TRACES_SAMPLER" "parentbased_traceidratio" "OTEL_TRACES_SAMPLER_ARG" .sampleRatio -}}
{{- if .caConfigMap }}{{ $_ := set $ours "OTEL_EXPORTER_OTLP_CERTIFICATE" "/etc/corelane/collector/ca.crt" }}{{ end -}}
{{- /* Server-side apply refuses a name that comes twice. */ -}}
{{- range .env }}{{ $_ := unset $ours .name }}{{ end -}}
- name: NODE_IP
  valueFrom:
    fieldRef: {fieldPath: status.hostIP}
{{- range $name, $value := $ours }}
- {name: {{ $name }}, value: {{ quote $value }}}
{{- end }}
{{- with .env }}
{{ toYaml . }}
{{- end }}
{{- end -}}
{{- end }}
