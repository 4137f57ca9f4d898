# templates/alerts.yaml fills in the words with a dollar sign and capitals.
- alert: CorelaneAgentDown
  expr: up{$AGENT} == 0
  for: 10m
  labels: {severity: warning}
  annotations:
    summary: The agent on {{ $labels.node }} cannot be scraped.
    description: Unless it is finishing long calls before it stops, run `kubectl corelane doctor`.
- alert: CorelaneAgentDisconnected
  expr: corelane_operator_connected{$AGENT} == 0
  for: 10m
  labels: {severity: warning}
  annotations:
    summary: The agent on {{ $labels.node }} has no link to the operator.
    description: It serves its last configuration until its certificate expires. Its log says why.
- alert: CorelaneNoLeader
  expr: absent(corelane_operator_leader{$OPERATOR} == 1)
  for: 10m
  labels: {severity: warning}
  annotations:
    summary: No operator leads.
    description: Calls go on, but changes to Functions do not apply and no certificate is renewed.
- alert: CorelaneOperatorErrors
  expr: increase(corelane_operator_errors_total{$OPERATOR}[5m]) > 5
  for: 15m
  labels: {severity: warning}
  annotations:
    summary: Requests of {{ $labels.pod }} to the API server keep failing.
    description: The operator's log says which, and why.
- alert: CorelaneCertificateExpiring
  expr: |
    (
      corelane_certificate_expiry_timestamp_seconds{$AGENT}
      or corelane_certificate_expiry_timestamp_seconds{$OPERATOR}
    ) - time() < $LIFETIME / 3
  for: 5m
  labels: {severity: critical}
  annotations:
    summary: The {{ $labels.certificate }} certificate of {{ $labels.pod }} is not being renewed.
    description: New connections fail once it expires. Check the operator, or your tls.secretName.
- alert: CorelaneRefusingCalls
  expr: |
    sum by (namespace, node) (rate(corelane_calls_total{$AGENT, outcome="overloaded"}[5m]))
    / sum by (namespace, node) (rate(corelane_calls_total{$AGENT}[5m])) > 0.01
  for: 10m
  labels: {severity: warning}
  annotations:
    summary: "{{ $labels.node }} refuses {{ $value | humanizePercentage }} of its calls for lack of room."
    description: Add nodes or cores. `kubectl corelane top -A` shows what fills the queue.
- alert: CorelaneBacklog
  expr: corelane_queued_work_core_seconds{$AGENT} / corelane_cores{$AGENT} > 60
  for: 10m
  labels: {severity: warning}
  annotations:
    summary: The queue on {{ $labels.node }} would take {{ $value | humanizeDuration }} to empty.
    description: Add nodes or cores. `kubectl corelane top -A` shows what fills the queue.
- alert: CorelanePoolTooSmall
  expr: corelane_unmet_memory_bytes{$AGENT} > 0
  for: 15m
  labels: {severity: warning}
  annotations:
    summary: Calls on {{ $labels.node }} wait for memory.
    description: Raise agent.memory or the policy's memoryPool, or lower the functions' memory.
- alert: CorelaneFunctionFailing
  expr: |
    sum by (namespace, function) (
      rate(corelane_calls_total{$AGENT, outcome=~"failed|timeout|unavailable"}[5m])
    ) / sum by (namespace, function) (rate(corelane_calls_total{$AGENT}[5m])) > 0.05
  for: 10m
  labels: {severity: warning}
  annotations:
    summary: "{{ $value | humanizePercentage }} of the calls to {{ $labels.function }} get no answer from it."
    description: It crashes, times out or cannot start. See its status and `kubectl corelane logs`.
- alert: CorelaneFunctionsNotReady
  expr: corelane_operator_functions{$OPERATOR, ready="false"} > 0
  for: 30m
  labels: {severity: info}
  annotations:
    summary: The latest revision of {{ $value }} Functions does not start.
    description: "`kubectl get functions --all-namespaces` shows which."
