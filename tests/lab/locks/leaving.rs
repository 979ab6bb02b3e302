//! The two ways out of zero-copy that the runbook gives.

use xtask::{Cluster, QUICK_CLEANUP};

use super::audit::{Listing, claim_exclusive_root, operators};
use super::tables::{TIERED, filled, locks_under, shared, start_cluster, switch_zero_copy, wait_unlocked};

#[test]
fn both_ways_out_of_zero_copy_keep_every_row() {
    let cluster = start_cluster(2);
    filled(&cluster, "moved", &[TIERED, QUICK_CLEANUP]);
    move_everything(&cluster, "s3");
    shared(&cluster, "copied", &[]);
    let tables = ["moved", "copied"];
    let rows = tables.map(|table| cluster.checksum(0, table));
    for table in tables {
        let locks = locks_under(&cluster, &cluster.lock_dir(table));
        assert_eq!(locks.len(), 4, "both replicas should lock both parts of {table}: {locks:#?}");
    }

    leave_through_the_local_disk(&cluster);
    leave_through_a_new_table(&cluster);

    for mut operator in operators(&cluster) {
        claim_exclusive_root(&mut operator);
        operator.wait_quiet();
        let listing = Listing::of(&operator);
        assert_eq!((listing.code, listing.scanned()), (0, 0), "locks are left: {listing}");
    }
    for (table, rows) in tables.into_iter().zip(rows) {
        assert_eq!(cluster.checksum(0, table), rows, "r1's rows of {table}");
        // With the setting off, this deletes every object that r1 knows, shared or not.
        cluster.sql(0, &format!("DROP TABLE d.{table} SYNC"));
        assert_eq!(cluster.checksum(1, table), rows, "r2's rows of {table} after it was dropped on r1");
    }
}

fn leave_through_the_local_disk(cluster: &Cluster) {
    move_everything(cluster, "default");
    wait_unlocked(cluster, &cluster.lock_dir("moved"));
    (0..2).for_each(|server| switch_zero_copy(cluster, server, "moved", false));
    move_everything(cluster, "s3");
}

fn leave_through_a_new_table(cluster: &Cluster) {
    let subtree = cluster.lock_dir("copied");
    cluster.create_table("copy", "storage_policy = 's3', allow_remote_fs_zero_copy_replication = 0");
    cluster.sql(0, "INSERT INTO d.copy SELECT * FROM d.copied");
    cluster.sync("copy");
    cluster.sql_everywhere("EXCHANGE TABLES d.copied AND d.copy");
    cluster.sql_everywhere("DROP TABLE d.copy SYNC");
    wait_unlocked(cluster, &subtree);
}

fn move_everything(cluster: &Cluster, disk: &str) {
    for partition in 0..2 {
        cluster.sql_everywhere(&format!("ALTER TABLE d.moved MOVE PARTITION {partition} TO DISK '{disk}'"));
    }
}
