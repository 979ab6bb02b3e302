//! Each fault that the audit reports, in a table of its own.

use serde_json::json;
use xtask::{Cluster, Operator, ZERO_COPY};

use super::audit::{DISABLED, Finding, Listing, MERGE_LOCK_STUCK, MISSING, expect_only, operators};
use super::tables::{
    ABSENT_PART, FIRST_PART, filled, lock_of, locks_under, shared, start_cluster, switch_zero_copy,
};

pub struct Planted {
    pub findings: Vec<Finding>,
    pub stale_locks: Vec<String>,
}

/// Only the planted exclusive lock gets a short threshold, so that a slow merge elsewhere is no finding.
pub fn expect_planted_merge_lock_soon(operator: &mut Operator) {
    operator.rule(MERGE_LOCK_STUCK, json!({"tables": [{"match": "d.blocked", "threshold": "2s"}]}));
}

/// Needs the replicas r1 and r2.
pub fn plant_faults(cluster: &Cluster) -> Planted {
    for table in ["leaky", "unlocked", "off_on_one", "off_on_all", "blocked"] {
        shared(cluster, table, &[]);
    }

    let of_absent_part = cluster.plant_lock("leaky", ABSENT_PART, "r1");
    // Beside the locks of live replicas, under a name that starts like one of theirs.
    let of_absent_replica = format!("{}0", lock_of(cluster, &cluster.lock_dir("leaky"), FIRST_PART, "r1"));
    cluster.zk().create(&of_absent_replica, "");

    cluster.zk().delete(&lock_of(cluster, &cluster.lock_dir("unlocked"), FIRST_PART, "r2"));

    switch_zero_copy(cluster, 0, "off_on_one", false);
    switch_zero_copy(cluster, 0, "off_on_all", false);
    switch_zero_copy(cluster, 1, "off_on_all", false);

    let exclusive = format!("{}/{FIRST_PART}_1/part_exclusive_lock", cluster.lock_dir("blocked"));
    cluster.zk().create_ephemeral(&exclusive, "r2");
    cluster.sql(0, "ALTER TABLE d.blocked UPDATE b = 'changed' WHERE a % 2 = 0");

    Planted {
        findings: vec![
            Finding::stale("leaky", "r1", "part_gone"),
            Finding::stale("leaky", "r10", "replica_gone"),
            Finding::new(MISSING, "unlocked", "r2"),
            Finding::new(DISABLED, "off_on_one", "r1"),
            Finding::new(DISABLED, "off_on_all", "r1"),
            Finding::new(DISABLED, "off_on_all", "r2"),
            Finding::new(MERGE_LOCK_STUCK, "blocked", "r2"),
        ],
        stale_locks: vec![of_absent_part, of_absent_replica],
    }
}

/// Of one part in one table, and of the whole of another.
fn remove_every_lock(cluster: &Cluster) -> Vec<Finding> {
    let mut findings = Vec::new();
    for (table, below) in [("bare_part", format!("/{FIRST_PART}")), ("bare_table", String::new())] {
        shared(cluster, table, &[]);
        cluster.zk().delete_recursively(&format!("{}{below}", cluster.lock_dir(table)));
        findings.extend(["r1", "r2"].map(|replica| Finding::new(MISSING, table, replica)));
    }
    findings
}

/// Gives r2 a lock on a part that it has, under an object id that it does not use.
fn leak_on_other_objects(cluster: &Cluster, table: &str) -> String {
    let lock = format!("{}/{FIRST_PART}/data_lab_{}/r2", cluster.lock_dir(table), "z".repeat(29));
    cluster.zk().create(&lock, "");
    lock
}

/// r1 no longer has a shared part active, and will delete the objects that r2 still reads.
fn merge_ahead_with_zero_copy_off(cluster: &Cluster) -> Finding {
    filled(cluster, "ahead", &[ZERO_COPY, "old_parts_lifetime = 3600"]);
    cluster.sql(1, "SYSTEM STOP REPLICATION QUEUES d.ahead");
    switch_zero_copy(cluster, 0, "ahead", false);
    cluster.sql(0, "OPTIMIZE TABLE d.ahead FINAL");
    Finding::new(DISABLED, "ahead", "r1")
}

#[test]
fn commands_find_each_fault_and_nothing_else() {
    let cluster = start_cluster(2);
    shared(&cluster, "healthy", &[]);
    cluster.create_table("plain", "");
    cluster.insert(0, "plain", 2);
    let mut planted = plant_faults(&cluster);
    planted.findings.extend(remove_every_lock(&cluster));
    planted.findings.push(merge_ahead_with_zero_copy_off(&cluster));
    shared(&cluster, "doubled", &[]);
    planted.stale_locks.push(leak_on_other_objects(&cluster, "doubled"));
    planted.findings.push(Finding::stale("doubled", "r2", "part_gone"));

    for mut operator in operators(&cluster) {
        expect_planted_merge_lock_soon(&mut operator);
        let report = expect_only(&planted.findings, || operator.check());
        assert_eq!(report.code, Some(2), "a missing lock is critical: {report}");

        let listing = Listing::expect_stale(&operator, &planted.stale_locks);
        assert_eq!(listing.code, 1, "stale locks give exit code 1: {listing}");
        let lock = listing.lock(&planted.stale_locks[0]);
        for (field, value) in
            [("table", "leaky"), ("part", ABSENT_PART), ("replica", "r1"), ("cause", "part_gone")]
        {
            assert_eq!(lock[field], value, "the {field} of {lock:#}");
        }
        assert!(
            lock["age_seconds"].as_f64().is_some_and(|age| age >= 2.0),
            "younger than its grace: {lock:#}"
        );

        let printed = operator.run(&["locks", "d.leaky"]);
        assert!(printed.stdout.contains(ABSENT_PART), "the stale lock is not printed: {printed}");
        let printed = operator.run(&["locks", "d.healthy"]);
        assert_eq!(printed.code, 0, "another table's locks count: {printed}");
    }

    // Now the leaked lock stands in for a missing one.
    let own = locks_under(&cluster, &cluster.lock_dir("doubled")).into_iter().find(|lock| {
        lock.contains(FIRST_PART) && lock.ends_with("/r2") && !planted.stale_locks.contains(lock)
    });
    cluster.zk().delete(&own.expect("r2 holds a lock of its own"));
    let [operator, _] = operators(&cluster);
    let explained = operator.run(&["explain", "d.doubled"]);
    assert!(explained.stdout.contains(&format!("Lock {FIRST_PART} for r2")), "it is masked: {explained}");
}
