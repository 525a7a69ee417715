# Prometheus alert rules for lsf-dispatch. They expect one scrape job for each
# cluster, with a name that begins "lsf-dispatch". See docs/monitoring.md,
# and docs/runbook.md for what to do about each.
groups:
  - name: lsf-dispatch
    rules:
      - alert: LSFDispatchDown
        expr: up{job=~"lsf-dispatch.*"} == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "The dispatcher at {{ $labels.instance }} cannot be scraped."
          action: Read `journalctl -u lsf-dispatch`. If it is running, check the scrape's token. Its jobs carry on meanwhile.

      - alert: LSFDispatchNoneActive
        expr: min by (job) (lsf_dispatch_standby) == 1
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: Every dispatcher is a standby, so none of them starts work.
          action: Check that PostgreSQL answers, and that arvados-dispatch-lsf does not hold the cluster lock.

      - alert: LSFDispatchLockUnreachable
        expr: lsf_dispatch_lock_unreachable == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The standby at {{ $labels.instance }} cannot reach the cluster lock's database, so it cannot take over."
          action: Run `lsf-dispatch check` on that host, which gives PostgreSQL's words.

      - alert: LSFDispatchSchedulerDown
        expr: lsf_dispatch_problem{reason="scheduler_down"} == 1
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: LSF does not answer.
          action: Run `lsf-dispatch status` for LSF's words, and check mbatchd. Nothing is cancelled, and work resumes by itself.

      - alert: LSFDispatchUpstreamDown
        expr: lsf_dispatch_problem{reason="upstream_down"} == 1
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: The upstream does not answer.
          action: Run `lsf-dispatch status` for the error. Check Arvados's controller and the token, or the built-in queue's disk.

      - alert: LSFDispatchSiteFault
        expr: lsf_dispatch_problem{reason="site_fault"} == 1
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: A setting makes LSF refuse jobs.
          action: Run `lsf-dispatch check`, mend what it names, and reload. The queue is kept.

      - alert: LSFDispatchJobsDying
        expr: lsf_dispatch_problem{reason="jobs_dying"} == 1
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: Jobs die before their containers start.
          action: Run `lsf-dispatch explain` on a locked container and read its job's output. Often the nodes lack crunch-run or a mount.

      - alert: LSFDispatchUnhealthy
        expr: lsf_dispatch_problem{reason!~"scheduler_down|upstream_down|site_fault|jobs_dying"} == 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "The dispatcher reports {{ $labels.reason }}."
          action: Run `lsf-dispatch status`, which gives the cause and what would help.

      - alert: LSFDispatchLeftPaused
        expr: lsf_dispatch_paused == 1 and lsf_dispatch_standby == 0
        for: 4h
        labels: {severity: warning}
        annotations:
          summary: Dispatching has been paused for four hours.
          action: If the maintenance is over, run `lsf-dispatch resume`.

      - alert: LSFDispatchReloadFailed
        expr: lsf_dispatch_reload_failed == 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: The settings on disk are bad. The old ones are in use, and a restart would fail.
          action: Run `lsf-dispatch check --offline`, mend the file, and reload.

      - alert: LSFDispatchStuck
        expr: sum without (state) (lsf_dispatch_containers{reason=~"job_held|supervisor_deadlock|host_unreachable"}) > 0
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} containers wait with the reason {{ $labels.reason }}, which seldom passes by itself."
          action: Filter the page by that reason, and run `lsf-dispatch explain` on one for what would help.

      - alert: LSFDispatchLongWait
        expr: lsf_dispatch_oldest_wait_seconds > 24 * 3600 and lsf_dispatch_paused == 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: A container has waited over a day to start.
          action: Run `lsf-dispatch status` to see the waits by reason. If such waits are usual here, raise this threshold.

      - alert: LSFDispatchHostAvoided
        expr: increase(lsf_dispatch_host_avoidances_total[1h]) > 0
        labels: {severity: warning}
        annotations:
          summary: A host was avoided because jobs die on it.
          action: Find it with `lsf-dispatch avoided-hosts` or in the log, then mend it or close it with `badmin hclose`.

      - alert: LSFDispatchJobsLost
        expr: sum without (cause) (increase(lsf_dispatch_deaths_total{cause=~"host_lost|vanished"}[1h])) >= 5
        labels: {severity: warning}
        annotations:
          summary: Several jobs were lost with their hosts, or vanished, within an hour.
          action: Search the log for the hosts of those jobs, and look at them with `bhosts`.

      - alert: LSFDispatchKillsFailing
        expr: increase(lsf_dispatch_command_failures_total{command="kill"}[10m]) > 0 and ignoring (command) lsf_dispatch_healthy == 1
        for: 20m
        labels: {severity: warning}
        annotations:
          summary: bkill keeps failing, so unwanted jobs hold slots.
          action: Run `lsf-dispatch check`. The service's user must be root, an LSF administrator or the jobs' owner.

      - alert: LSFDispatchSlowScheduler
        expr: histogram_quantile(0.9, rate(lsf_dispatch_command_duration_seconds_bucket{command="list"}[15m])) > ignoring (command) 3 * lsf_dispatch_poll_interval_seconds
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: bjobs takes more than three poll intervals.
          action: Look at the load on mbatchd. If that is this site's pace, raise PollInterval.
