//! Attaching a backup writes a log entry for each part, which can outrun a replica within seconds.

use std::fs;
use std::path::Path;

use serde_json::json;
use xtask::{Cluster, Operator, QUICK_CLEANUP, Reading, Version};

use crate::paging::{firing_lines, scale_down_every_for};

const NEARLY_LOST: &str = "ClickHouseReplicaNearlyLost";
const LOST: &str = "ClickHouseReplicaLost";

/// In two partitions: the first uses 0.6 of the log, and both outrun it.
const PARTS: u64 = 300;
const LOG: &str = "min_replicated_logs_to_keep = 2, max_replicated_logs_to_keep = 250";

#[test]
fn a_restore_warns_before_the_loss_and_only_if_a_replica_is_down() {
    let cluster = Cluster::start(&[Version::V25_8; 2]);
    create_backup(&cluster);
    for table in ["together", "alone"] {
        cluster.create_table(table, &format!("{LOG}, max_replicated_merges_in_queue = 0, {QUICK_CLEANUP}"));
        copy_backup_to_detached(&cluster, table);
    }
    let attach = |table: &str, partition: u8| {
        cluster.sql(0, &format!("ALTER TABLE d.{table} ATTACH PARTITION {partition}"));
    };
    let mut operator = Operator::new(crate::binary(), &cluster, Reading::ThroughClickHouse);
    scale_down_every_for(&mut operator, 5);
    operator.rule(NEARLY_LOST, json!({"for": "0s"}));
    operator.rule(LOST, json!({"for": "0s"}));
    let daemon = operator.start_daemon();
    let r2 = [("table", "alone"), ("replica", "r2")];
    daemon.wait_values("clickhouse_replica_lost", &r2, &[0.0]);

    attach("together", 0);
    attach("together", 1);
    cluster.sync("together");
    assert_eq!(cluster.count(1, "together"), PARTS);
    daemon.wait_polls("znodes", 3);
    assert_eq!(firing_lines(&daemon, ""), [""; 0], "a restore with both replicas up paged");

    cluster.stop_replica(1, "alone");
    attach("alone", 0);
    daemon.wait_alert(NEARLY_LOST, "firing", &r2);
    daemon.wait_values("clickhouse_replica_log_headroom_entries", &r2, &[100.0]);
    daemon.wait_values("clickhouse_replica_lost", &r2, &[0.0]);
    assert_eq!(firing_lines(&daemon, LOST), [""; 0], "the replica is not lost yet");

    attach("alone", 1);
    daemon.wait_alert(LOST, "firing", &r2);
    let warning = daemon.wait_alert(NEARLY_LOST, "inhibited", &r2);
    assert_eq!(warning["inhibited_by"], LOST, "{warning:#}");
    assert!(!firing_lines(&daemon, LOST).is_empty(), "the log names no page:\n{}", daemon.log());
}

fn create_backup(cluster: &Cluster) {
    cluster.sql(
        0,
        "CREATE TABLE d.backup (a UInt64, b String) ENGINE = MergeTree PARTITION BY a % 2 ORDER BY a",
    );
    cluster.sql(0, "SYSTEM STOP MERGES d.backup");
    let a_part_for_each_row = format!(
        "INSERT INTO d.backup SELECT number, toString(number) FROM numbers({PARTS}) SETTINGS \
         max_block_size = 1, max_insert_block_size = 1, min_insert_block_size_rows = 1, \
         min_insert_block_size_bytes = 1"
    );
    cluster.sql(0, &a_part_for_each_row);
}

fn copy_backup_to_detached(cluster: &Cluster, table: &str) {
    let home = cluster.sql(0, &format!("SELECT data_paths[1] FROM system.tables WHERE name = '{table}'"));
    for part in cluster.sql(0, "SELECT path FROM system.parts WHERE table = 'backup' AND active").lines() {
        let part = Path::new(part);
        let copy = Path::new(&home).join("detached").join(part.file_name().expect("a part has a name"));
        fs::create_dir_all(&copy).expect("the copy's folder is made");
        for file in fs::read_dir(part).expect("the part is listed") {
            let file = file.expect("the part is listed");
            fs::copy(file.path(), copy.join(file.file_name())).expect("the part's file is copied");
        }
    }
}
