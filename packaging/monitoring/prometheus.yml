# What to add to Prometheus's configuration. Relative paths start beside that file.
rule_files: [alerts.yml]

scrape_configs:
  - job_name: lsf-dispatch
    authorization:
      credentials_file: lsf-dispatch.token # The management token.
    static_configs:
      - targets: ["localhost:9009"] # List a standby too.
