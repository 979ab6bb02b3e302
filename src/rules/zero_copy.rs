//! Rules on the lock audit's results.

use super::rule::{minutes, older_than, rule};

rule! {
    /// **Meaning.** Zero-copy locks pin objects that nothing uses. Their replica was dropped
    /// (`replica_gone`), no longer has the part (`part_gone`), or their table no longer exists
    /// (`table_gone`).
    ///
    /// **Impact.** ClickHouse never deletes those objects, so storage leaks. No rows are at risk, and nothing
    /// is urgent.
    ///
    /// **Confirm.** `replwatch locks` lists each lock with its verdict, reason and age.
    ///
    /// **Fix.** Follow `replwatch explain DB.TABLE`. It prints deletions only with `exclusive_root: true`,
    /// and only when frozen parts can be seen. Deleting a lock frees nothing by itself;
    /// `replwatch check --deep` finds the objects left as orphans.
    ///
    /// **Do not.** Never delete an unexplained or suspect lock, or a whole subtree: shards can share one, and
    /// a missing lock loses data. Switching zero-copy off can lose data too.
    STALE_LOCKS = ClickHouseZeroCopyStaleLocks, StaleLocks, Warning, minutes(0), None,
        "See `replwatch locks`."
}

rule! {
    /// **Meaning.** A replica uses shared objects that only its peers have locked, or that nobody has. A
    /// second reading confirmed it.
    ///
    /// **Impact.** The last replica to unlock an object deletes it. When the peers merge or drop that part,
    /// this replica's copy becomes unreadable.
    ///
    /// **Confirm.** `replwatch explain DB.TABLE` names the parts and the lock znodes that are missing.
    ///
    /// **Fix.** Act before the peers let go of the parts: hold off drops and mutations, create the missing
    /// locks with `replwatch repair DB.TABLE`, and run `replwatch check` again. Then find what removed them,
    /// such as a clean-up script or a restored ensemble.
    ///
    /// **Do not.** Never drop, truncate or optimize the table on any replica first. Do not switch zero-copy
    /// off: replicas then delete shared objects regardless of locks, which can lose data.
    MISSING_LOCKS = ClickHouseZeroCopyMissingLocks, MissingLocks, Critical, minutes(0), None,
        "{explain}"
}

rule! {
    /// **Meaning.** `allow_remote_fs_zero_copy_replication` is off on a replica that still shares objects.
    ///
    /// **Impact.** That replica deletes shared objects without consulting the locks. Its next merge or drop
    /// can lose data on its peers.
    ///
    /// **Confirm.** `replwatch explain DB.TABLE` names the replicas; outside a Replicated database,
    /// `MODIFY SETTING` applies to only one.
    ///
    /// **Fix.** Switch the setting back on everywhere, and run `replwatch check --deep`. To leave zero-copy,
    /// stop writes, then either:
    ///
    /// 1. With a tiered policy, move every partition to the local disk on every replica, wait for the locks
    ///    to go, switch the setting off everywhere, and move back.
    /// 2. Otherwise copy into a new table without zero-copy, sync every replica, `EXCHANGE TABLES`, and drop
    ///    the old one with its setting still on.
    ///
    /// **Do not.** Never switch it off on the other replicas too, drop the table, or run `OPTIMIZE FINAL`.
    /// Each can lose data.
    DISABLED_WHILE_SHARED = ClickHouseZeroCopyDisabledWhileShared, ZeroCopyDisabled, Critical, minutes(0), None,
        "Switch it back on."
}

rule! {
    /// **Meaning.** A `part_exclusive_lock` is old, and the replica that holds it shows no progress.
    ///
    /// **Impact.** The other replicas wait for the holder to merge, mutate or move that part, so their queues
    /// stall behind it.
    ///
    /// **Confirm.** The znode's data names the holder. Look for the part in its `system.merges` and
    /// `system.moves`, and run `replwatch explain DB.TABLE`. A long merge that advances is normal.
    ///
    /// **Fix.** Repair what blocks the holder, usually the object store or a full disk. The lock is
    /// ephemeral: if the holder is hung, restarting that server ends its session and frees the lock.
    ///
    /// **Do not.** Never delete the lock while its holder runs, or touch the persistent locks beside it. Do
    /// not switch zero-copy off: that can lose data.
    MERGE_LOCK_STUCK = ClickHouseZeroCopyMergeLockStuck, MergeLockStuck, Warning, minutes(0), older_than(minutes(60)),
        "See system.merges there."
}
