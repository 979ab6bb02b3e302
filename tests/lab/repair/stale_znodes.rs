//! Znodes that no longer tell the truth: an old metadata version, a quorum, a false entry, and unused partitions.

use serde_json::json;
use xtask::Version::{V24_8, V25_8};
use xtask::{Cluster, KillPoint, Operator, Reading, Version};

use super::engines::{Engine, Engines};

const QUORUM: &str = "SETTINGS insert_quorum = 2, insert_quorum_parallel = 0, insert_keeper_max_retries = 0";

#[test]
fn one_repair_mends_them_all() {
    mend_them_all(V25_8, &Engine::USUAL, |operator, arguments| operator.repairs(arguments));
}

#[test]
#[ignore = "slow tier"]
fn an_older_server_is_mended_though_the_repair_is_killed() {
    mend_them_all(V24_8, &[Engine::Summing], |operator, arguments| {
        assert!(operator.repairs_though_killed(arguments) > 10)
    });
}

#[test]
#[ignore = "slow tier"]
fn a_replica_that_starts_between_two_deletions_gives_up_no_part() {
    let cluster = Cluster::start(&[V25_8; 2]);
    let operator = Operator::new(crate::binary(), &cluster, Reading::Direct);
    let mut engines = false_entry(&cluster, &[Engine::Plain]);
    let queue = format!("{}/replicas/r2/queue", engines.tables[0].path);
    while cluster.zk().children(&queue).iter().any(|entry| entry == "queue-0000009001") {
        for point in [KillPoint::BeforeEffect, KillPoint::AfterEffect] {
            assert!(operator.repair_until(point, &[]).is_none(), "the repair was not killed");
        }
    }
    cluster.wait_until(1, "SELECT NOT is_readonly AND log_pointer > log_max_index FROM system.replicas");
    let waiting =
        "SELECT new_part_name, num_tries FROM system.replication_queue WHERE startsWith(new_part_name, '1_')";
    assert_eq!(cluster.sql(1, waiting), "1_6_9_1\t0");
    operator.repairs(&[]);
    assert_eq!(cluster.sql(1, "SELECT lost_part_count FROM system.replicas"), "0");
    engines.assert_recovered();
}

fn mend_them_all(version: Version, kinds: &[Engine], repair: impl Fn(&Operator, &[&str])) {
    let cluster = Cluster::start(&[version; 2]);
    let mut operator = Operator::new(crate::binary(), &cluster, Reading::Direct);
    operator.rule("ClickHouseTooManyZnodes", json!({"threshold": 1000}));
    let faults = [old_version, stale_quorum, false_entry, unused_partitions];
    let mut all = faults.map(|fault| fault(&cluster, kinds));
    operator.expect("ClickHouseMetadataMismatch", "", &[]);
    let plan = operator.json(&["explain", "d.leftover*"]);
    let decisions = plan["shards"].as_array().expect("entries").iter().flat_map(|entry| {
        let steps = entry["steps"].as_array().expect("steps").iter();
        steps.filter(|step| step["needs_id"] == true).filter_map(|step| step["id"].as_str())
    });
    let arguments: Vec<_> = decisions.flat_map(|id| ["--accept", id]).collect();
    assert_eq!(arguments.len(), 2 * kinds.len(), "{plan:#}");
    repair(&operator, &arguments);
    all.iter_mut().for_each(Engines::assert_recovered);
    let [_, quorum, _, partitions] = &all;
    quorum.sql(0, &format!("INSERT INTO @ {QUORUM} VALUES (100, 1)"));
    for table in &partitions.tables {
        assert_eq!(cluster.zk().children(&format!("{}/block_numbers", table.path)), ["0", "1"]);
    }
    operator.wait_quiet();
}

fn filled<'a>(cluster: &'a Cluster, kinds: &[Engine], prefix: &str) -> Engines<'a> {
    let mut engines = Engines::of(
        cluster,
        kinds,
        prefix,
        "old_parts_lifetime = 0, max_cleanup_delay_period = 1, \
        cleanup_delay_period = 1, cleanup_delay_period_random_add = 0",
    );
    engines.insert(0, 0, 3);
    engines.sync();
    engines
}

fn old_version<'a>(cluster: &'a Cluster, kinds: &[Engine]) -> Engines<'a> {
    let engines = filled(cluster, kinds, "behind");
    engines.sql(0, "ALTER TABLE @ ADD CONSTRAINT positive CHECK n > 0 SETTINGS alter_sync = 2");
    engines.sync();
    for table in &engines.tables {
        cluster.zk().set(&format!("{}/replicas/r2/metadata_version", table.path), "0");
    }
    engines
}

/// The first table's part is on every replica, and the others' were dropped.
fn stale_quorum<'a>(cluster: &'a Cluster, kinds: &[Engine]) -> Engines<'a> {
    let engines = filled(cluster, kinds, "quorum");
    let status = "version: 1\npart_name: 0_2_2_0\nrequired_number_of_replicas: 3\nactual_number_of_replicas: 2\n\
                  replicas:\nr1\nr2\n";
    cluster.zk().create(&format!("{}/quorum/status", engines.tables[0].path), status);
    for table in engines.tables[1..].iter().map(|table| table.quoted()) {
        cluster.sql(1, &format!("SYSTEM STOP FETCHES {table}"));
        let insert = format!("INSERT INTO {table} {QUORUM}, insert_quorum_timeout = 50 VALUES (1, 1)");
        assert!(cluster.try_sql(0, &insert).is_err_and(|error| error.contains("UNKNOWN_STATUS_OF_INSERT")));
        cluster.sql(0, &format!("ALTER TABLE {table} DROP PARTITION 1 SETTINGS alter_sync = 2"));
        cluster.sql(1, &format!("SYSTEM START FETCHES {table}"));
    }
    engines.sync();
    engines
}

/// One entry crosses a real part, and two more cross each other. A real insert waits behind them.
fn false_entry<'a>(cluster: &'a Cluster, kinds: &[Engine]) -> Engines<'a> {
    let mut engines = filled(cluster, kinds, "overlap");
    engines.sql(0, "OPTIMIZE TABLE @ FINAL SETTINGS alter_sync = 2");
    engines.sql(1, "DETACH TABLE @ SYNC");
    for table in &engines.tables {
        for (number, part) in ["0_1_4_1", "1_5_7_1", "1_6_9_1"].into_iter().enumerate() {
            let entry = format!(
                "format version: 4\ncreate_time: 2020-01-01 00:00:00\nsource replica: r1\nblock_id: \nget\n{part}\n"
            );
            cluster.zk().create(&format!("{}/replicas/r2/queue/queue-000000900{number}", table.path), &entry);
        }
    }
    engines.insert(0, 0, 1);
    engines.sql(1, "ATTACH TABLE @");
    engines
}

/// Partition 1 is among them, which the servers remember and which gets rows again.
fn unused_partitions<'a>(cluster: &'a Cluster, kinds: &[Engine]) -> Engines<'a> {
    let engines = filled(cluster, kinds, "leftover");
    (0..2).for_each(|server| engines.sql(server, &format!("INSERT INTO @ VALUES (1, {})", server + 1)));
    engines.sql(0, "ALTER TABLE @ DROP PARTITION 1 SETTINGS alter_sync = 2");
    for table in &engines.tables {
        let unused: Vec<_> = (10..1100).map(|id| format!("{}/block_numbers/{id}", table.path)).collect();
        cluster.zk().create_many(&unused);
    }
    for server in 0..2 {
        let outdated = "table LIKE 'leftover%' AND partition_id = '1' AND _state != ''";
        cluster.wait_until(server, &format!("SELECT count() = 0 FROM system.parts WHERE {outdated}"));
    }
    engines
}
