# promtool test rules alerts_test.yml
# Each alert is seen to fire, and to stay quiet in the case most like it.
rule_files: [alerts.yml]
evaluation_interval: 1m

tests:
  - name: a restart is not an outage, and other jobs are not ours
    interval: 1m
    input_series:
      - {series: 'up{job="lsf-dispatch", instance="a"}', values: 1 0 0 1 0x10}
      - {series: 'up{job="node", instance="b"}', values: 0x14}
    promql_expr_test:
      - eval_time: 8m
        expr: count by (alertname, instance) (ALERTS{alertstate="firing"})
        exp_samples: []
      - eval_time: 9m
        expr: count by (alertname, instance) (ALERTS{alertstate="firing"})
        exp_samples:
          - {labels: '{alertname="LSFDispatchDown", instance="a"}', value: 1}

  - name: a standby is fine while another is active
    interval: 1m
    input_series:
      - {series: 'lsf_dispatch_standby{instance="a", job="lsf-dispatch"}', values: 1x30}
      - {series: 'lsf_dispatch_standby{instance="b", job="lsf-dispatch"}', values: 0x9 1x20}
    promql_expr_test:
      - eval_time: 14m
        expr: count by (alertname, instance) (ALERTS{alertstate="firing"})
        exp_samples: []
      - eval_time: 15m
        expr: count by (alertname, instance) (ALERTS{alertstate="firing"})
        exp_samples:
          - {labels: '{alertname="LSFDispatchNoneActive"}', value: 1}

  - name: a standby that is cut off from the database is not fine, unless briefly
    interval: 1m
    input_series:
      - {series: 'lsf_dispatch_lock_unreachable{instance="a"}', values: 1x10}
      - {series: 'lsf_dispatch_lock_unreachable{instance="b"}', values: 1x3 0x6}
    promql_expr_test:
      - eval_time: 5m
        expr: count by (alertname, instance) (ALERTS{alertstate="firing"})
        exp_samples:
          - {labels: '{alertname="LSFDispatchLockUnreachable", instance="a"}', value: 1}

  - name: each problem raises one alert, after its own time
    interval: 1m
    input_series:
      - {series: 'lsf_dispatch_problem{instance="a", reason="scheduler_down"}', values: 1x20}
      - {series: 'lsf_dispatch_problem{instance="b", reason="upstream_down"}', values: 1x20}
      - {series: 'lsf_dispatch_problem{instance="c", reason="site_fault"}', values: 1x20}
      - {series: 'lsf_dispatch_problem{instance="d", reason="jobs_dying"}', values: 1x20}
      - {series: 'lsf_dispatch_problem{instance="e", reason="jobs_vanished"}', values: 1x20}
      - {series: 'lsf_dispatch_problem{instance="f", reason="scheduler_down"}', values: 1x7 0x12}
    promql_expr_test:
      - eval_time: 4m
        expr: count by (alertname, instance) (ALERTS{alertstate="firing"})
        exp_samples: []
      - eval_time: 5m
        expr: count by (alertname, instance) (ALERTS{alertstate="firing"})
        exp_samples:
          - {labels: '{alertname="LSFDispatchSiteFault", instance="c"}', value: 1}
          - {labels: '{alertname="LSFDispatchJobsDying", instance="d"}', value: 1}
      - eval_time: 15m
        expr: count by (alertname, instance) (ALERTS{alertstate="firing"})
        exp_samples:
          - {labels: '{alertname="LSFDispatchSchedulerDown", instance="a"}', value: 1}
          - {labels: '{alertname="LSFDispatchUpstreamDown", instance="b"}', value: 1}
          - {labels: '{alertname="LSFDispatchSiteFault", instance="c"}', value: 1}
          - {labels: '{alertname="LSFDispatchJobsDying", instance="d"}', value: 1}
          - {labels: '{alertname="LSFDispatchUnhealthy", instance="e"}', value: 1}

  - name: a pause matters only on the active dispatcher
    interval: 1m
    input_series:
      - {series: 'lsf_dispatch_paused{instance="a"}', values: 1x250}
      - {series: 'lsf_dispatch_standby{instance="a"}', values: 0x250}
      - {series: 'lsf_dispatch_paused{instance="b"}', values: 1x250}
      - {series: 'lsf_dispatch_standby{instance="b"}', values: 1x250}
    promql_expr_test:
      - eval_time: 239m
        expr: count by (alertname, instance) (ALERTS{alertstate="firing"})
        exp_samples: []
      - eval_time: 240m
        expr: count by (alertname, instance) (ALERTS{alertstate="firing"})
        exp_samples:
          - {labels: '{alertname="LSFDispatchLeftPaused", instance="a"}', value: 1}

  - name: a bad file that is soon mended raises nothing
    interval: 1m
    input_series:
      - {series: 'lsf_dispatch_reload_failed{instance="a"}', values: 1x15}
      - {series: 'lsf_dispatch_reload_failed{instance="b"}', values: 1x5 0x10}
    promql_expr_test:
      - eval_time: 10m
        expr: count by (alertname, instance) (ALERTS{alertstate="firing"})
        exp_samples:
          - {labels: '{alertname="LSFDispatchReloadFailed", instance="a"}', value: 1}

  - name: a held job is stuck, and one on a busy cluster is not
    interval: 1m
    input_series:
      - {series: 'lsf_dispatch_containers{instance="a", state="locked", reason="job_held"}', values: 2x70}
      - {series: 'lsf_dispatch_containers{instance="b", state="locked", reason="cluster_busy"}', values: 500x70}
    promql_expr_test:
      - eval_time: 59m
        expr: count by (alertname, instance) (ALERTS{alertstate="firing"})
        exp_samples: []
      - eval_time: 60m
        expr: count by (alertname, instance) (ALERTS{alertstate="firing"})
        exp_samples:
          - {labels: '{alertname="LSFDispatchStuck", instance="a"}', value: 1}

  - name: a long wait is no news during a pause
    interval: 1m
    input_series:
      - {series: 'lsf_dispatch_oldest_wait_seconds{instance="a"}', values: 86000+60x30}
      - {series: 'lsf_dispatch_paused{instance="a"}', values: 0x30}
      - {series: 'lsf_dispatch_oldest_wait_seconds{instance="b"}', values: 90000x30}
      - {series: 'lsf_dispatch_paused{instance="b"}', values: 1x30}
    promql_expr_test:
      - eval_time: 20m
        expr: count by (alertname, instance) (ALERTS{alertstate="firing"})
        exp_samples: []
      - eval_time: 25m
        expr: count by (alertname, instance) (ALERTS{alertstate="firing"})
        exp_samples:
          - {labels: '{alertname="LSFDispatchLongWait", instance="a"}', value: 1}

  - name: an avoided host is reported for an hour
    interval: 1m
    input_series:
      - {series: 'lsf_dispatch_host_avoidances_total{instance="a"}', values: 0x4 1x80}
    promql_expr_test:
      - eval_time: 4m
        expr: count by (alertname, instance) (ALERTS{alertstate="firing"})
        exp_samples: []
      - eval_time: 6m
        expr: count by (alertname, instance) (ALERTS{alertstate="firing"})
        exp_samples:
          - {labels: '{alertname="LSFDispatchHostAvoided", instance="a"}', value: 1}
      - eval_time: 70m
        expr: count by (alertname, instance) (ALERTS{alertstate="firing"})
        exp_samples: []

  - name: lost jobs count, and the users' own failures do not
    interval: 1m
    input_series:
      - {series: 'lsf_dispatch_deaths_total{instance="a", cause="host_lost"}', values: 0x9 3x20}
      - {series: 'lsf_dispatch_deaths_total{instance="a", cause="vanished"}', values: 0x19 3x10}
      - {series: 'lsf_dispatch_deaths_total{instance="b", cause="exit_code"}', values: 0+10x30}
    promql_expr_test:
      - eval_time: 15m
        expr: count by (alertname, instance) (ALERTS{alertstate="firing"})
        exp_samples: []
      - eval_time: 25m
        expr: count by (alertname, instance) (ALERTS{alertstate="firing"})
        exp_samples:
          - {labels: '{alertname="LSFDispatchJobsLost", instance="a"}', value: 1}

  - name: kills that fail in an outage are part of the outage
    interval: 1m
    input_series:
      - {series: 'lsf_dispatch_command_failures_total{instance="a", command="kill"}', values: 0+2x30}
      - {series: 'lsf_dispatch_healthy{instance="a"}', values: 1x30}
      - {series: 'lsf_dispatch_command_failures_total{instance="b", command="kill"}', values: 0+2x30}
      - {series: 'lsf_dispatch_healthy{instance="b"}', values: 0x30}
    promql_expr_test:
      - eval_time: 15m
        expr: count by (alertname, instance) (ALERTS{alertstate="firing"})
        exp_samples: []
      - eval_time: 25m
        expr: count by (alertname, instance) (ALERTS{alertstate="firing"})
        exp_samples:
          - {labels: '{alertname="LSFDispatchKillsFailing", instance="a"}', value: 1}

  - name: slow is measured in the site's own poll interval
    interval: 1m
    input_series:
      - {series: 'lsf_dispatch_command_duration_seconds_bucket{instance="a", command="list", le="30"}', values: 0x40}
      - {series: 'lsf_dispatch_command_duration_seconds_bucket{instance="a", command="list", le="60"}', values: 0+1x40}
      - {series: 'lsf_dispatch_command_duration_seconds_bucket{instance="a", command="list", le="+Inf"}', values: 0+1x40}
      - {series: 'lsf_dispatch_command_duration_seconds_bucket{instance="b", command="list", le="30"}', values: 0x40}
      - {series: 'lsf_dispatch_command_duration_seconds_bucket{instance="b", command="list", le="60"}', values: 0+1x40}
      - {series: 'lsf_dispatch_command_duration_seconds_bucket{instance="b", command="list", le="+Inf"}', values: 0+1x40}
      - {series: 'lsf_dispatch_poll_interval_seconds{instance="a"}', values: 10x40}
      - {series: 'lsf_dispatch_poll_interval_seconds{instance="b"}', values: 60x40}
    promql_expr_test:
      - eval_time: 25m
        expr: count by (alertname, instance) (ALERTS{alertstate="firing"})
        exp_samples: []
      - eval_time: 35m
        expr: count by (alertname, instance) (ALERTS{alertstate="firing"})
        exp_samples:
          - {labels: '{alertname="LSFDispatchSlowScheduler", instance="a"}', value: 1}
