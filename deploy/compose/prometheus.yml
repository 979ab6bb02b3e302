global:
  scrape_interval: 15s
  evaluation_interval: 15s

scrape_configs:
  - job_name: replwatch
    static_configs:
      - targets: ["replwatch:9917"]

rule_files:
  - replwatch.rules.yml

alerting:
  alertmanagers:
    - static_configs:
        - targets: ["alertmanager:9093"]
  # The daemon sends every other alert itself.
  alert_relabel_configs:
    - source_labels: [alertname]
      regex: ReplwatchDown
      action: keep
