{{- if .Values.priorityClass.create }}
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata:
  name: {{ include "corelane.priorityClass" . | quote }}
  labels:
    {{- include "corelane.labels" (list . "agent") | nindent 4 }}
value: {{ int .Values.priorityClass.value }}
# Installing Corelane should not evict what already runs.
preemptionPolicy: Never
description: Corelane's agents and operator
{{- end }}
