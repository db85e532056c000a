# promtool test rules ops/monitoring/alerts.test.yaml
rule_files: [alerts.yaml]
tests:
  - name: a healthy gateway raises nothing, and each fault raises its alert
    interval: 1m
    input_series:
      - {series: gateway_append_failures_total, values: 0x20 1+1x30}
      - {series: gateway_log_halted, values: 0x50}
      - {series: gateway_checkpoint_lag_seconds, values: 1x20 60+60x30}
      - {series: gateway_log_verification_ok, values: 1x20 0x30}
      - {series: 'gateway_retrievals_total{route="expanded"}', values: 0+10x50}
      - {series: 'gateway_retrievals_total{route="fallback"}', values: 0+1x20 30+10x30}
    promql_expr_test:
      - {expr: ALERTS, eval_time: 19m, exp_samples: []}
      - expr: sum by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 45m
        exp_samples:
          - {labels: '{alertname="GatewayLoggingFails"}', value: 1}
          - {labels: '{alertname="GatewayCheckpointIsOld"}', value: 1}
          - {labels: '{alertname="GatewayVerificationFailed"}', value: 1}
          - {labels: '{alertname="GatewayFallbackRateIsHigh"}', value: 1}
