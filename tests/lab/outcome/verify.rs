//! Replicas that differ, through `check`, `explain`, `verify` and the daemon.

use std::fs;
use std::path::Path;

use serde_json::{Value, json};
use xtask::{
    Cluster, Operator, PLAIN_PASSWORD, PLAIN_USER, Reading, SHORT_LOG, Version, carry_out, wait_for,
    wait_for_ok,
};

const DIVERGED: &str = "ClickHouseReplicasDiverged";
/// A merge would close a gap, by destroying its rows.
const NO_MERGES: &str = "max_replicated_merges_in_queue = 0";

#[test]
fn replicas_that_differ_are_found_and_protected() {
    let cluster = Cluster::start(&[Version::V25_8; 2]);
    let watcher = || Operator::new(crate::binary(), &cluster, Reading::Direct);
    std::thread::scope(|scope| {
        scope.spawn(|| a_deleted_queue_entry(&cluster, &watcher()));
        scope.spawn(|| a_cleared_lost_flag(&cluster, &watcher()));
        damage_on_disk(&cluster, watcher());
    });
}

fn a_deleted_queue_entry(cluster: &Cluster, operator: &Operator) {
    cluster.create_table("t", NO_MERGES);
    cluster.insert(0, "t", 2);
    cluster.sync("t");
    let queue = format!("{}/queue", cluster.replica_path(1, "t"));
    wait_for("an empty queue", || cluster.zk().children(&queue).is_empty());
    cluster.sql(1, "SYSTEM STOP FETCHES d.t");
    cluster.sql(0, "INSERT INTO d.t SELECT number * 2 + 1000, 'x' FROM numbers(1000)");
    wait_for("the entry", || !cluster.zk().children(&queue).is_empty());
    cluster.sql(1, "DETACH TABLE d.t SYNC");
    for entry in cluster.zk().children(&queue) {
        cluster.zk().delete(&format!("{queue}/{entry}"));
    }
    cluster.sql(1, "ATTACH TABLE d.t");
    cluster.wait_healthy(1, "t");

    let labels = [("table", "t"), ("replica", "r2")];
    let report = operator.expect(DIVERGED, "missing_blocks", &labels);
    let summary = report.find(DIVERGED, "", &labels).unwrap()["summary"].as_str().unwrap();
    let freeze = "ALTER TABLE `d`.`t` FREEZE PARTITION ID '0'";
    assert!(summary.contains("lacks 1000 rows in partition 0") && summary.contains(freeze), "{summary}");

    let shard = &operator.explain("d.t")["shards"][0];
    let is_freeze = |step: &&Value| step["sql"].as_str().is_some_and(|sql| sql.contains("FREEZE"));
    let before_any_entry =
        shard["steps"].as_array().unwrap().iter().take_while(|step| step["kind"] != "znode");
    assert!(shard["healthy"] == false, "{shard:#}");
    before_any_entry.filter(is_freeze).for_each(|step| carry_out(cluster, step));
    cluster.wait_until(0, "SELECT max(is_frozen) FROM system.parts WHERE table = 't' AND rows = 1000");

    let table = verify(operator, &["d.t"], 2);
    let found = &table["differences"][0];
    assert!(found["partition_id"] == "0" && found["replica"] == "r2" && found["rows"] == 1000, "{table:#}");
}

/// `verify.interval` is at its default, which outlasts the test's patience.
fn a_cleared_lost_flag(cluster: &Cluster, operator: &Operator) {
    let path = cluster.create_table("lost", &format!("{SHORT_LOG}, {NO_MERGES}"));
    let is_lost = format!("{}/is_lost", cluster.replica_path(1, "lost"));
    cluster.sql(1, "DETACH TABLE d.lost SYNC");
    cluster.insert(0, "lost", 20);
    wait_for("is_lost", || cluster.zk().get(&is_lost) == "1");
    wait_for("a trimmed log", || cluster.zk().children(&format!("{path}/log")).len() < 12);
    let (daemon, labels) = (operator.start_daemon(), [("table", "lost"), ("replica", "r2")]);
    daemon.wait_values("clickhouse_replica_lost", &labels, &[1.0]);

    cluster.zk().set(&is_lost, "0");
    cluster.sql(1, "ATTACH TABLE d.lost");
    cluster.wait_healthy(1, "lost");
    cluster.sync("lost");
    daemon.wait_alert(DIVERGED, "firing", &labels);
    let lacking = 20 - cluster.count(1, "lost");
    daemon.wait_values("clickhouse_replica_diverged_rows", &labels, &[lacking as f64]);
}

fn damage_on_disk(cluster: &Cluster, mut operator: Operator) {
    cluster.create_table("rotten", NO_MERGES);
    cluster.sql(0, "INSERT INTO d.rotten SELECT number, toString(number) FROM numbers(2000)");
    // No part stores it, so it differs at every read.
    cluster.sql(0, "ALTER TABLE d.rotten ADD COLUMN noise UInt32 DEFAULT rand() SETTINGS alter_sync = 2");
    cluster.sync("rotten");

    let refused = verify(&operator, &["d.rotten", "--rows"], 3);
    assert!(refused["not_compared"].to_string().contains("GRANT SELECT ON `d`.`rotten`"), "{refused:#}");

    let login = &mut operator.cluster_config()["clickhouse"];
    (login["user"], login["password"]) = (json!(PLAIN_USER), json!(PLAIN_PASSWORD));
    assert_eq!(verify(&operator, &["d.rot*", "--rows"], 0)["equal_rows"], 2000);

    let part = cluster
        .sql(1, "SELECT path FROM system.parts WHERE table = 'rotten' AND partition_id = '1' AND active");
    let file = Path::new(&part).join("data.bin");
    let mut bytes = fs::read(&file).unwrap();
    bytes[40] ^= 0xFF;
    fs::write(&file, bytes).unwrap();
    let damaged = verify(&operator, &["d.rotten", "--rows"], 2);
    let found = &damaged["differences"][0];
    assert!(
        found["replica"] == "r2" && found["partition_id"] == "1" && found["damage"].is_string(),
        "{damaged:#}"
    );
}

/// Returns the first table. A sibling's DETACH can fail a poll, and then `verify` rightly cannot tell.
#[track_caller]
fn verify(operator: &Operator, arguments: &[&str], code: i32) -> Value {
    let outcome = wait_for_ok("verify to see everything", || {
        let outcome = operator.run(&[&["verify", "--format", "json"], arguments].concat());
        if outcome.code == 3 && outcome.json()["unseen"] != json!([]) { Err(outcome) } else { Ok(outcome) }
    });
    assert_eq!(outcome.code, code, "{outcome}");
    outcome.json()["tables"][0].take()
}
