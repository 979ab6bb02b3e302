//! Servers of one shard with different tables, and shards with the same rows.

use serde_json::json;
use xtask::{Cluster, Operator, Reading, Version, wait_for_ok};

const DRIFT: &str = "ClickHouseSchemaDrift";
const OVERLAP: &str = "ClickHouseShardsOverlap";
const COLUMNS: &str = "(a UInt64, b String)";

#[test]
fn each_drift_and_overlap_is_one_finding() {
    let cluster = Cluster::builder(&[Version::V25_8; 3]).shards(&[1, 1, 2]).start();
    let replicated =
        |path: &str| format!("{COLUMNS} ENGINE = ReplicatedMergeTree('{path}', '{{replica}}') ORDER BY a");
    let view = |name: &str, filter: &str| {
        format!("CREATE MATERIALIZED VIEW d.{name} TO d.t AS SELECT a, b FROM d.inlet WHERE {filter}")
    };
    cluster.create_table("t", "");
    cluster.sql_everywhere(&format!("CREATE TABLE d.inlet {COLUMNS} ENGINE = Null"));
    cluster.sql_everywhere(&format!("CREATE TABLE d.global {}", replicated("/global")));
    cluster.sql_everywhere("CREATE TABLE d.spread AS d.t ENGINE = Distributed(lab, d, t, a)");
    cluster.sql_everywhere(&view("alike", "a = 1"));
    cluster.sql(0, &format!("CREATE TABLE d.scratch {COLUMNS} ENGINE = MergeTree ORDER BY a"));

    cluster.create_table_on(&[0], "lacking", "");
    cluster.create_table_on(&[0], "plain", "");
    cluster.sql(1, &format!("CREATE TABLE d.plain {COLUMNS} ENGINE = MergeTree ORDER BY a"));
    cluster.sql(0, &view("unfed", "a = 2"));
    cluster.sql(1, &view("changed", "a = 3"));
    cluster.sql(0, &view("changed", "a = 4"));
    cluster.sql(0, "CREATE DATABASE e");
    for table in ["one", "two"] {
        cluster.sql(0, &format!("CREATE TABLE e.{table} {}", replicated(&format!("/e/{table}"))));
    }
    let mut operator = Operator::new(crate::binary(), &cluster, Reading::Direct);
    // So far, it may all be a migration.
    operator.wait_quiet();

    cluster.sql_everywhere("CREATE TABLE d.twice AS d.t ENGINE = Distributed(lab, d, global, a)");
    operator.rule(DRIFT, json!({"threshold": "1s"}));
    let second = cluster.servers[1].label();
    let of_second = [
        ("table_missing", ("table", "lacking")),
        ("not_replicated", ("table", "plain")),
        ("view_missing", ("table", "unfed")),
        ("database_missing", ("database", "e")),
    ];
    let report = wait_for_ok("check to report every drift", || {
        let report = operator.check();
        let has_all = of_second.iter().all(|&(cause, label)| {
            report.find(DRIFT, cause, &[label, ("server", second.as_str())]).is_some()
        });
        let has_changed = report.find(DRIFT, "definition_differs", &[("table", "changed")]).is_some();
        if has_all && has_changed { Ok(report) } else { Err(report) }
    });
    assert_eq!(report.find_all(DRIFT, "", &[]).len(), 5, "{report}");
    assert_eq!(report.find_all(OVERLAP, "", &[]).len(), 1, "{report}");
    assert!(report.find(OVERLAP, "", &[("table", "twice")]).is_some(), "{report}");

    let shard = &operator.explain("d.lacking")["shards"][0];
    assert!(shard["healthy"] == false && shard["findings"][0]["alert"] == DRIFT, "{shard:#}");
}
