# For `promtool test rules`: each alert fires on its own fault, and none on a healthy service.
rule_files: [../../configs/alerts.yml]
tests:
  - name: healthy
    interval: 1m
    input_series:
      - {series: 'rerank_cluster_errors_total{job="r",reason="timeout"}', values: 0x10 1x30}
      - {series: 'rerank_requests_total{job="r",route="search",status="200"}', values: 0+1000x40}
      - {series: 'rerank_requests_total{job="r",route="search",status="429"}', values: 0+1x40}
      - {series: 'rerank_outcomes_total{job="r",outcome="reranked"}', values: 0+1000x40}
      - {series: 'rerank_fallbacks_total{job="r",stage="model",reason="timeout"}', values: 0+10x40}
      - {series: 'rerank_stage_seconds_bucket{job="r",stage="queue",le="0.1"}', values: 0+99x40}
      - {series: 'rerank_stage_seconds_bucket{job="r",stage="queue",le="+Inf"}', values: 0+100x40}
      - {series: 'rerank_reloads_total{job="r",outcome="failed"}', values: 0x40}
      - {series: 'rerank_workers{job="r",role="current",model="old"}', values: 0x40}
      - {series: 'rerank_workers{job="r",role="current",model="new"}', values: 2x40}
    promql_expr_test:
      - {expr: 'ALERTS{alertstate="firing"}', eval_time: 14m, exp_samples: []}
      - {expr: ALERTS, eval_time: 35m, exp_samples: []}
  - name: failing
    interval: 1m
    input_series:
      - {series: 'rerank_cluster_errors_total{job="r",reason="timeout"}', values: 0+1x40}
      - {series: 'rerank_requests_total{job="r",route="search",status="200"}', values: 0+1000x40}
      - {series: 'rerank_requests_total{job="r",route="search",status="502"}', values: 0+50x40}
      - {series: 'rerank_outcomes_total{job="r",outcome="reranked"}', values: 0+1000x40}
      - {series: 'rerank_fallbacks_total{job="r",stage="encoder",reason="timeout"}', values: 0+90x40}
      - {series: 'rerank_stage_seconds_bucket{job="r",stage="queue",le="0.1"}', values: 0+50x40}
      - {series: 'rerank_stage_seconds_bucket{job="r",stage="queue",le="0.5"}', values: 0+100x40}
      - {series: 'rerank_stage_seconds_bucket{job="r",stage="queue",le="+Inf"}', values: 0+100x40}
      - {series: 'rerank_reloads_total{job="r",outcome="failed"}', values: 0x20 1x20}
      - {series: 'rerank_workers{job="r",role="current",model="old"}', values: 1x40}
      - {series: 'rerank_workers{job="r",role="current",model="new"}', values: 1x40}
    promql_expr_test:
      - expr: count(ALERTS{alertstate="firing"})
        eval_time: 35m
        exp_samples: [{labels: "{}", value: 6}]
