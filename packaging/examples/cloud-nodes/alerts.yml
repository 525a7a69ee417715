# Prometheus alert rules for a scrape job whose name begins "cloud-nodes".
groups:
  - name: cloud-nodes
    rules:
      - alert: CloudNodesDown
        expr: up{job=~"cloud-nodes.*"} == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: cloud-nodes cannot be scraped. While it is down, idle nodes go on costing money.
          action: Read `journalctl -u cloud-nodes`.
      - alert: CloudNodesUnhealthy
        expr: cloud_nodes_healthy == 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: A pool has stopped launching, or a call keeps failing.
          action: Run `cloud-nodes list`, which names each problem.
      - alert: CloudNodesStalled
        expr: time() - cloud_nodes_last_pass_timestamp_seconds > 900
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: No pass has ended for 15 minutes, so no node is launched or terminated.
          action: Read `journalctl -u cloud-nodes`, and restart the service.
      - alert: CloudNodesBeingLost
        expr: increase(cloud_nodes_ended_total{reason=~"lost|never_joined|unreachable"}[30m]) > 5
        labels: {severity: warning}
        annotations:
          summary: Nodes keep being taken back or failing, so their time and work are wasted.
          action: Give the pool more types and zones, or mend its image.
