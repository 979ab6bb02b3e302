# Replace both receivers. Their addresses never resolve, so that an unedited copy fails loudly.
templates: [replwatch.tmpl]

route:
  receiver: on-call
  # One cause over 200 tables is one notification.
  group_by: [clickhouse_cluster, alertname]
  # Two of replwatch's default intervals, so that every server's alerts join the first notification.
  group_wait: 30s
  group_interval: 5m
  repeat_interval: 4h
  routes:
    # A dead daemon looks like a recovery. This alert always fires; page when it stops arriving.
    # Give each cluster a route and a switch of its own, by matching clickhouse_cluster too.
    - matchers: ['alertname="ReplwatchHeartbeat"']
      receiver: dead-mans-switch
      group_wait: 0s
      group_interval: 30s
      repeat_interval: 1m

receivers:
  - name: on-call
    webhook_configs:
      - url: http://on-call.invalid/
        send_resolved: true
    # Three lines, however many alerts there are. PagerDuty, Opsgenie and Telegram take the same templates.
    slack_configs:
      - api_url: http://chat.invalid/
        send_resolved: true
        fallback: '{{ template "replwatch.title" . }}'
        title: '{{ template "replwatch.title" . }}'
        title_link: '{{ template "replwatch.link" . }}'
        text: '{{ template "replwatch.text" . }}'
  - name: dead-mans-switch
    webhook_configs:
      - url: http://dead-mans-switch.invalid/
        # The switch would take a resolution for one more heartbeat.
        send_resolved: false
