//! What one daemon covers: several clusters, auxiliary ensembles, and tables by pattern.

use serde_json::json;
use xtask::{Cluster, Operator, Reading, Version};

const BACKLOG: &str = "ClickHouseQueueBacklog";

#[test]
fn clusters_have_their_own_tables_ensembles_and_thresholds() {
    let cluster = Cluster::builder(&[Version::V25_8; 2]).auxiliary_ensemble("spare").start();
    for table in ["events_strict", "events_lax", "events_tmp"] {
        cluster.create_table(table, "");
        cluster.sql(1, &format!("SYSTEM STOP FETCHES d.{table}"));
        cluster.insert(0, table, 4);
    }
    cluster.sql_everywhere(
        "CREATE TABLE d.aside (a UInt64) ENGINE = ReplicatedMergeTree('spare:/aside', '{replica}') ORDER BY a",
    );
    cluster.sql(1, "DETACH TABLE d.aside SYNC");

    let mut operator = Operator::new(crate::binary(), &cluster, Reading::ThroughClickHouse);
    let clickhouse = operator.cluster_config()["clickhouse"].clone();
    let spare = json!({"auxiliary": {"spare": {"hosts": cluster.second_ensemble().hosts()}}});
    let events = json!({"include": ["d.events_*"], "exclude": ["*.*_tmp"]});
    operator.config["clusters"] = json!([
        {"name": "events", "clickhouse": clickhouse, "tables": events},
        {"name": "direct", "clickhouse": clickhouse, "tables": {"include": ["d.aside"]}, "zookeeper": spare},
        {"name": "indirect", "clickhouse": clickhouse, "tables": {"include": ["d.aside"]}},
    ]);
    operator.rule(BACKLOG, json!({"threshold": 2, "tables": [{"match": "d.*_lax", "threshold": 1000}]}));

    let daemon = operator.start_daemon();
    for name in ["direct", "indirect"] {
        let detached = [("clickhouse_cluster", name), ("table", "aside"), ("replica", "r2")];
        daemon.wait_values("clickhouse_replica_active", &detached, &[0.0]);
    }
    daemon.wait_values(
        "clickhouse_keeper_up",
        &[("clickhouse_cluster", "direct"), ("ensemble", "spare")],
        &[1.0],
    );
    daemon.wait_values("clickhouse_replica_readonly", &[("clickhouse_cluster", "events")], &[0.0; 4]);
    let metrics = daemon.metrics();
    let series = metrics.samples.iter().filter(|series| !series.label("table").is_empty());
    for series in series {
        let allowed: &[&str] = match series.label("clickhouse_cluster") {
            "events" => &["events_strict", "events_lax"],
            _ => &["aside"],
        };
        assert!(allowed.contains(&series.label("table")), "outside the cluster's patterns: {series:?}");
    }
    drop(daemon);

    cluster.wait_until(1, "SELECT min(queue_size) >= 4 FROM system.replicas WHERE table LIKE 'events%'");
    let strict = [("clickhouse_cluster", "events"), ("table", "events_strict"), ("replica", "r2")];
    let report = operator.expect(BACKLOG, "", &strict);
    assert_eq!(report.find_all(BACKLOG, "", &[]).len(), 1, "only one table is over its threshold: {report}");
}
