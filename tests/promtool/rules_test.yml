# For `promtool test rules`. Only the last tests ask about annotations, so that rewording breaks little.
rule_files:
  - ../../deploy/prometheus/replwatch.rules.yml

tests:
  - name: two daemons make one alert, which outlives either
    interval: 1m
    input_series:
      - series: 'replwatch_alert{job="replwatch", instance="a", pod="a", alert="ClickHouseReplicaLost", severity="critical", state="firing", clickhouse_cluster="prod", database="d", table="t", zookeeper_path="/t", replica="r2"}'
        values: 1x10 stale
      - series: 'replwatch_alert{job="replwatch", instance="b", pod="b", alert="ClickHouseReplicaLost", severity="critical", state="firing", clickhouse_cluster="prod", database="d", table="t", zookeeper_path="/t", replica="r2"}'
        values: 1x20 stale
      - series: 'up{job="replwatch", instance="b", pod="b"}'
        values: 1x30
    promql_expr_test:
      - expr: &firing count by (alertname, severity, clickhouse_cluster, table, replica) (ALERTS{alertstate="firing"})
        eval_time: 5m
        exp_samples: &one_alert
          - labels: '{alertname="ClickHouseReplicaLost", severity="critical", clickhouse_cluster="prod", table="t", replica="r2"}'
            value: 1
      - expr: *firing
        eval_time: 15m
        exp_samples: *one_alert
      - expr: ALERTS
        eval_time: 30m
        exp_samples: []

  - name: an alert outlasts a restart of the daemon, and ends when the new one says so
    interval: 1m
    input_series:
      - series: 'replwatch_alert{job="replwatch", instance="a", alert="ClickHouseReplicaLost", severity="critical", state="firing", clickhouse_cluster="prod", table="t", replica="r2"}'
        values: 1x5 stale
      - series: 'replwatch_alert{job="replwatch", instance="a", alert="ClickHouseReplicaLost", severity="critical", state="pending", clickhouse_cluster="prod", table="t", replica="r2"}'
        values: _x9 1x6 stale
      - series: 'replwatch_cluster_settled{job="replwatch", instance="a", clickhouse_cluster="prod"}'
        values: 1x5 stale _ 0 1x20
      - series: 'up{job="replwatch", instance="a"}'
        values: 1x5 0 0 1x21
    promql_expr_test:
      - expr: *firing
        eval_time: 7m
        exp_samples: *one_alert
      - expr: *firing
        eval_time: 14m
        exp_samples: *one_alert
      - expr: ALERTS
        eval_time: 20m
        exp_samples: []

  - name: pending and inhibited alerts page nobody
    interval: 1m
    input_series:
      - series: 'replwatch_alert{job="replwatch", instance="a", alert="ClickHouseReplicaLost", severity="critical", state="pending", clickhouse_cluster="prod", table="t", replica="r2"}'
        values: 1x30
      - series: 'replwatch_alert{job="replwatch", instance="a", alert="ClickHouseReplicaReadOnly", severity="critical", state="inhibited", inhibited_by="ClickHouseKeeperUnavailable", clickhouse_cluster="prod", table="t", replica="r1"}'
        values: 1x30
      - series: 'up{job="replwatch", instance="a"}'
        values: 1x30
    promql_expr_test:
      - expr: ALERTS
        eval_time: 30m
        exp_samples: []

  - name: a daemon that stops answering is an alert
    interval: 1m
    input_series:
      - series: 'up{job="replwatch", instance="a"}'
        values: 1x10 0x30
    promql_expr_test:
      - expr: ALERTS
        eval_time: 10m
        exp_samples: []
      - expr: &names count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 30m
        exp_samples: &down
          - labels: '{alertname="ReplwatchDown"}'
            value: 1

  - name: so is a daemon that is no longer a target
    interval: 1m
    input_series:
      - series: 'up{job="replwatch", instance="a"}'
        values: 1x10 stale
    promql_expr_test:
      - expr: *names
        eval_time: 30m
        exp_samples: *down

  - name: target labels make no second alert
    interval: 1m
    input_series:
      - series: 'replwatch_alert{job="replwatch", instance="a", node="n1", alert="ClickHouseReplicaLost", severity="critical", state="firing", clickhouse_cluster="prod", table="t", replica="r2"}'
        values: 1x10
      - series: 'replwatch_alert{job="replwatch", instance="b", node="n2", alert="ClickHouseReplicaLost", severity="critical", state="firing", clickhouse_cluster="prod", table="t", replica="r2"}'
        values: 1x10
      - series: 'up{job="replwatch", instance="a"}'
        values: 1x10
    promql_expr_test:
      - expr: *firing
        eval_time: 10m
        exp_samples: *one_alert

  - name: a page that is out outlasts its inhibition
    interval: 1m
    input_series:
      - series: 'replwatch_alert{job="replwatch", instance="a", alert="ClickHouseReplicaLost", severity="critical", state="firing", clickhouse_cluster="prod", table="t", replica="r2"}'
        values: 1x5 stale
      - series: 'replwatch_alert{job="replwatch", instance="a", inhibited_by="ClickHouseClusterUnreachable", alert="ClickHouseReplicaLost", severity="critical", state="inhibited", clickhouse_cluster="prod", table="t", replica="r2"}'
        values: _x6 1x14
      - series: 'up{job="replwatch", instance="a"}'
        values: 1x20
    promql_expr_test:
      - expr: *firing
        eval_time: 20m
        exp_samples: *one_alert

  - name: a cut-off daemon carries an alert only until its twin sees everything
    interval: 1m
    input_series:
      - series: 'replwatch_alert{job="replwatch", instance="a", alert="ClickHouseReplicaLost", severity="critical", state="firing", clickhouse_cluster="prod", table="t", replica="r2"}'
        values: 1x20
      - series: 'clickhouse_server_up{job="replwatch", instance="a", clickhouse_cluster="prod"}'
        values: 0x20
      - series: 'replwatch_collector_up{job="replwatch", instance="a", clickhouse_cluster="prod"}'
        values: 0x20
      - series: 'replwatch_collector_up{job="replwatch", instance="b", clickhouse_cluster="prod"}'
        values: 0x10 1x9
      - series: 'replwatch_cluster_settled{job="replwatch", instance="b", clickhouse_cluster="prod"}'
        values: 1x20
      - series: 'up{job="replwatch", instance="b"}'
        values: 1x20
    promql_expr_test:
      - expr: *firing
        eval_time: 10m
        exp_samples: *one_alert
      - expr: ALERTS
        eval_time: 20m
        exp_samples: []

  - name: a dead daemon hides behind its twin, and behind no other
    interval: 1m
    input_series:
      - series: 'replwatch_cluster_settled{job="replwatch", instance="a", clickhouse_cluster="prod"}'
        values: 1x5 stale
      - series: 'up{job="replwatch", instance="a"}'
        values: 1x5 0x34
      - series: 'replwatch_cluster_settled{job="replwatch", instance="b", clickhouse_cluster="prod"}'
        values: 1x20 stale
      - series: 'up{job="replwatch", instance="b"}'
        values: 1x20 0x19
      - series: 'replwatch_cluster_settled{job="replwatch", instance="c", clickhouse_cluster="test"}'
        values: 1x40
      - series: 'up{job="replwatch", instance="c"}'
        values: 1x40
    promql_expr_test:
      - expr: ALERTS
        eval_time: 20m
        exp_samples: []
      - expr: count by (alertname, clickhouse_cluster) (ALERTS{alertstate="firing"})
        eval_time: 40m
        exp_samples:
          - labels: '{alertname="ReplwatchDown", clickhouse_cluster="prod"}'
            value: 1

  - name: a cluster that a living daemon no longer watches is no alert
    interval: 1m
    input_series:
      - series: 'replwatch_cluster_settled{job="replwatch", instance="a", clickhouse_cluster="prod"}'
        values: 1x5 stale
      - series: 'replwatch_cluster_settled{job="replwatch", instance="a", clickhouse_cluster="test"}'
        values: 1x20
      - series: 'up{job="replwatch", instance="a"}'
        values: 1x20
    promql_expr_test:
      - expr: ALERTS
        eval_time: 20m
        exp_samples: []

  - name: a partly blind daemon carries an alert only until its twin sees everything, and never brings it back
    interval: 1m
    input_series:
      - series: 'replwatch_alert{job="replwatch", instance="a", alert="ClickHouseReplicaLost", severity="critical", state="firing", clickhouse_cluster="prod", table="t", replica="r2"}'
        values: 1x30
      - series: 'replwatch_out_of_sight_alert{job="replwatch", instance="a", alert="ClickHouseReplicaLost", clickhouse_cluster="prod", table="t", replica="r2"}'
        values: _x3 1x27
      - series: 'replwatch_alert{job="replwatch", instance="a", alert="ReplwatchBlind", severity="warning", state="pending", target="default", clickhouse_cluster="prod"}'
        values: _x3 1x27
      - series: 'replwatch_collector_up{job="replwatch", instance="b", clickhouse_cluster="prod"}'
        values: 0x10 1x9 0x9
      - series: 'replwatch_cluster_settled{job="replwatch", instance="b", clickhouse_cluster="prod"}'
        values: 1x30
      - series: 'up{job="replwatch", instance="b"}'
        values: 1x30
    promql_expr_test:
      - expr: *firing
        eval_time: 10m
        exp_samples: *one_alert
      - expr: *firing
        eval_time: 15m
        exp_samples: []
      - expr: *firing
        eval_time: 30m
        exp_samples: []

  - name: a daemon that reads everything and cannot tell keeps its alert
    interval: 1m
    input_series:
      - series: 'replwatch_alert{job="replwatch", instance="b", alert="ClickHouseReplicaLost", severity="critical", state="firing", clickhouse_cluster="prod", table="t", replica="r2"}'
        values: 1x30
      - series: 'replwatch_out_of_sight_alert{job="replwatch", instance="b", alert="ClickHouseReplicaLost", clickhouse_cluster="prod", table="t", replica="r2"}'
        values: _x3 1x27
      - series: 'replwatch_collector_up{job="replwatch", instance="b", clickhouse_cluster="prod"}'
        values: 1x30
      - series: 'replwatch_cluster_settled{job="replwatch", instance="b", clickhouse_cluster="prod"}'
        values: 1x30
      - series: 'up{job="replwatch", instance="b"}'
        values: 1x30
    promql_expr_test:
      - expr: *firing
        eval_time: 30m
        exp_samples: *one_alert

  - name: a target's label names a cluster whose daemon has never answered
    interval: 1m
    input_series:
      - series: 'up{job="replwatch", instance="a", clickhouse_cluster="prod"}'
        values: 0x30
      - series: 'up{job="replwatch", instance="c", clickhouse_cluster="test"}'
        values: 0x30
      - series: 'replwatch_cluster_settled{job="replwatch", instance="b", clickhouse_cluster="test"}'
        values: _x10 1x20
      - series: 'up{job="replwatch", instance="b"}'
        values: 0x9 1x20
    promql_expr_test:
      - expr: count(ALERTS{clickhouse_cluster=""})
        eval_time: 8m
        exp_samples: []
      - expr: count by (alertname, clickhouse_cluster) (ALERTS{alertstate="firing"})
        eval_time: 30m
        exp_samples:
          - labels: '{alertname="ReplwatchDown", clickhouse_cluster="prod"}'
            value: 1

  - name: a page keeps the server that it went out with, or none, and the next page takes the new one
    interval: 1m
    input_series:
      - series: 'replwatch_alert{job="replwatch", instance="a", alert="ClickHouseReplicaLost", severity="critical", state="firing", clickhouse_cluster="prod", table="t", replica="r2"}'
        values: 1x5 stale
      - series: 'replwatch_alert{job="replwatch", instance="a", alert="ClickHouseReplicaLost", severity="critical", state="firing", clickhouse_cluster="prod", table="u", replica="r2", server="ch1:8123"}'
        values: 1x5 stale
      - series: 'replwatch_alert{job="replwatch", instance="a", alert="ClickHouseReplicaLost", severity="critical", state="pending", clickhouse_cluster="prod", table="t", replica="r2", server="ch2:8123"}'
        values: _x6 1x3 stale
      - series: 'replwatch_alert{job="replwatch", instance="a", alert="ClickHouseReplicaLost", severity="critical", state="firing", clickhouse_cluster="prod", table="t", replica="r2", server="ch2:8123"}'
        values: _x10 1x5 stale _ _ 1x5
      - series: 'replwatch_alert{job="replwatch", instance="b", alert="ClickHouseReplicaLost", severity="critical", state="firing", clickhouse_cluster="prod", table="u", replica="r2", server="ch2:8123"}'
        values: _x3 1x12 stale
      - series: 'up{job="replwatch", instance="a"}'
        values: 1x30
    promql_expr_test:
      - expr: &servers count by (table, server, sender, subject_server) (ALERTS{alertstate="firing"})
        eval_time: 4m
        exp_samples: &as_they_began
          - labels: '{table="t"}'
            value: 1
          - labels: '{table="u", server="ch1:8123"}'
            value: 1
      - expr: *servers
        eval_time: 8m
        exp_samples: *as_they_began
      - expr: *servers
        eval_time: 14m
        exp_samples: *as_they_began
      - expr: *servers
        eval_time: 22m
        exp_samples:
          - labels: '{table="t", server="ch2:8123"}'
            value: 1

  - name: twins that begin together and blame different servers make one alert
    interval: 1m
    input_series:
      - series: 'replwatch_alert{job="replwatch", instance="a", alert="ClickHouseReplicaLost", severity="critical", state="firing", clickhouse_cluster="prod", table="t", replica="r2", server="ch1:8123"}'
        values: 1x10
      - series: 'replwatch_alert{job="replwatch", instance="b", alert="ClickHouseReplicaLost", severity="critical", state="firing", clickhouse_cluster="prod", table="t", replica="r2", server="ch2:8123"}'
        values: 1x10
      - series: 'up{job="replwatch", instance="a"}'
        values: 1x10
    promql_expr_test:
      - expr: count(count_over_time(ALERTS[10m]))
        eval_time: 9m
        exp_samples:
          - value: 1

  - name: where the server is what an alert is about, each has its own
    interval: 1m
    input_series:
      - series: 'replwatch_alert{job="replwatch", instance="a", alert="ClickHouseInsertsRefused", severity="critical", state="firing", clickhouse_cluster="prod", server="ch1:8123"}'
        values: 1x10
      - series: 'replwatch_alert{job="replwatch", instance="a", alert="ClickHouseInsertsRefused", severity="critical", state="firing", clickhouse_cluster="prod", server="ch2:8123"}'
        values: 1x10
      - series: 'replwatch_alert{job="replwatch", instance="a", alert="ClickHouseDistributedSendsStuck", severity="warning", state="firing", clickhouse_cluster="prod", table="all", server="ch1:8123"}'
        values: 1x5 stale
      - series: 'replwatch_alert{job="replwatch", instance="a", alert="ClickHouseDistributedSendsStuck", severity="warning", state="firing", clickhouse_cluster="prod", table="all", sender="ch1:8123", server="ch2:8123"}'
        values: _x6 1x4
      - series: 'replwatch_alert{job="replwatch", instance="a", alert="ClickHouseDistributedSendsStuck", severity="warning", state="firing", clickhouse_cluster="prod", table="all", sender="ch3:8123", server="ch2:8123"}'
        values: _x6 1x4
      - series: 'up{job="replwatch", instance="a"}'
        values: 1x10
    promql_expr_test:
      - expr: *servers
        eval_time: 10m
        exp_samples:
          - labels: '{server="ch1:8123"}'
            value: 1
          - labels: '{server="ch2:8123"}'
            value: 1
          - labels: '{table="all", server="ch1:8123"}'
            value: 1
          - labels: '{table="all", sender="ch3:8123", server="ch2:8123"}'
            value: 1

  - name: a summary has the meaning, the cause and the next step, and names stay text
    interval: 1m
    input_series:
      - series: 'replwatch_alert{alert="ClickHouseReplicaReadOnly", severity="critical", state="firing", clickhouse_cluster="prod", database="d", table=".inner_id.1", zookeeper_path="/t", replica="r2", server="ch2:8123"}'
        values: 1x5
      - series: 'replwatch_alert_info{alert="ClickHouseReplicaReadOnly", cause="session_expired", view="daily", clickhouse_cluster="prod", database="d", table=".inner_id.1", zookeeper_path="/t", replica="r2"}'
        values: 1x5
      - series: 'replwatch_alert{alert="ClickHouseInsertsRefused", severity="critical", state="firing", clickhouse_cluster="prod", database="d", table="a\"; b&\n", zookeeper_path="/t", server="ch2:8123"}'
        values: 1x5
      - series: 'replwatch_alert_info{alert="ClickHouseInsertsRefused", cause="quorum_unsatisfied", clickhouse_cluster="prod", database="d", table="a\"; b&\n", zookeeper_path="/t"}'
        values: 1x5
      - series: 'replwatch_alert{alert="ClickHouseInsertsRefused", severity="critical", state="firing", clickhouse_cluster="prod", server="ch2:8123"}'
        values: 1x5
      - series: 'replwatch_alert_info{alert="ClickHouseInsertsRefused", cause="disk_full", clickhouse_cluster="prod", server="ch2:8123"}'
        values: 1x5
      - series: 'replwatch_alert{alert="ClickHouseDistributedSendsStuck", severity="warning", state="firing", clickhouse_cluster="prod", database="d", table="all", sender="ch1:8123", server="ch2:8123"}'
        values: 1x5
      - series: 'replwatch_alert{alert="ClickHouseKeeperUnavailable", severity="critical", state="firing", clickhouse_cluster="prod", ensemble="default"}'
        values: 1x5
      - series: 'replwatch_alert_info{alert="ClickHouseKeeperUnavailable", cause="wiped", clickhouse_cluster="prod", ensemble="default"}'
        values: 1x5
    alert_rule_test:
      - alertname: ClickHouseReplicaReadOnly
        eval_time: 2m
        exp_alerts:
          - exp_labels: {severity: critical, clickhouse_cluster: prod, database: d, table: .inner_id.1, zookeeper_path: /t, replica: r2, server: "ch2:8123"}
            exp_annotations:
              summary: "r2 of d.daily (inner table) is read-only. Cause: session expired. Run `replwatch explain d.daily`."
              page_url: http://127.0.0.1:9917/table?cluster=prod&database=d&table=.inner_id.1
              runbook_url: http://127.0.0.1:9917/runbooks#clickhousereplicareadonly
      - alertname: ClickHouseInsertsRefused
        eval_time: 2m
        exp_alerts:
          - exp_labels: {severity: critical, clickhouse_cluster: prod, database: d, table: "a\"; b&\n", zookeeper_path: /t, server: "ch2:8123"}
            exp_annotations:
              summary: "Inserts are refused for d.a\"; b&?. Cause: quorum unsatisfied. Tell whoever writes to it, so that failed inserts are sent again. Run `replwatch explain`."
              page_url: http://127.0.0.1:9917/table?cluster=prod&database=d&table=a%22%3B+b%26%0A
              runbook_url: http://127.0.0.1:9917/runbooks#clickhouseinsertsrefused
          - exp_labels: {severity: critical, clickhouse_cluster: prod, server: "ch2:8123"}
            exp_annotations:
              summary: "Inserts are refused on ch2:8123. Cause: disk full. Tell whoever writes to it, so that failed inserts are sent again. Run `replwatch explain`."
              page_url: http://127.0.0.1:9917/server?cluster=prod&server=ch2%3A8123
              runbook_url: http://127.0.0.1:9917/runbooks#clickhouseinsertsrefused
      - alertname: ClickHouseDistributedSendsStuck
        eval_time: 2m
        exp_alerts:
          - exp_labels: {severity: warning, clickhouse_cluster: prod, database: d, table: all, sender: "ch1:8123", server: "ch2:8123"}
            exp_annotations:
              summary: d.all on ch1:8123 holds acknowledged inserts that it does not deliver. See system.distribution_queue there, and do not drop the table.
              page_url: http://127.0.0.1:9917/server?cluster=prod&server=ch1%3A8123
              runbook_url: http://127.0.0.1:9917/runbooks#clickhousedistributedsendsstuck
      - alertname: ClickHouseKeeperUnavailable
        eval_time: 2m
        exp_alerts:
          - exp_labels: {severity: critical, clickhouse_cluster: prod, ensemble: default}
            exp_annotations:
              summary: "Ensemble default is unavailable, so its tables are read-only. Cause: wiped. Restore nothing until you have checked the ensemble's address and data directories."
              page_url: http://127.0.0.1:9917/
              runbook_url: http://127.0.0.1:9917/runbooks#clickhousekeeperunavailable
