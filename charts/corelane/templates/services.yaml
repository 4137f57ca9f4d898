{{- /* The port is fixed: it is the one that the egress firewall always closes to functions. */}}
{{- range $suffix := list "" "-headless" }}
apiVersion: v1
kind: Service
metadata:
  name: {{ include "corelane.name" $ }}{{ $suffix }}
  namespace: {{ quote $.Release.Namespace }}
  labels:
    {{- include "corelane.labels" (list $ "agent") | nindent 4 }}
  {{- if and (not $suffix) $.Values.service.annotations }}
  annotations:
    {{- toYaml $.Values.service.annotations | nindent 4 }}
  {{- end }}
spec:
  {{- if $suffix }}
  clusterIP: None
  {{- else }}
  type: {{ $.Values.service.type }}
  {{- end }}
  selector:
    {{- include "corelane.selector" (list $ "agent") | nindent 4 }}
  ports:
    - {name: calls, port: 7070, targetPort: calls}
---
{{- end }}
apiVersion: v1
kind: Service
metadata:
  {{- include "corelane.metadata" (list . "operator") | nindent 2 }}
spec:
  selector:
    {{- include "corelane.selector" (list . "operator") | nindent 4 }}
  ports:
    - {name: agents, port: 7443, targetPort: agents}
