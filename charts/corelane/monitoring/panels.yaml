# The dashboard's rows. templates/dashboard.yaml lays them out, and fills in $NODE and $FUNCTION.
# Each query is under its legend.
- title: Calls
  panels:
    - title: Calls by outcome
      unit: reqps
      queries:
        "{{outcome}}": sum by (outcome) (rate(corelane_calls_total{$FUNCTION}[$__rate_interval])) > 0
    - title: The busiest functions
      unit: reqps
      queries:
        "{{function}}": topk(10, sum by (function) (rate(corelane_calls_total{$FUNCTION}[$__rate_interval])))
    - title: The slowest functions, 99th percentile
      unit: s
      queries:
        "{{function}}": topk(10, histogram_quantile(0.99, sum by (function, le) (rate(corelane_call_duration_seconds_bucket{$FUNCTION}[$__rate_interval]))) >= 0)
    - title: Where a call's time goes, on average
      unit: s
      queries:
        "{{phase}}": sum by (phase) (rate(corelane_call_phase_seconds_total{$FUNCTION}[$__rate_interval])) / scalar(sum(rate(corelane_call_duration_seconds_count{$FUNCTION}[$__rate_interval])))
- title: Scheduling, for all functions
  panels:
    - title: A call's parts, 99th percentile
      unit: s
      queries:
        queue: histogram_quantile(0.99, sum by (le) (rate(corelane_call_queue_seconds_bucket{$NODE}[$__rate_interval])))
        cold start: histogram_quantile(0.99, sum by (le) (rate(corelane_call_cold_start_seconds_bucket{$NODE}[$__rate_interval])))
        run: histogram_quantile(0.99, sum by (le) (rate(corelane_call_run_seconds_bucket{$NODE}[$__rate_interval])))
        paused: histogram_quantile(0.99, sum by (le) (rate(corelane_call_paused_seconds_bucket{$NODE}[$__rate_interval])))
    - title: Stretch, the whole time over the running time
      unit: none
      queries:
        median: histogram_quantile(0.5, sum by (le) (rate(corelane_call_stretch_ratio_bucket{$NODE}[$__rate_interval])))
        99th percentile: histogram_quantile(0.99, sum by (le) (rate(corelane_call_stretch_ratio_bucket{$NODE}[$__rate_interval])))
    - title: Running time over its estimate
      unit: none
      queries:
        10th percentile: histogram_quantile(0.1, sum by (le) (rate(corelane_call_estimate_ratio_bucket{$NODE}[$__rate_interval])))
        90th percentile: histogram_quantile(0.9, sum by (le) (rate(corelane_call_estimate_ratio_bucket{$NODE}[$__rate_interval])))
    - title: Errors by reason
      unit: reqps
      queries:
        "{{reason}}": sum by (reason) (rate(corelane_call_errors_total{$NODE}[$__rate_interval]))
- title: Cores and queues
  panels:
    - title: Busy cores
      unit: percentunit
      queries:
        "{{node}}": corelane_busy_cores{$NODE} / corelane_cores{$NODE}
    - title: Calls in hand
      unit: short
      queries:
        waiting: sum(corelane_waiting_calls{$NODE})
        running or paused: sum(corelane_running_calls{$NODE})
    - title: Time to empty the queue
      unit: s
      queries:
        "{{node}}": corelane_queued_work_core_seconds{$NODE} / corelane_cores{$NODE}
    - title: Calls moved between nodes
      unit: reqps
      queries:
        "{{event}}": sum by (event) (rate(corelane_moved_calls_total{$NODE}[$__rate_interval]))
- title: The pool
  panels:
    - title: Memory
      unit: bytes
      queries:
        pool: sum(corelane_memory_pool_bytes{$NODE})
        used: sum(corelane_memory_pool_used_bytes{$NODE})
        lacking: sum(corelane_unmet_memory_bytes{$NODE})
    - title: Sandboxes
      unit: short
      queries:
        "{{state}}": sum by (state) (corelane_sandboxes{$NODE})
    - title: Starts
      unit: ops
      queries:
        "{{outcome}}": sum by (outcome) (rate(corelane_sandbox_starts_total{$NODE}[$__rate_interval]))
- title: The operator
  panels:
    - title: Functions by readiness
      unit: short
      queries:
        "{{ready}}": sum by (ready) (corelane_operator_functions)
    - title: Leaders and agents
      unit: short
      queries:
        leaders: sum(corelane_operator_leader)
        connected agents: sum(corelane_operator_agents)
        cut-off agents: sum(1 - corelane_operator_connected)
    - title: Failed requests to the API server
      unit: reqps
      queries:
        "{{action}}": sum by (action) (rate(corelane_operator_errors_total[$__rate_interval]))
    - title: Time until a certificate expires
      unit: s
      queries:
        "{{certificate}}": min by (certificate) (corelane_certificate_expiry_timestamp_seconds{certificate!="authority"}) - time()
