# Prometheus alert rules for `rerank serve`. docs/operations.md says what to do about each.
groups:
  - name: rerank
    rules:
      - alert: RerankClusterUnreachable
        expr: sum by (job, instance, reason) (increase(rerank_cluster_errors_total[2m])) > 0
        for: 3m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} gets no reply from the cluster ({{ $labels.reason }})."

      - alert: RerankFailingRequests
        expr: |
          sum by (job, route) (rate(rerank_requests_total{status=~"429|5.."}[5m]))
            / sum by (job, route) (rate(rerank_requests_total[5m])) > 0.01
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "Over 1% of the requests to {{ $labels.route }} get 429 or a server error."

      # Callers get status 200 for a fallback, so nothing else shows it.
      - alert: RerankFallingBack
        expr: |
          sum by (job, stage, reason) (rate(rerank_fallbacks_total{reason!="unreadable-query"}[5m]))
            / on (job) group_left sum by (job) (rate(rerank_outcomes_total[5m])) > 0.05
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Over 5% of the searches go without the {{ $labels.stage }} ({{ $labels.reason }})."

      - alert: RerankQueueing
        expr: |
          histogram_quantile(0.9,
            sum by (job, le) (rate(rerank_stage_seconds_bucket{stage="queue"}[5m]))) > 0.1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "One search in ten waits over 100 ms for the model."

      - alert: RerankReloadFailed
        expr: increase(rerank_reloads_total{outcome="failed"}[30m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} could not reload, and serves its old models."

      - alert: RerankMixedModels
        expr: count by (job) (sum by (job, model, profile) (rerank_workers{role="current"}) > 0) > 1
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "The workers do not all serve the same model and profile."
