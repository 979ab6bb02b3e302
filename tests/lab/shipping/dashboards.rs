//! Every panel's query, on a real Prometheus that has watched a cluster go wrong.

use std::collections::BTreeMap;
use std::fs;

use serde_json::{Value, json};
use xtask::{
    Alertmanager, Cluster, Hdfs, Operator, Prometheus, Reading, SHORT_LOG, Version, ZERO_COPY, wait_for_ok,
    workspace_root,
};

#[test]
#[ignore = "slow tier"]
fn every_panel_has_data_from_a_faulty_cluster() {
    let mut queries = panel_queries();
    let cluster = Cluster::builder(&[Version::V25_8; 2]).zookeeper_members(3).minio().start();
    let (hdfs, alertmanager) = (Hdfs::start(), Alertmanager::launch());
    for (table, settings) in
        [("shared", ZERO_COPY), ("outrun", SHORT_LOG), ("mutating", "parts_to_throw_insert = 5")]
    {
        cluster.create_table(table, settings);
        cluster.insert(0, table, 2);
        cluster.sync(table);
    }
    // Its queue entries fail too.
    cluster.sql(0, "ALTER TABLE d.mutating DELETE WHERE throwIf(a > 0)");
    cluster.plant_lock("shared", "0_99_99_0", "gone");

    let mut operator = Operator::new(crate::binary(), &cluster, Reading::Direct);
    let mut store = cluster.minio().store_config();
    store["s3"]["data_scan_interval"] = json!("2s");
    operator.watch_store(store);
    operator.watch_store(hdfs.store_config());
    operator.short_grace();
    operator.send_alerts_to(&alertmanager.url);
    let daemon = operator.start_daemon();
    let prometheus = Prometheus::builder().scrape(&daemon.address()).start();
    // Orphans are counted only while every server is read.
    prometheus.wait_data("count_over_time(clickhouse_object_store_orphaned_objects[10m]) > 2");
    prometheus.wait_data("clickhouse_zero_copy_stale_locks > 0");

    cluster.lose_replica(1, 0, "outrun");
    prometheus.wait_data("clickhouse_replica_lost == 1");
    wait_for_ok("every panel to have data", || {
        // As on a dashboard, a query is evaluated at each step of a time range.
        queries.retain(|query, _| prometheus.query(&format!("last_over_time(({query})[10m:1s])")).is_empty());
        if queries.is_empty() { Ok(()) } else { Err(format!("these have none: {queries:#?}")) }
    });
}

/// Each distinct query, with Grafana's variables filled in, and a panel that makes it.
fn panel_queries() -> BTreeMap<String, String> {
    let files = fs::read_dir(workspace_root().join("dashboards")).unwrap().map(|entry| entry.unwrap().path());
    let mut queries = BTreeMap::new();
    for file in files.filter(|file| file.extension().is_some_and(|extension| extension == "json")) {
        let dashboard: Value = serde_json::from_slice(&fs::read(&file).unwrap()).unwrap();
        for panel in dashboard["panels"].as_array().expect("a dashboard has panels") {
            let title = format!("{} in {}", panel["title"], file.display());
            assert!(
                panel["panels"].as_array().is_none_or(Vec::is_empty),
                "{title} hides panels from this test"
            );
            for target in panel["targets"].as_array().into_iter().flatten() {
                let query = target["expr"].as_str().unwrap_or_else(|| panic!("{title} has no query"));
                let query = ["$cluster", "$database", "$table"]
                    .iter()
                    .fold(query.replace("$__rate_interval", "1m"), |query, variable| {
                        query.replace(variable, ".*")
                    });
                queries.insert(query, title.clone());
            }
        }
    }
    assert!(!queries.is_empty(), "no dashboard was found");
    queries
}
