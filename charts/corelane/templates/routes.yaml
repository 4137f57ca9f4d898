{{- $name := include "corelane.name" . }}
{{- /* HTTP, gRPC and Lambda's SDKs. Probes, metrics and admin calls stay inside the cluster. */}}
{{- $paths := list "/fn" "/corelane.v1.Invoker" "/2015-03-31/functions" }}
{{- with .Values.ingress }}
{{- if .enabled }}
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  {{- include "corelane.metadata" (list $ "agent") | nindent 2 }}
  annotations:
    {{- .annotations | default dict | toYaml | nindent 4 }}
spec:
  {{- with .className }}
  ingressClassName: {{ quote . }}
  {{- end }}
  # Always, since calls carry tokens.
  tls:
    - secretName: {{ quote .tlsSecret }}
      hosts: {{ list .host | compact | toJson }}
  rules:
    - host: {{ quote .host }}
      http:
        paths:
          {{- range $paths }}
          - path: {{ . }}
            pathType: Prefix
            backend:
              service: {name: {{ $name }}, port: {name: calls}}
          {{- end }}
{{- end }}
{{- end }}
{{- with .Values.httpRoute }}
{{- if .enabled }}
{{- if not .parentRefs }}
{{- fail "httpRoute.enabled needs httpRoute.parentRefs: the Gateways to attach to" }}
{{- end }}
{{- $route := . }}
{{- $routes := list (dict "part" "agent" "hostnames" .hostnames "paths" $paths) }}
{{- with $.Values.domain }}
{{- $routes = append $routes (dict "part" "hosts" "hostnames" (list (printf "*.%s" .)) "paths" (list "/")) }}
{{- end }}
{{- range $routes }}
---
# It carries gRPC too: a gateway may refuse a GRPCRoute that shares its host name with an HTTPRoute.
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata:
  {{- include "corelane.metadata" (list $ .part) | nindent 2 }}
  annotations:
    {{- $route.annotations | default dict | toYaml | nindent 4 }}
spec:
  parentRefs:
    {{- range $route.parentRefs }}
    - {{ merge (dict) . (dict "group" "gateway.networking.k8s.io" "kind" "Gateway") | toJson }}
    {{- end }}
  {{- with .hostnames }}
  hostnames: {{ toJson . }}
  {{- end }}
  rules:
    - matches:
        {{- range .paths }}
        - path: {type: PathPrefix, value: {{ . }}}
        {{- end }}
      backendRefs:
        - {group: "", kind: Service, name: {{ $name }}, port: 7070, weight: 1}
      {{- with $route.requestTimeout }}
      timeouts: {request: {{ quote . }}}
      {{- end }}
{{- end }}
---
apiVersion: gateway.networking.k8s.io/v1
kind: BackendTLSPolicy
metadata:
  {{- include "corelane.metadata" (list $ "agent") | nindent 2 }}
spec:
  targetRefs:
    - {group: "", kind: Service, name: {{ $name }}}
  validation:
    hostname: {{ $name }}.{{ $.Release.Namespace }}.svc
    caCertificateRefs:
      - {group: "", kind: ConfigMap, name: {{ .caConfigMap | default (printf "%s-ca" $name) | quote }}}
{{- end }}
{{- end }}
