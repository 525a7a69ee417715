# Each alert fires for the instance "bad", and stays quiet for "good", which is much like it.
rule_files: [../../../../packaging/examples/cloud-nodes/alerts.yml]
evaluation_interval: 1m
tests:
  - interval: 1m
    input_series:
      - {series: 'up{job="cloud-nodes", instance="bad"}', values: 0x30}
      - {series: 'up{job="cloud-nodes", instance="good"}', values: 1x27 0x2}
      - {series: 'cloud_nodes_healthy{instance="bad"}', values: 0x30}
      - {series: 'cloud_nodes_healthy{instance="good"}', values: 1x24 0x5}
      - {series: 'cloud_nodes_last_pass_timestamp_seconds{instance="bad"}', values: 0x30}
      - {series: 'cloud_nodes_last_pass_timestamp_seconds{instance="good"}', values: 0+50x30}
      - {series: 'cloud_nodes_ended_total{instance="bad", reason="lost"}', values: 0+1x30}
      - {series: 'cloud_nodes_ended_total{instance="good", reason="lost"}', values: 0x20 1x9}
      - {series: 'cloud_nodes_ended_total{instance="good", reason="idle"}', values: 0+1x30}
    promql_expr_test:
      - eval_time: 30m
        expr: count by (alertname, instance) (ALERTS{alertstate="firing"})
        exp_samples:
          - {labels: '{alertname="CloudNodesDown", instance="bad"}', value: 1}
          - {labels: '{alertname="CloudNodesUnhealthy", instance="bad"}', value: 1}
          - {labels: '{alertname="CloudNodesStalled", instance="bad"}', value: 1}
          - {labels: '{alertname="CloudNodesBeingLost", instance="bad"}', value: 1}
