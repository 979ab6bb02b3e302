//! Faults of one table. Each stands beside a harmless table, on which its alert must stay silent.

use std::fs;
use std::path::{Path, PathBuf};

use serde_json::json;
use xtask::{Cluster, Operator, QUICK_CLEANUP, Reading, SHORT_LOG, Version, wait_for, wait_for_ok};

const PARTS_LOST: &str = "ClickHousePartsLost";
const MUTATION_STUCK: &str = "ClickHouseMutationStuck";

#[test]
fn a_faulty_table_is_told_from_its_harmless_look_alike() {
    let cluster = Cluster::start(&[Version::V25_8; 2]);
    lose_a_part(&cluster);
    break_a_part(&cluster);
    fail_a_mutation(&cluster);
    pin_the_log(&cluster);
    leave_metadata_behind(&cluster);

    let mut operator = Operator::new(crate::binary(), &cluster, Reading::ThroughClickHouse);
    let young = operator.expect(PARTS_LOST, "", &[("table", "lost")]);
    young.assert_absent(MUTATION_STUCK);

    operator.rule(MUTATION_STUCK, json!({"threshold": "2s"}));
    let faults = [
        (PARTS_LOST, "lost", None, "broken"),
        ("ClickHouseBrokenParts", "broken", Some("r1"), "detached"),
        (MUTATION_STUCK, "failing", None, "mutated"),
        ("ClickHouseReplicationLogPinned", "pinned", Some("r2"), "busy"),
        ("ClickHouseMetadataMismatch", "behind", Some("r2"), "altering"),
    ];
    wait_for_ok("check to report every fault", || {
        let report = operator.check();
        let mut missing = Vec::new();
        for (alert, faulty, replica, harmless) in faults {
            let false_alarm = report.find(alert, "", &[("table", harmless)]);
            assert!(false_alarm.is_none(), "false alarm {alert} for {harmless}: {report}");
            let mut labels = vec![("table", faulty)];
            labels.extend(replica.map(|replica| ("replica", replica)));
            if report.find(alert, "", &labels).is_none() {
                missing.push(alert);
            }
        }
        if missing.is_empty() { Ok(()) } else { Err(format!("no {missing:?} in {report}")) }
    });

    // An old loss is no incident, and shows only in the metric.
    operator.rule(PARTS_LOST, json!({"threshold": "1s"}));
    let daemon = operator.start_daemon();
    daemon.wait_values("clickhouse_table_lost_parts", &[("table", "lost")], &[1.0]);
    daemon.wait_resolved(PARTS_LOST, &[]);
}

/// Damages the part that holds the table's first odd row, on r1.
fn damage_part(cluster: &Cluster, table: &str, damage: impl FnOnce(&Path) -> std::io::Result<()>) {
    let query = format!("SELECT path FROM system.parts WHERE table = '{table}' AND name = '1_0_0_0'");
    let part = PathBuf::from(cluster.sql(0, &query));
    assert!(part.starts_with(cluster.servers[0].dir()), "not a part of the lab's server: {part:?}");
    cluster.sql(0, &format!("DETACH TABLE d.{table} SYNC"));
    damage(&part).expect("the part is damaged");
    cluster.sql(0, &format!("ATTACH TABLE d.{table}"));
}

fn lose_a_part(cluster: &Cluster) {
    let path = cluster.create_table("lost", QUICK_CLEANUP);
    cluster.sql(1, "SYSTEM STOP FETCHES d.lost");
    cluster.sql(0, "SYSTEM STOP MERGES d.lost");
    cluster.sql(0, "INSERT INTO d.lost VALUES (1, 'the only copy')");
    cluster.sql(0, "INSERT INTO d.lost VALUES (3, 'kept')");
    damage_part(cluster, "lost", |part| fs::remove_dir_all(part));
    cluster.sql(1, "SYSTEM START FETCHES d.lost");
    wait_for("the part to be given up", || cluster.zk().get(&format!("{path}/lost_part_count")) == "1");
}

/// The peer has a good copy, so nothing is lost.
fn break_a_part(cluster: &Cluster) {
    for table in ["broken", "detached"] {
        cluster.create_table(table, "");
        cluster.sql(0, &format!("INSERT INTO d.{table} VALUES (1, 'on both replicas')"));
        cluster.sync(table);
    }
    damage_part(cluster, "broken", |part| fs::write(part.join("data.bin"), ""));
    cluster.wait_until(0, "SELECT count() = 1 FROM d.broken");
    cluster.sql(0, "ALTER TABLE d.detached DETACH PARTITION 1");
    cluster.wait_until(0, "SELECT count() = 1 FROM system.detached_parts WHERE table = 'detached'");
}

fn fail_a_mutation(cluster: &Cluster) {
    for table in ["mutated", "failing"] {
        cluster.create_table(table, "");
        cluster.insert(0, table, 2);
        cluster.sync(table);
    }
    cluster.sql(0, "ALTER TABLE d.mutated UPDATE b = 'new' WHERE 1");
    for server in 0..2 {
        cluster.wait_until(server, "SELECT min(is_done) FROM system.mutations WHERE table = 'mutated'");
    }
    cluster.sql(0, "ALTER TABLE d.failing UPDATE b = toString(throwIf(a > 0)) WHERE 1");
}

fn pin_the_log(cluster: &Cluster) {
    for table in ["pinned", "busy"] {
        cluster.create_table(table, SHORT_LOG);
        cluster.insert(0, table, 1);
        cluster.sync(table);
    }
    cluster.sql(1, "SYSTEM STOP PULLING REPLICATION LOG d.pinned");
    cluster.insert(0, "pinned", 30);
    cluster.insert(0, "busy", 30);
    cluster.sync("busy");
}

fn leave_metadata_behind(cluster: &Cluster) {
    cluster.create_table("behind", "");
    cluster.sql(0, "ALTER TABLE d.behind ADD COLUMN c UInt8 SETTINGS alter_sync = 2");
    cluster.sync("behind");
    cluster.zk().set(&format!("{}/metadata_version", cluster.replica_path(1, "behind")), "0");

    cluster.create_table("altering", "");
    cluster.sql(1, "SYSTEM STOP REPLICATION QUEUES d.altering");
    cluster.sql(0, "ALTER TABLE d.altering ADD COLUMN c UInt8 SETTINGS alter_sync = 1");
    cluster.wait_until(1, "SELECT count() > 0 FROM system.replication_queue WHERE type = 'ALTER_METADATA'");
}
