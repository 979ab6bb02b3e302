global:
  scrape_interval: 15s
  evaluation_interval: 15s

scrape_configs:
  # The rules and the dashboards expect this job name.
  - job_name: replwatch
    static_configs:
      - targets: ["127.0.0.1:9917"]

# These rules repeat the daemon's alerts: leave alerts.alertmanagers out of its configuration,
# or each alert arrives twice.
rule_files:
  - replwatch.rules.yml

alerting:
  alertmanagers:
    - static_configs:
        - targets: ["127.0.0.1:9093"]
