//! The daemon, from a fault to `/metrics` and Alertmanager.

use std::fs::File;

use serde_json::json;
use xtask::{Cluster, Operator, Reading, SHORT_LOG, Version, bound_command, tools, wait_for_ok, write_file};

use crate::paging::Pager;

const LOST: &str = "ClickHouseReplicaLost";
const R2: [(&str, &str); 1] = [("replica", "r2")];

#[test]
fn a_lost_replica_is_paged_and_resolved() {
    let (cluster, pager) = (Cluster::start(&[Version::V25_8; 2]), Pager::start());
    let path = cluster.create_table("t", SHORT_LOG);
    let mut operator = Operator::new(crate::binary(), &cluster, Reading::ThroughClickHouse);
    operator.rule(LOST, json!({"for": "0s"}));
    operator.send_alerts_to(pager.url());
    let daemon = operator.start_daemon();
    daemon.wait_values("clickhouse_replica_lost", &R2, &[0.0]);
    pager.wait_active("ReplwatchHeartbeat");

    cluster.lose_replica(1, 0, "t");
    daemon.wait_values("clickhouse_replica_lost", &R2, &[1.0]);
    let page = pager.wait_active(LOST);
    let labels = json!({
        "alertname": LOST, "severity": "critical", "clickhouse_cluster": "lab",
        "database": "d", "table": "t", "zookeeper_path": path, "replica": "r2",
        "server": cluster.servers[1].label(),
    });
    assert_eq!(page["labels"], labels, "{page:#}");
    assert_eq!(page["annotations"]["cause"], "log_outran_replica", "{page:#}");
    let runbook = page["annotations"]["runbook_url"].as_str().unwrap_or_default();
    assert!(runbook.ends_with("#clickhousereplicalost"), "{page:#}");
    pager.wait_notified(LOST, "firing");

    let scrape = write_file(operator.dir().join("metrics.txt"), daemon.get("/metrics"));
    let scrape = File::open(scrape).expect("the scrape was saved");
    let lint = bound_command(tools::promtool()).args(["check", "metrics"]).stdin(scrape).output();
    let lint = lint.expect("promtool runs");
    assert!(lint.status.success(), "promtool rejects /metrics: {lint:?}");

    cluster.restart(1);
    daemon.wait_values("clickhouse_replica_lost", &R2, &[0.0]);
    pager.wait_notified(LOST, "resolved");
}

#[test]
fn a_frozen_server_holds_up_nothing_and_its_values_are_withdrawn() {
    let cluster = Cluster::start(&[Version::V25_8; 2]);
    cluster.create_table("t", "");
    // Whatever waited for one of the first daemon's requests would outlast the test's patience.
    let daemons = ["10m", "4s"].map(|timeout| {
        let mut operator = Operator::new(crate::binary(), &cluster, Reading::Direct);
        operator.config["timeout"] = json!(timeout);
        operator.start_daemon()
    });
    for daemon in &daemons {
        daemon.wait_values("clickhouse_replica_readonly", &[], &[0.0; 2]);
    }
    let [patient, hasty] = &daemons;
    let (live, frozen) = (cluster.servers[0].label(), cluster.servers[1].label());

    cluster.servers[1].freeze();
    hasty.wait_values("clickhouse_server_up", &[("server", frozen.as_str())], &[0.0]);
    for family in ["readonly", "leader", "delay_seconds", "queue_entries"] {
        hasty.wait_values(&format!("clickhouse_replica_{family}"), &R2, &[]);
    }
    hasty.wait_alert("ClickHouseNodeUnreachable", "pending", &[("server", frozen.as_str())]);

    cluster.create_table_on(&[0], "later", "");
    for daemon in [patient, hasty] {
        daemon.wait_values("clickhouse_replica_readonly", &[("table", "later")], &[0.0]);
        daemon.wait_values("clickhouse_server_up", &[("server", live.as_str())], &[1.0]);
    }

    cluster.servers[1].thaw();
    hasty.wait_values("clickhouse_replica_readonly", &R2, &[0.0]);
    wait_for_ok("the end of the failure to be logged", || {
        let log = hasty.log();
        if log.contains("poll is failing") && log.contains("poll recovered") { Ok(()) } else { Err(log) }
    });
}
