{{- if .Values.monitoring.dashboard.enabled }}
{{- $source := dict "type" "prometheus" "uid" "${datasource}" }}
{{- $file := .Files.Get "monitoring/panels.yaml" | replace "$FUNCTION" `$NODE, function=~"$function"` | replace "$NODE" `node=~"$node"` }}
{{- $panels := list }}
{{- range $number, $row := fromYamlArray $file }}
  {{- $top := mul $number 9 }}
  {{- $width := div 24 (len $row.panels) }}
  {{- $panels = append $panels (dict "id" (add1 (len $panels)) "type" "row" "title" $row.title "gridPos" (dict "x" 0 "y" $top "w" 24 "h" 1)) }}
  {{- range $column, $panel := $row.panels }}
    {{- $targets := list }}
    {{- range $legend, $query := $panel.queries }}
      {{- $targets = append $targets (dict "refId" (print "Q" (len $targets)) "expr" $query "legendFormat" $legend) }}
    {{- end }}
    {{- $panels = append $panels (dict
      "id" (add1 (len $panels))
      "type" "timeseries"
      "title" $panel.title
      "datasource" $source
      "targets" $targets
      "fieldConfig" (dict "defaults" (dict "unit" $panel.unit "min" 0) "overrides" list)
      "gridPos" (dict "x" (mul $column $width) "y" (add1 $top) "w" $width "h" 8)) }}
  {{- end }}
{{- end }}
{{- $variables := list (dict "name" "datasource" "type" "datasource" "query" "prometheus") }}
{{- range $label, $metric := dict "node" "corelane_cores" "function" "corelane_call_duration_seconds_count" }}
  {{- $variables = append $variables (dict
    "name" $label
    "type" "query"
    "datasource" $source
    "query" (printf "label_values(%s, %s)" $metric $label)
    "refresh" 2
    "sort" 1
    "multi" true
    "includeAll" true
    "allValue" ".*"
    "current" (dict "text" "All" "value" "$__all")) }}
{{- end }}
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "corelane.monitoring" (list . "dashboard" .Values.monitoring.dashboard.labels) | nindent 2 }}
data:
  corelane.json: |
    {{- dict
      "uid" "corelane"
      "title" "Corelane"
      "schemaVersion" 39
      "graphTooltip" 1
      "refresh" "30s"
      "time" (dict "from" "now-1h" "to" "now")
      "templating" (dict "list" $variables)
      "panels" $panels | toPrettyJson | nindent 4 }}
{{- end }}
