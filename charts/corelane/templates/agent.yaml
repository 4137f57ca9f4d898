{{- $name := include "corelane.name" . }}
{{- $agent := .Values.agent }}
{{- if and $agent.exclusiveCores (not $agent.cores) }}
{{- fail "agent.exclusiveCores needs agent.cores: how many cores to hold on each node" }}
{{- end }}
{{- /* The rest of the grace period is for cleaning up. */}}
{{- $drainTimeout := sub $agent.terminationGracePeriodSeconds 35 }}
{{- if le $drainTimeout (int64 $agent.drainDelaySeconds) }}
{{- fail "agent.terminationGracePeriodSeconds must exceed agent.drainDelaySeconds by more than 35" }}
{{- end }}
apiVersion: apps/v1
kind: DaemonSet
metadata:
  {{- include "corelane.metadata" (list . "agent") | nindent 2 }}
spec:
  selector:
    matchLabels:
      {{- include "corelane.selector" (list . "agent") | nindent 6 }}
  minReadySeconds: {{ int $agent.minReadySeconds }}
  # No surge: a node has one agent at a time.
  updateStrategy:
    type: RollingUpdate
    rollingUpdate:
      maxUnavailable: {{ $agent.maxUnavailable }}
  template:
    {{- include "corelane.pod" (list . "agent") | nindent 4 }}
      automountServiceAccountToken: true
      hostPID: true
      terminationGracePeriodSeconds: {{ int $agent.terminationGracePeriodSeconds }}
      containers:
        - name: agent
          {{- include "corelane.container" . | nindent 10 }}
          command: [/usr/local/bin/corelane-agent, run]
          args:
            - --node-name=$(NODE_NAME)
            - {{ printf "--containerd-socket=%s" $agent.containerdSocket | quote }}
            - --state-dir=/run/corelane
            - --drain-delay={{ int $agent.drainDelaySeconds }}s
            - --drain-timeout={{ $drainTimeout }}s
            - --operator={{ $name }}-operator.{{ .Release.Namespace }}.svc:7443
            - --operator-ca=/etc/corelane/ca/ca.crt
            - --operator-token=/etc/corelane/token/token
            {{- with .Values.domain }}
            - --domain={{ . }}
            {{- end }}
            {{- with $agent.credentialProviders }}
            {{- if or .config .binDir }}
            - {{ printf "--image-credential-provider-config=%s" (required "agent.credentialProviders needs config" .config) | quote }}
            - {{ printf "--image-credential-provider-bin-dir=%s" (required "agent.credentialProviders needs binDir" .binDir) | quote }}
            - --image-credential-provider-host-pid=1
            {{- end }}
            {{- end }}
            - --max-connections={{ int $agent.maxConnections }}
            - --idle-timeout={{ $agent.idleTimeout }}
            - --access-cache-time={{ .Values.access.cacheTime }}
            {{- if not .Values.tls.required }}
            - --allow-cleartext
            {{- end }}
            {{- if .Values.tls.secretName }}
            - --tls-cert=/etc/corelane/tls/tls.crt
            - --tls-key=/etc/corelane/tls/tls.key
            {{- end }}
            {{- if .Values.tls.gateways.ca }}
            - --gateway-ca=/etc/corelane/gateways/ca.crt
            {{- end }}
            {{- with $agent.cores }}
            - --cores={{ int . }}
            {{- end }}
            {{- if $agent.exclusiveCores }}
            - --exclusive-cores
            {{- end }}
          env:
            - name: NODE_NAME
              valueFrom:
                fieldRef: {fieldPath: spec.nodeName}
            - name: CORELANE_LOG_FORMAT
              value: {{ quote .Values.logFormat }}
            - name: CORELANE_LOG
              value: {{ quote $agent.logLevel }}
            {{- if .Values.tracing.endpoint }}
            {{- include "corelane.tracing" . | nindent 12 }}
            {{- end }}
          ports:
            - {name: calls, containerPort: 7070}
          {{- include "corelane.probes" "calls" | nindent 10 }}
          # Sandboxes live in the pod's cgroup, so these cover them too.
          resources:
            requests:
              cpu: {{ $agent.exclusiveCores | ternary nil $agent.cores | default $agent.cpu | quote }}
              memory: {{ $agent.memory }}
            limits:
              {{- if $agent.exclusiveCores }}
              cpu: {{ quote $agent.cpu }}
              {{- end }}
              memory: {{ $agent.memory }}
          securityContext:
            privileged: true
            runAsUser: 0
            runAsGroup: 0
            readOnlyRootFilesystem: true
          volumeMounts:
            # The folder, since a restart of containerd replaces its socket. Without
            # propagation we would keep other pods' root file systems mounted.
            - name: containerd
              mountPath: {{ dir $agent.containerdSocket | quote }}
              mountPropagation: HostToContainer
            - {name: cgroups, mountPath: /sys/fs/cgroup}
            # containerd opens files here, so the path is the same as on the node.
            - {name: state, mountPath: /run/corelane}
            - {name: ca, mountPath: /etc/corelane/ca, readOnly: true}
            - {name: token, mountPath: /etc/corelane/token, readOnly: true}
            {{- if .Values.tls.secretName }}
            - {name: tls, mountPath: /etc/corelane/tls, readOnly: true}
            {{- end }}
            {{- if .Values.tls.gateways.ca }}
            - {name: gateways, mountPath: /etc/corelane/gateways, readOnly: true}
            {{- end }}
            {{- if .Values.tracing.caConfigMap }}
            - {name: collector, mountPath: /etc/corelane/collector, readOnly: true}
            {{- end }}
        {{- if $agent.exclusiveCores }}
        # It only sleeps. The cores that the kubelet grants it are the functions'.
        - name: hold
          {{- include "corelane.container" . | nindent 10 }}
          command: [/usr/local/bin/corelane-agent, hold]
          resources:
            requests: {cpu: {{ int $agent.cores }}, memory: 32Mi}
            limits: {cpu: {{ int $agent.cores }}, memory: 32Mi}
          {{- include "corelane.unprivileged" . | nindent 10 }}
        {{- end }}
      volumes:
        - name: containerd
          hostPath: {path: {{ dir $agent.containerdSocket | quote }}, type: Directory}
        - name: cgroups
          hostPath: {path: /sys/fs/cgroup, type: Directory}
        - name: state
          hostPath: {path: /run/corelane, type: DirectoryOrCreate}
        # The operator makes it at first start.
        - name: ca
          configMap: {name: {{ $name }}-ca}
        {{- with .Values.tls.secretName }}
        - name: tls
          secret: {secretName: {{ quote . }}, defaultMode: 0400}
        {{- end }}
        {{- if .Values.tls.gateways.ca }}
        - name: gateways
          configMap: {name: {{ $name }}-gateways}
        {{- end }}
        {{- with .Values.tracing.caConfigMap }}
        - name: collector
          configMap: {name: {{ quote . }}}
        {{- end }}
        - name: token
          projected:
            sources:
              - serviceAccountToken:
                  path: token
                  audience: corelane-operator
                  expirationSeconds: 3600
