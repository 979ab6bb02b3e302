//! Locks with no active part, and parts with no lock, that are all as they should be.

use std::fs;
use std::path::PathBuf;
use std::thread;

use xtask::{Cluster, Fetch, HTTP, QUICK_CLEANUP, ZERO_COPY};

use super::audit::{Finding, Listing, claim_exclusive_root, expect_only, operators};
use super::tables::{
    ABSENT_PART, ALLOW_DETACH, FIRST_PART, TIERED, filled, freeze_and_drop, lock_of, locks_under, shared,
    start_cluster, switch_zero_copy,
};

#[test]
fn normal_locks_and_parts_are_no_finding() {
    let cluster = start_cluster(2);
    let in_use = [
        outdated(&cluster),
        held_by_a_query(&cluster),
        freeze_and_drop(&cluster, "frozen"),
        detached_by_rename(&cluster),
        attached_under_a_new_name(&cluster),
        being_fetched(&cluster),
    ];
    let of_unusable_tables =
        [detached_tables(&cluster), dropped_tables(&cluster), read_only(&cluster)].concat();
    parts_without_locks(&cluster);
    shared(&cluster, "littered", &[]);
    cluster.zk().create(&format!("{}/0_8_8_0", cluster.lock_dir("littered")), "");
    cluster.zk().create(&format!("{}/0_9_9_0/data_lab_empty", cluster.lock_dir("littered")), "");
    let stale = [cluster.plant_lock("littered", ABSENT_PART, "r1")];

    for mut operator in operators(&cluster) {
        // With it, a table that is out of sight cannot pass for another cluster's.
        claim_exclusive_root(&mut operator);
        let listing = Listing::expect_stale(&operator, &stale);
        for lock in &in_use {
            listing.assert_verdict(lock, "in_use");
        }
        for lock in &of_unusable_tables {
            assert!(cluster.zk().exists(lock), "ClickHouse has let go of {lock}");
            assert_ne!(listing.lock(lock)["verdict"], "suspect", "a table still needs {lock}: {listing}");
        }
        expect_only(&[Finding::stale("littered", "r1", "part_gone")], || operator.check());
    }
}

fn outdated(cluster: &Cluster) -> String {
    filled(cluster, "outdated", &[ZERO_COPY, "old_parts_lifetime = 3600"]);
    replace_parts(cluster, "outdated")
}

fn held_by_a_query(cluster: &Cluster) -> String {
    shared(cluster, "held", &[]);
    let url = format!("{}/?query_id=holder", cluster.servers[0].url());
    let query = "SELECT sum(a + sleepEachRow(1)) FROM (SELECT a FROM d.held UNION ALL SELECT number FROM numbers(3600)) \
                 SETTINGS max_block_size = 1";
    // The query outlives its client's timeout, and ends with the server.
    thread::spawn(move || HTTP.post(url).body(query).fetch_text().is_ok());
    cluster.wait_until(0, "SELECT count() FROM system.processes WHERE query_id = 'holder' AND read_rows > 0");
    replace_parts(cluster, "held")
}

/// Returns r1's lock on a part that a mutation has made outdated.
fn replace_parts(cluster: &Cluster, table: &str) -> String {
    cluster
        .sql(0, &format!("ALTER TABLE d.{table} UPDATE b = 'changed' WHERE 1 SETTINGS mutations_sync = 2"));
    lock_of(cluster, &cluster.lock_dir(table), FIRST_PART, "r1")
}

fn detached_by_rename(cluster: &Cluster) -> String {
    set_aside(cluster, "renamed", &format!("ignored_{FIRST_PART}_try1"))
}

fn attached_under_a_new_name(cluster: &Cluster) -> String {
    let lock = set_aside(cluster, "reattached", FIRST_PART);
    cluster.sql(1, &format!("ALTER TABLE d.reattached ATTACH PART '{FIRST_PART}'"));
    cluster.sync("reattached");
    lock
}

/// Renames r2's `FIRST_PART` into `detached/`, as the server does with a part that it does not expect, and
/// drops the partition. Returns r2's lock.
fn set_aside(cluster: &Cluster, table: &str, directory: &str) -> String {
    shared(cluster, table, &[]);
    let query = format!("SELECT path FROM system.parts WHERE table = '{table}' AND name = '{FIRST_PART}'");
    let part = PathBuf::from(cluster.sql(1, &query));
    cluster.sql(1, &format!("DETACH TABLE d.{table} SYNC"));
    fs::rename(&part, part.with_file_name("detached").join(directory)).expect("move the part into detached/");
    cluster.zk().delete(&format!("{}/parts/{FIRST_PART}", cluster.replica_path(1, table)));
    cluster.sql(0, &format!("ALTER TABLE d.{table} DROP PARTITION 0"));
    cluster.sql(1, &format!("ATTACH TABLE d.{table}"));
    cluster.sync(table);
    lock_of(cluster, &cluster.lock_dir(table), FIRST_PART, "r2")
}

/// A real fetch is over too soon to be seen, so this makes the ephemeral lock that it would hold.
fn being_fetched(cluster: &Cluster) -> String {
    shared(cluster, "fetching", &[]);
    cluster.sql(1, "SYSTEM STOP FETCHES d.fetching");
    cluster.sql(0, "INSERT INTO d.fetching VALUES (0, 'on its way')");
    let of_r1 = lock_of(cluster, &cluster.lock_dir("fetching"), "0_1_1_0", "r1");
    let lock = format!("{}r2", of_r1.trim_end_matches("r1"));
    cluster.zk().create_ephemeral(&lock, "");
    lock
}

fn detached_tables(cluster: &Cluster) -> Vec<String> {
    take_away(cluster, "DETACH", "detached")
}

/// Without SYNC, a server keeps a dropped table for 480 s.
fn dropped_tables(cluster: &Cluster) -> Vec<String> {
    take_away(cluster, "DROP", "dropped")
}

/// Takes one table away from r2, and another from both replicas. Returns their locks.
fn take_away(cluster: &Cluster, verb: &str, name: &str) -> Vec<String> {
    let mut locks = Vec::new();
    for (table, servers) in [(format!("{name}_on_one"), 1..2), (format!("{name}_on_all"), 0..2)] {
        shared(cluster, &table, &[]);
        locks.extend(locks_under(cluster, &cluster.lock_dir(&table)));
        for server in servers {
            cluster.sql(server, &format!("{verb} TABLE d.{table}"));
        }
    }
    locks
}

/// r2 is no longer registered, like a dropped replica, but still has its parts.
fn read_only(cluster: &Cluster) -> Vec<String> {
    shared(cluster, "read_only", &[]);
    cluster.sql(1, "DETACH TABLE d.read_only SYNC");
    cluster.zk().delete_recursively(&cluster.replica_path(1, "read_only"));
    cluster.sql(1, "ATTACH TABLE d.read_only");
    cluster.wait_until(1, "SELECT is_readonly FROM system.replicas WHERE table = 'read_only'");
    locks_under(cluster, &cluster.lock_dir("read_only"))
}

fn parts_without_locks(cluster: &Cluster) {
    // r2 keeps on its local disk the very part that r1 has locked.
    filled(cluster, "tiered", &[TIERED, QUICK_CLEANUP]);
    cluster.sql(0, "ALTER TABLE d.tiered MOVE PARTITION 0 TO DISK 's3'");

    shared(cluster, "copied", &[ALLOW_DETACH]);
    cluster.sql(0, "ALTER TABLE d.copied DETACH PARTITION 0 SETTINGS alter_sync = 2");

    filled(cluster, "covered", &[ZERO_COPY]);
    cluster.sql(0, "ALTER TABLE d.covered DROP PARTITION 0 SETTINGS alter_sync = 2");

    filled(cluster, "predating", &["storage_policy = 's3', allow_remote_fs_zero_copy_replication = 0"]);
    (0..2).for_each(|server| switch_zero_copy(cluster, server, "predating", true));
    cluster.insert(0, "predating", 1);
    cluster.sync("predating");
}
