groups:
  - name: hyde-gateway
    rules:
      - alert: GatewayLoggingFails
        expr: sum(increase(gateway_append_failures_total[5m])) > 0 or max(gateway_log_halted) > 0
        labels: {severity: critical}
        annotations:
          summary: Traces can't be written, so retrievals are refused. Run `gateway doctor`.
      - alert: GatewayCheckpointIsOld
        expr: max(gateway_checkpoint_lag_seconds) > 30
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: Entries are waiting for a checkpoint. Check GATEWAY_CHECKPOINTS_DIR.
      - alert: GatewayVerificationFailed
        expr: min(gateway_log_verification_ok) == 0
        labels: {severity: critical}
        annotations:
          summary: The log or a table doesn't verify. `gateway audit verify` names the entry.
      - alert: GatewayFallbackRateIsHigh
        expr: |
          sum(rate(gateway_retrievals_total{route="fallback"}[10m]))
            / sum(rate(gateway_retrievals_total{route=~"fallback|expanded"}[10m])) > 0.2
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Over a fifth of expansions fall back. gateway_fallbacks_total has the cause.
