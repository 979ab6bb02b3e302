# For `promtool test rules`. It asks about ALERTS, so that rewording an annotation breaks nothing.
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
