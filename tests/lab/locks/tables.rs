//! Zero-copy tables, and their locks as ZooKeeper itself shows them.

use xtask::{Cluster, QUICK_CLEANUP, Version, ZERO_COPY, wait_for_with};

pub const LOCK_ROOT: &str = "/clickhouse/zero_copy/zero_copy_s3";
pub const TIERED: &str = "storage_policy = 'tiered', allow_remote_fs_zero_copy_replication = 1";
pub const ALLOW_DETACH: &str = "disable_detach_partition_for_zero_copy_replication = 0";
pub const ALLOW_FREEZE: &str = "disable_freeze_partition_for_zero_copy_replication = 0";

/// The first part of partition 0, which every filled table has.
pub const FIRST_PART: &str = "0_0_0_0";
/// A part that no table has.
pub const ABSENT_PART: &str = "7_5_5_0";

pub fn start_cluster(replicas: usize) -> Cluster {
    Cluster::builder(&vec![Version::V25_8; replicas]).minio().start()
}

/// Creates a table with exactly these settings, and with the parts `0_0_0_0` and `1_0_0_0` on every replica.
pub fn filled(cluster: &Cluster, table: &str, settings: &[&str]) {
    cluster.create_table(table, &settings.join(", "));
    cluster.insert(0, table, 2);
    cluster.sync(table);
}

/// A filled zero-copy table on MinIO, which lets go of outdated parts within seconds.
pub fn shared(cluster: &Cluster, table: &str, more_settings: &[&str]) {
    filled(cluster, table, &[&[ZERO_COPY, QUICK_CLEANUP], more_settings].concat());
}

pub fn switch_zero_copy(cluster: &Cluster, server: usize, table: &str, on: bool) {
    let setting = format!("allow_remote_fs_zero_copy_replication = {}", u8::from(on));
    cluster.sql(server, &format!("ALTER TABLE d.{table} MODIFY SETTING {setting}"));
}

/// Every `<part>/<object id>/<replica>` below a table's subtree.
pub fn locks_under(cluster: &Cluster, subtree: &str) -> Vec<String> {
    let mut paths = cluster.zk().descendants(subtree);
    paths.retain(|path| path[subtree.len()..].matches('/').count() == 3);
    paths
}

pub fn holder(lock: &str) -> &str {
    lock.rsplit('/').next().expect("a split yields at least one piece")
}

/// The one lock that a replica holds on a part.
#[track_caller]
pub fn lock_of(cluster: &Cluster, subtree: &str, part: &str, replica: &str) -> String {
    let part_node = format!("{subtree}/{part}/");
    let all = locks_under(cluster, subtree);
    let held: Vec<_> =
        all.iter().filter(|lock| lock.starts_with(&part_node) && holder(lock) == replica).collect();
    assert_eq!(held.len(), 1, "{replica} should hold one lock on {part}: {all:#?}");
    held[0].clone()
}

/// Adds a lock of `r1` on a part that never existed, in any subtree.
pub fn plant_under(cluster: &Cluster, subtree: &str) -> String {
    let lock = format!("{subtree}/{ABSENT_PART}/data_lab_{}/r1", "y".repeat(29));
    cluster.zk().create(&lock, "");
    lock
}

#[track_caller]
pub fn wait_unlocked(cluster: &Cluster, subtree: &str) {
    wait_for_with(
        &format!("the locks under {subtree} to go"),
        || locks_under(cluster, subtree).is_empty(),
        || format!("{:#?}", locks_under(cluster, subtree)),
    );
}

/// Freezes `FIRST_PART` on r1 and drops it everywhere. Returns r1's lock, which only the frozen copy needs.
pub fn freeze_and_drop(cluster: &Cluster, table: &str) -> String {
    shared(cluster, table, &[ALLOW_FREEZE]);
    cluster.sql(0, &format!("ALTER TABLE d.{table} FREEZE PARTITION 0 WITH NAME 'backup'"));
    cluster.sql(0, &format!("ALTER TABLE d.{table} DROP PARTITION 0"));
    for server in 0..cluster.servers.len() {
        wait_no_parts(cluster, server, &format!("table = '{table}' AND name = '{FIRST_PART}'"));
    }
    lock_of(cluster, &cluster.lock_dir(table), FIRST_PART, "r1")
}

/// Waits until no part matches, in any state.
#[track_caller]
pub fn wait_no_parts(cluster: &Cluster, server: usize, condition: &str) {
    // Parts that are being deleted are listed only if `_state` is read.
    let query =
        format!("SELECT empty(groupArray(_state)) FROM system.parts WHERE database = 'd' AND {condition}");
    cluster.wait_until(server, &query);
}
