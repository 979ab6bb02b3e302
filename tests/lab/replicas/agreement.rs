//! `check`, `explain`, the API and the page say the same, at default thresholds.

use serde_json::json;
use xtask::{Cluster, Operator, Reading, Version, wait_for};

const GREEN: &str = "class=\"verdict ok\"";

#[test]
fn no_output_is_healthy_while_another_is_not() {
    let cluster = Cluster::start(&[Version::V25_8; 2]);
    let mut operator = Operator::new(crate::binary(), &cluster, Reading::Direct);
    catching_up_pages_nobody_and_is_not_healthy(&cluster, &operator);
    a_split_brain_is_in_every_shards_findings(&cluster, &operator);
    read_only_since_a_start_is_unknown(&cluster, &operator);

    operator.cluster_config()["tables"] = json!({"include": ["d.slow", "d.Slow"]});
    operator.expect("ReplwatchBlind", "not_found", &[("target", "tables.include")]);
}

fn catching_up_pages_nobody_and_is_not_healthy(cluster: &Cluster, operator: &Operator) {
    cluster.create_table("slow", "max_replicated_fetches_network_bandwidth = 200000");
    cluster.sql(0, "INSERT INTO d.slow SELECT number * 2, randomString(1000) FROM numbers(30000)");
    cluster.wait_until(1, "SELECT absolute_delay > 0 FROM system.replicas");
    let shard = &operator.explain("d.slow")["shards"][0];
    assert!(shard["healthy"] == false && shard["findings"] == json!([]), "{shard:#}");
    let check = operator.run(&["check"]);
    assert!(check.code == 0 && check.stdout.contains("r2 of d.slow is catching up"), "{check}");
    cluster.sql(0, "TRUNCATE TABLE d.slow SETTINGS alter_sync = 0");
    cluster.sql(1, "SYSTEM RESTART REPLICA d.slow");
    cluster.sync("slow");
}

fn a_split_brain_is_in_every_shards_findings(cluster: &Cluster, operator: &Operator) {
    cluster.sql_everywhere(
        "CREATE TABLE d.apart (a UInt64) ENGINE = ReplicatedMergeTree('/apart/{replica}', '{replica}') ORDER BY a",
    );
    let explanation = operator.explain("d.apart");
    for shard in [&explanation["shards"][0], &explanation["shards"][1]] {
        assert!(
            shard["healthy"] == false && shard["findings"][0]["alert"] == "ClickHouseSplitBrain",
            "{shard:#}"
        );
    }
    cluster.sql_everywhere("DROP TABLE d.apart SYNC");
}

fn read_only_since_a_start_is_unknown(cluster: &Cluster, operator: &Operator) {
    cluster.create_table("t", "");
    let daemon = operator.start_daemon();
    wait_for("a green page", || daemon.get("/").contains(GREEN));

    cluster.stop_replica(1, "t");
    let metadata = format!("{}/metadata", cluster.replica_path(1, "t"));
    cluster.zk().set(&metadata, &cluster.zk().get(&metadata).replace("primary key: a", "primary key: b"));
    cluster.restart(1);
    daemon.wait_values("replwatch_unknown_conditions", &[("reason", "may_be_loading")], &[1.0]);
    daemon.wait_resolved("ClickHouseNodeUnreachable", &[]);
    assert_eq!(daemon.findings().status(), "unknown");
    assert!(!daemon.get("/").contains(GREEN));
    assert_eq!(operator.explain("d.t")["shards"][0]["healthy"], false);
}
