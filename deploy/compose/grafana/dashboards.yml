apiVersion: 1
providers:
  - name: replwatch
    folder: replwatch
    type: file
    options:
      path: /etc/grafana/dashboards
