# For `promtool test rules`: a line that is well raises no alert, and one on which all goes wrong raises each.
rule_files: [../../docs/alerts.yml]
tests:
  - interval: 1m
    input_series:
      - {series: 'up{job="culler", instance="well"}', values: 1x30}
      - {series: 'culler_state{instance="well", state="fault"}', values: 0x30}
      - {series: 'culler_state{instance="well", state="sorting"}', values: 1x30}
      - {series: 'culler_fruit_total{instance="well", fate="rejected"}', values: 0+50x30}
      - {series: 'culler_fruit_total{instance="well", fate="missed"}', values: 0x30}
      - {series: 'culler_lane_fruit_total{instance="well", lane="1", fate="passed"}', values: 0+950x30}
      - {series: 'culler_lane_fruit_total{instance="well", lane="1", fate="rejected"}', values: 0+50x30}
      - {series: 'culler_latency_seconds_bucket{instance="well", le="0.5"}', values: 0+1800x30}
      - {series: 'culler_latency_seconds_bucket{instance="well", le="+Inf"}', values: 0+1800x30}
      - {series: 'culler_latency_budget_seconds{instance="well"}', values: 1x30}
      - {series: 'culler_valve_cycles_total{instance="well", output="1"}', values: 0+50x30}

      - {series: 'up{job="culler", instance="ill"}', values: 0x30}
      - {series: 'culler_state{instance="ill", state="fault"}', values: 1x30}
      - {series: 'culler_concern{instance="ill", part="camera", state="degraded"}', values: 1x30}
      - {series: 'culler_fruit_total{instance="ill", fate="rejected"}', values: 0+50x30}
      - {series: 'culler_fruit_total{instance="ill", fate="missed"}', values: 0+5x30}
      - {series: 'culler_lane_fruit_total{instance="ill", lane="1", fate="passed"}', values: 0+50x30}
      - {series: 'culler_lane_fruit_total{instance="ill", lane="1", fate="rejected"}', values: 0+50x30}
      - {series: 'culler_latency_seconds_bucket{instance="ill", le="0.5"}', values: 0+1800x30}
      - {series: 'culler_latency_seconds_bucket{instance="ill", le="+Inf"}', values: 0+1800x30}
      - {series: 'culler_latency_budget_seconds{instance="ill"}', values: 0.55x30}
      - {series: 'culler_valve_cycles_total{instance="ill", output="1"}', values: 60000000x30}
    promql_expr_test:
      - expr: count by (instance) (ALERTS{alertstate="firing"})
        eval_time: 25m
        exp_samples: [{labels: '{instance="ill"}', value: 7}]
