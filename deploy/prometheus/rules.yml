# They assume one deployment per Prometheus, with its workers in the job `afterword-worker`.
groups:
  - name: afterword-rates
    rules:
      - record: afterword:turns:rate5m
        expr: sum(rate(afterword_turns_total[5m]))
      - record: afterword:store_writes_per_turn:rate5m
        expr: sum(rate(afterword_store_writes_total[5m])) / (afterword:turns:rate5m > 0)
      - record: afterword:store_writes_per_turn:rate1h
        expr: sum(rate(afterword_store_writes_total[1h])) / (sum(rate(afterword_turns_total[1h])) > 0)
      - record: afterword:model_calls_per_turn:rate5m
        expr: sum(rate(afterword_model_calls_total[5m])) / (afterword:turns:rate5m > 0)
      - record: afterword:model_tokens_per_turn:rate5m
        expr: sum(rate(afterword_model_tokens_total[5m])) / (afterword:turns:rate5m > 0)
      - record: afterword:dollars_per_turn:rate5m
        expr: sum(rate(afterword_model_cost_dollars_total[5m])) / (afterword:turns:rate5m > 0)
      - record: afterword:claims_per_memory:rate5m
        expr: >
          sum(rate(afterword_claims_total[5m]))
          / (sum(rate(afterword_memory_operations_total{operation="add"}[5m])) > 0)
      - record: afterword:claims_proposed:rate5m
        expr: sum(rate(afterword_claims_total[5m])) + (sum(rate(afterword_claims_refused_total[5m])) or vector(0))
      - record: afterword:requests:rate5m
        expr: >
          sum by (method, route, status) (
            rate(afterword_http_request_seconds_count{route!~"/healthz|/readyz|/metrics"}[5m])
          )
      - record: afterword:request_seconds:p95
        expr: >
          histogram_quantile(
            0.95, sum by (method, route, le) (rate(afterword_http_request_seconds_bucket{route=~"/v1/.*|/mcp"}[5m]))
          )
      - record: afterword:mcp_calls:rate5m
        expr: sum by (tool, outcome) (rate(afterword_mcp_tool_seconds_count[5m]))
      - record: afterword:tenant_tokens:rate1h
        expr: sum by (tenant) (rate(afterword_tenant_model_tokens_total[1h]))

  - name: afterword-alerts
    rules:
      - alert: AfterwordAmplificationRising
        expr: >
          afterword:store_writes_per_turn:rate1h
          > 2 * avg_over_time(afterword:store_writes_per_turn:rate1h[1d] offset 2h)
          and afterword:turns:rate5m > 0.1
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: Store writes per turn are over twice their usual level.
          runbook: docs/reference/monitoring.md#afterwordamplificationrising

      # Longer than the default WINDOW_SECONDS, after which every window must have sealed.
      - alert: AfterwordWindowsNotSealing
        expr: >
          (sum(increase(afterword_turns_total[5m] offset 65m)) > 0)
          > (sum(increase(afterword_turns_skipped_total{reason="repeat"}[70m])) or vector(0))
          unless sum(increase(afterword_windows_total[70m])) > 0
        labels: {severity: critical}
        annotations:
          summary: Turns arrive, but no window has sealed for over an hour.
          runbook: docs/reference/monitoring.md#afterwordwindowsnotsealing

      - alert: AfterwordExtractionPaused
        expr: max by (reason) (afterword_model_paused) == 1
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: "Extraction is paused: {{ $labels.reason }}."
          runbook: docs/reference/monitoring.md#afterwordextractionpaused

      # A tenant that was paused on purpose raises nothing, until its lag nears the retention.
      - alert: AfterwordTenantWaiting
        expr: max by (tenant, reason) (afterword_tenant_waiting{reason!="paused"}) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Records of {{ $labels.tenant }} are set aside: {{ $labels.reason }}."
          runbook: docs/reference/monitoring.md#afterwordtenantwaiting

      # It also fires for a tenant that goes on with the built-in extractor, and so never waits.
      - alert: AfterwordTenantBudget
        expr: max by (tenant, unit) (afterword_tenant_spend / afterword_tenant_budget) >= 0.9
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.tenant }} has spent {{ $value | humanizePercentage }} of its daily budget in {{ $labels.unit }}."
          runbook: docs/reference/monitoring.md#afterwordtenantbudget

      # A reason's series starts at its first letter, so `increase` alone would miss that one.
      - alert: AfterwordDeadLetters
        expr: >
          sum by (reason) (
            increase(afterword_dead_letters_total[15m]) > 0
            or afterword_dead_letters_total unless afterword_dead_letters_total offset 15m
          )
        labels: {severity: warning}
        annotations:
          summary: "Records were set aside: {{ $labels.reason }}."
          runbook: docs/reference/monitoring.md#afterworddeadletters

      - alert: AfterwordLagNearRetention
        expr: max by (stage) (afterword_lag_seconds / on (job, instance) group_left afterword_retention_seconds) > 0.5
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: "The {{ $labels.stage }} stage is behind by over half of the retention."
          runbook: docs/reference/monitoring.md#afterwordlagnearretention

      - alert: AfterwordWorkersBehind
        expr: sum by (stage) (afterword_workable_lag_records) > 1000
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "The {{ $labels.stage }} stage needs more workers."
          runbook: docs/reference/monitoring.md#afterwordworkersbehind

      # Only a tenant with a tenth of all tokens, since small ones swing widely.
      - alert: AfterwordTenantSpendRising
        expr: >
          afterword:tenant_tokens:rate1h > 3 * avg_over_time(afterword:tenant_tokens:rate1h[1d] offset 2h)
          and afterword:tenant_tokens:rate1h > scalar(sum(afterword:tenant_tokens:rate1h)) / 10
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.tenant }} spends over three times its usual tokens."
          runbook: docs/reference/monitoring.md#afterwordtenantspendrising

      - alert: AfterwordRequestsFailing
        expr: >
          sum by (route) (afterword:requests:rate5m{status=~"5.."}) / sum by (route) (afterword:requests:rate5m) > 0.05
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: "{{ $value | humanizePercentage }} of requests to {{ $labels.route }} fail."
          runbook: docs/reference/monitoring.md#afterwordrequestsfailing

      - alert: AfterwordReadsSlow
        expr: max by (route) (afterword:request_seconds:p95{route=~"/v1/context|/v1/search"}) > 0.5
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Over a twentieth of requests to {{ $labels.route }} take more than half a second."
          runbook: docs/reference/monitoring.md#afterwordreadsslow

      - alert: AfterwordNoWorker
        expr: absent(up{job="afterword-worker"} == 1)
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: No worker answers.
          runbook: docs/reference/monitoring.md#afterwordnoworker
