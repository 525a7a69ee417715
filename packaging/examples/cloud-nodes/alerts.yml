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
