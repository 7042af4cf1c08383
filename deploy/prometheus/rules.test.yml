# promtool test rules deploy/prometheus/rules.test.yml
rule_files: [rules.yml]
evaluation_interval: 1m
tests:
  - name: writes per turn go from 0.1 to 0.5
    interval: 1m
    input_series:
      - {series: 'afterword_turns_total', values: 0+100x420}
      - {series: 'afterword_store_writes_total', values: 0+10x300 3050+50x119}
    alert_rule_test:
      - {eval_time: 300m, alertname: AfterwordAmplificationRising}
      - eval_time: 400m
        alertname: AfterwordAmplificationRising
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: "Store writes per turn are over twice their usual level."
              runbook: docs/reference/monitoring.md#afterwordamplificationrising

  - name: traffic that grows fivefold is no amplification
    interval: 1m
    input_series:
      - {series: 'afterword_turns_total', values: 0+100x300 30500+500x119}
      - {series: 'afterword_store_writes_total', values: 0+10x300 3050+50x119}
    alert_rule_test:
      - {eval_time: 400m, alertname: AfterwordAmplificationRising}

  - name: windows stop sealing
    interval: 1m
    input_series:
      - {series: 'afterword_turns_total', values: 0+100x200}
      - {series: 'afterword_windows_total{trigger="idle"}', values: 0+5x60 300x140}
    alert_rule_test:
      - {eval_time: 60m, alertname: AfterwordWindowsNotSealing}
      - {eval_time: 120m, alertname: AfterwordWindowsNotSealing}
      - eval_time: 140m
        alertname: AfterwordWindowsNotSealing
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: "Turns arrive, but no window has sealed for over an hour."
              runbook: docs/reference/monitoring.md#afterwordwindowsnotsealing

  - name: repeats alone seal nothing
    interval: 1m
    input_series:
      - {series: 'afterword_turns_total', values: 0+100x200}
      - {series: 'afterword_turns_skipped_total{reason="repeat"}', values: 0+100x200}
    alert_rule_test:
      - {eval_time: 140m, alertname: AfterwordWindowsNotSealing}

  - name: an empty account
    interval: 1m
    input_series:
      - {series: 'afterword_model_paused{reason="quota"}', values: 1x20 0x10}
    alert_rule_test:
      - {eval_time: 5m, alertname: AfterwordExtractionPaused}
      - {eval_time: 25m, alertname: AfterwordExtractionPaused}
      - eval_time: 15m
        alertname: AfterwordExtractionPaused
        exp_alerts:
          - exp_labels: {severity: critical, reason: quota}
            exp_annotations:
              summary: "Extraction is paused: quota."
              runbook: docs/reference/monitoring.md#afterwordextractionpaused

  - name: one tenant's model is down, and another is paused on purpose
    interval: 1m
    input_series:
      - {series: 'afterword_tenant_waiting{stage="extract", tenant="globex", reason="model"}', values: 2x20 0x10}
      - {series: 'afterword_tenant_waiting{stage="extract", tenant="acme", reason="paused"}', values: 1x30}
    alert_rule_test:
      - {eval_time: 5m, alertname: AfterwordTenantWaiting}
      - {eval_time: 25m, alertname: AfterwordTenantWaiting}
      - eval_time: 15m
        alertname: AfterwordTenantWaiting
        exp_alerts:
          - exp_labels: {severity: warning, tenant: globex, reason: model}
            exp_annotations:
              summary: "Records of globex are set aside: model."
              runbook: docs/reference/monitoring.md#afterwordtenantwaiting

  - name: a budget nearly spent, and then raised
    interval: 1m
    input_series:
      - {series: 'afterword_tenant_spend{tenant="globex", unit="dollars"}', values: 1x9 9.5x20}
      - {series: 'afterword_tenant_budget{tenant="globex", unit="dollars"}', values: 10x19 20x10}
    alert_rule_test:
      - {eval_time: 5m, alertname: AfterwordTenantBudget}
      - {eval_time: 25m, alertname: AfterwordTenantBudget}
      - eval_time: 15m
        alertname: AfterwordTenantBudget
        exp_alerts:
          - exp_labels: {severity: warning, tenant: globex, unit: dollars}
            exp_annotations:
              summary: globex has spent 95% of its daily budget in dollars.
              runbook: docs/reference/monitoring.md#afterwordtenantbudget

  - name: the first dead letter of its reason
    interval: 1m
    input_series:
      - {series: 'afterword_dead_letters_total{reason="not_json"}', values: _x20 1x40}
    alert_rule_test:
      - {eval_time: 10m, alertname: AfterwordDeadLetters}
      - {eval_time: 50m, alertname: AfterwordDeadLetters}
      - eval_time: 25m
        alertname: AfterwordDeadLetters
        exp_alerts:
          - exp_labels: {severity: warning, reason: not_json}
            exp_annotations:
              summary: "Records were set aside: not_json."
              runbook: docs/reference/monitoring.md#afterworddeadletters

  - name: a later dead letter
    interval: 1m
    input_series:
      - {series: 'afterword_dead_letters_total{reason="refusal"}', values: 1x40 2x40}
    alert_rule_test:
      - {eval_time: 30m, alertname: AfterwordDeadLetters}
      - {eval_time: 70m, alertname: AfterwordDeadLetters}
      - eval_time: 45m
        alertname: AfterwordDeadLetters
        exp_alerts:
          - exp_labels: {severity: warning, reason: refusal}
            exp_annotations:
              summary: "Records were set aside: refusal."
              runbook: docs/reference/monitoring.md#afterworddeadletters

  - name: a stage stands still
    interval: 1m
    input_series:
      - {series: 'afterword_lag_seconds{stage="extract"}', values: 0+60x90}
      - {series: 'afterword_retention_seconds', values: 6000x90}
    alert_rule_test:
      - {eval_time: 50m, alertname: AfterwordLagNearRetention}
      - eval_time: 70m
        alertname: AfterwordLagNearRetention
        exp_alerts:
          - exp_labels: {severity: critical, stage: extract}
            exp_annotations:
              summary: "The extract stage is behind by over half of the retention."
              runbook: docs/reference/monitoring.md#afterwordlagnearretention

  - name: the last worker goes
    interval: 1m
    input_series:
      - {series: 'up{job="afterword-worker",instance="a"}', values: 0x40}
      - {series: 'up{job="afterword-worker",instance="b"}', values: 1x20 0x20}
    alert_rule_test:
      - {eval_time: 15m, alertname: AfterwordNoWorker}
      - eval_time: 30m
        alertname: AfterwordNoWorker
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: "No worker answers."
              runbook: docs/reference/monitoring.md#afterwordnoworker

  - name: rates per turn
    interval: 1m
    input_series:
      - {series: afterword_turns_total, values: 0+960x10}
      - {series: afterword_store_writes_total, values: 0+120x10}
      - {series: afterword_model_calls_total, values: 0+60x10}
      - {series: afterword_model_tokens_total, values: 0+61440x10}
      - {series: afterword_model_cost_dollars_total, values: 0+15x10}
      - {series: afterword_claims_total, values: 0+240x10}
      - {series: 'afterword_memory_operations_total{operation="add"}', values: 0+120x10}
    promql_expr_test:
      - expr: round(afterword:store_writes_per_turn:rate5m * 64) / 64
        eval_time: 10m
        exp_samples: [{value: 0.125}]
      - expr: round(afterword:model_calls_per_turn:rate5m * 64) / 64
        eval_time: 10m
        exp_samples: [{value: 0.0625}]
      - expr: round(afterword:model_tokens_per_turn:rate5m * 64) / 64
        eval_time: 10m
        exp_samples: [{value: 64}]
      - expr: round(afterword:dollars_per_turn:rate5m * 64) / 64
        eval_time: 10m
        exp_samples: [{value: 0.015625}]
      - expr: round(afterword:claims_per_memory:rate5m * 64) / 64
        eval_time: 10m
        exp_samples: [{value: 2}]
      - expr: round(afterword:claims_proposed:rate5m * 64) / 64
        eval_time: 10m
        exp_samples: [{value: 4}]

  - name: autoscaling follows other tenants' lag while one's model is down and one is over budget
    interval: 1m
    input_series:
      - {series: 'afterword_model_paused{instance="a", reason="outage"}', values: 1x90}
      - {series: 'afterword_lag_records{instance="a", stage="extract"}', values: 90000x90}
      - {series: 'afterword_workable_lag_records{instance="a", stage="extract"}', values: 0x44 900x45}
      - {series: 'afterword_workable_lag_records{instance="b", stage="extract"}', values: 0x44 300x45}
    promql_expr_test:
      - {expr: sum(afterword_workable_lag_records), eval_time: 40m, exp_samples: [{value: 0}]}
      - {expr: sum(afterword_workable_lag_records), eval_time: 50m, exp_samples: [{value: 1200}]}
    alert_rule_test:
      - {eval_time: 40m, alertname: AfterwordWorkersBehind}
      - eval_time: 80m
        alertname: AfterwordWorkersBehind
        exp_alerts:
          - exp_labels: {severity: warning, stage: extract}
            exp_annotations:
              summary: "The extract stage needs more workers."
              runbook: docs/reference/monitoring.md#afterwordworkersbehind

  - name: a large and a small tenant's tokens grow tenfold
    interval: 1m
    input_series:
      - {series: 'afterword_tenant_model_tokens_total{tenant="acme"}', values: 0+1000x300 310000+10000x119}
      - {series: 'afterword_tenant_model_tokens_total{tenant="small"}', values: 0+1x300 310+10x119}
      - {series: 'afterword_tenant_model_tokens_total{tenant="steady"}', values: 0+5000x420}
    alert_rule_test:
      - {eval_time: 300m, alertname: AfterwordTenantSpendRising}
      - eval_time: 400m
        alertname: AfterwordTenantSpendRising
        exp_alerts:
          - exp_labels: {severity: warning, tenant: acme}
            exp_annotations:
              summary: "acme spends over three times its usual tokens."
              runbook: docs/reference/monitoring.md#afterwordtenantspendrising

  - name: only the server's own failures count, and no probe's
    interval: 1m
    input_series:
      - {series: 'afterword_http_request_seconds_count{method="POST", route="/v1/context", status="200"}', values: 0+90x40}
      - {series: 'afterword_http_request_seconds_count{method="POST", route="/v1/context", status="503"}', values: 0x19 10+10x20}
      - {series: 'afterword_http_request_seconds_count{method="POST", route="/v1/search", status="422"}', values: 0+90x40}
      - {series: 'afterword_http_request_seconds_count{method="GET", route="/readyz", status="503"}', values: 0+6x40}
      - {series: 'afterword_mcp_tool_seconds_count{tool="search", outcome="error"}', values: 0+60x40}
    promql_expr_test:
      - expr: afterword:mcp_calls:rate5m
        eval_time: 19m
        exp_samples: [{labels: 'afterword:mcp_calls:rate5m{tool="search", outcome="error"}', value: 1}]
    alert_rule_test:
      - {eval_time: 19m, alertname: AfterwordRequestsFailing}
      - eval_time: 39m
        alertname: AfterwordRequestsFailing
        exp_alerts:
          - exp_labels: {severity: critical, route: /v1/context}
            exp_annotations:
              summary: "10% of requests to /v1/context fail."
              runbook: docs/reference/monitoring.md#afterwordrequestsfailing

  - name: a slow read raises an alert, and a command that waits does not
    interval: 1m
    input_series:
      - {series: 'afterword_http_request_seconds_bucket{method="POST", route="/v1/context", le="0.5"}', values: 0+100x19 1950+50x20}
      - {series: 'afterword_http_request_seconds_bucket{method="POST", route="/v1/context", le="1"}', values: 0+100x40}
      - {series: 'afterword_http_request_seconds_bucket{method="POST", route="/v1/context", le="+Inf"}', values: 0+100x40}
      - {series: 'afterword_http_request_seconds_bucket{method="POST", route="/v1/memories", le="0.5"}', values: 0x40}
      - {series: 'afterword_http_request_seconds_bucket{method="POST", route="/v1/memories", le="1"}', values: 0+100x40}
      - {series: 'afterword_http_request_seconds_bucket{method="POST", route="/v1/memories", le="+Inf"}', values: 0+100x40}
    alert_rule_test:
      - {eval_time: 19m, alertname: AfterwordReadsSlow}
      - eval_time: 39m
        alertname: AfterwordReadsSlow
        exp_alerts:
          - exp_labels: {severity: warning, route: /v1/context}
            exp_annotations:
              summary: "Over a twentieth of requests to /v1/context take more than half a second."
              runbook: docs/reference/monitoring.md#afterwordreadsslow
