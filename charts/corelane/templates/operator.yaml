{{- $name := include "corelane.name" . }}
{{- $registries := .Values.operator.registries }}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "corelane.metadata" (list . "operator") | nindent 2 }}
spec:
  replicas: {{ int .Values.operator.replicas }}
  selector:
    matchLabels:
      {{- include "corelane.selector" (list . "operator") | nindent 6 }}
  template:
    {{- include "corelane.pod" (list . "operator") | nindent 4 }}
      containers:
        - name: operator
          {{- include "corelane.container" . | nindent 10 }}
          command: [/usr/local/bin/corelane-operator]
          args:
            - --name={{ $name }}
            - --agent-service-account={{ $name }}-agent
            - --token-renewal={{ .Values.identity.renewal }}
            {{- range .Values.identity.namespaces }}
            - {{ printf "--token-namespace=%s" . | quote }}
            {{- end }}
            {{- if .Values.monitoring.podMonitor.enabled }}
            - --scrape-token
            {{- end }}
            - --certificate-lifetime={{ .Values.tls.lifetime }}
            - --ca-lifetime={{ .Values.tls.caLifetime }}
            {{- with .Values.domain }}
            - --domain={{ . }}
            {{- end }}
            {{- range .Values.tls.extraNames }}
            - {{ printf "--certificate-name=%s" . | quote }}
            {{- end }}
            {{- range $registries.insecure }}
            - {{ printf "--insecure-registry=%s" . | quote }}
            {{- end }}
            {{- range $registries.unpinned }}
            - {{ printf "--unpinned-registry=%s" . | quote }}
            {{- end }}
            {{- if $registries.ca }}
            - --registry-ca=/etc/corelane/{{ sha256sum $registries.ca | trunc 12 }}.pem
            {{- end }}
          env:
            - name: POD_NAME
              valueFrom:
                fieldRef: {fieldPath: metadata.name}
            - name: POD_NAMESPACE
              valueFrom:
                fieldRef: {fieldPath: metadata.namespace}
            - name: CORELANE_LOG_FORMAT
              value: {{ quote .Values.logFormat }}
            - name: CORELANE_LOG
              value: {{ quote .Values.operator.logLevel }}
          ports:
            - {name: agents, containerPort: 7443}
            - {name: probes, containerPort: 7080}
          {{- include "corelane.probes" "probes" | nindent 10 }}
          resources:
            {{- toYaml .Values.operator.resources | nindent 12 }}
          {{- include "corelane.unprivileged" . | nindent 10 }}
{{- with $registries.ca }}
          volumeMounts:
            - {name: registry-ca, mountPath: /etc/corelane, readOnly: true}
      volumes:
        - name: registry-ca
          configMap: {name: {{ $name }}-operator}
---
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "corelane.metadata" (list $ "operator") | nindent 2 }}
data:
  # Named after its content, so that a change restarts the operator.
  {{ sha256sum . | trunc 12 }}.pem: {{ quote . }}
{{- end }}
