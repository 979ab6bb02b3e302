//! Rules about inserts that are refused, and the two warnings that come before.

use super::rule::{above, minutes, older_than, rule};

rule! {
    /// **Meaning.** An insert would be refused now, whether or not one is tried. With `too_many_parts`, a
    /// replica has reached its table's `parts_to_throw_insert` or `max_parts_in_total`. With `disk_full`, no
    /// volume of a storage policy has room, or the first has less than `min_free_disk_bytes_to_perform_insert`
    /// or its ratio asks for; that is one alert for the server. With `quorum_unsatisfied`, an earlier insert
    /// with `insert_quorum_parallel = 0` has not reached enough replicas.
    ///
    /// **Impact.** Clients get `TOO_MANY_PARTS`, `NOT_ENOUGH_SPACE` or `UNSATISFIED_QUORUM_FOR_PREVIOUS_WRITE`,
    /// and rows that they do not send again are lost. A full disk also stops merges and fetches. A quorum holds
    /// up only other quorum inserts.
    ///
    /// **Confirm.** Count the active rows of `system.parts` by `partition_id`; read `system.disks`; or read
    /// `status` under the table's `quorum` in `system.zookeeper`.
    ///
    /// **Fix.** For `too_many_parts`, raise the setting that the alert names with
    /// `ALTER TABLE ... MODIFY SETTING` on each replica, which buys time, and follow
    /// `ClickHouseTooManyParts`. For `disk_full`, add space, or remove backups under `shadow/` and old system
    /// logs. For `quorum_unsatisfied`, start the replicas that lack the part, and their fetches. If the part
    /// was dropped, or every replica that is left has it, `replwatch repair DB.TABLE` deletes the znode
    /// `quorum/status`.
    ///
    /// **Do not.** Never delete a part's files by hand, or run `OPTIMIZE FINAL` on a disk that is nearly full.
    /// Do not delete `quorum/status` while a replica can still fetch the part.
    INSERTS_REFUSED = ClickHouseInsertsRefused, InsertsRefused, Critical, minutes(3), None,
        "Tell whoever writes to it, so that failed inserts are sent again. {explain}"
}

rule! {
    /// **Meaning.** A partition has this share of its table's `parts_to_throw_insert`, or the table has it of
    /// `max_parts_in_total`, and the parts are not draining. A partition whose parts are larger on average than
    /// `max_avg_part_size_for_too_many_parts` has no limit. A threshold below 0.1 acts as 0.1.
    ///
    /// **Impact.** Queries slow down, inserts are delayed, and at the limit they are refused.
    ///
    /// **Confirm.** Count the active rows of `system.parts` by `partition_id`. Look for the table in
    /// `system.merges`, and for its `MERGE_PARTS` entries in `system.replication_queue`.
    ///
    /// **Fix.** For `merges_stopped`, run `SYSTEM START MERGES`. For `merges_not_assigned`, check that the table
    /// has a leader, that its disk has room for a merge, and its `max_replicated_merges_in_queue` and
    /// `max_bytes_to_merge_at_max_space_in_pool`; parts of different partitions never merge, so too many
    /// partitions need a coarser key. For `merges_behind`, insert larger batches or use `async_insert`, and let
    /// mutations finish.
    ///
    /// **Do not.** Never take a higher limit for the cure. A restart does not help, and is slow with many parts.
    TOO_MANY_PARTS = ClickHouseTooManyParts, TooManyParts, Warning, minutes(15), above(0.5),
        "{explain}"
}

rule! {
    /// **Meaning.** At its present pace, the disks of a storage policy under replicated tables are full within the
    /// threshold. The pace must have held for six hours, or for one if under two hours are left, so only the
    /// daemon raises this. A policy with a remote disk never fills.
    ///
    /// **Impact.** Large merges stop first, so parts pile up. Then inserts and fetches fail.
    ///
    /// **Confirm.** Read `system.disks`, and sum `bytes_on_disk` by table in `system.parts` and
    /// `system.detached_parts`. Look for backups under `shadow/`, and for other programs' files.
    ///
    /// **Fix.** Add space or a volume, shorten a TTL, or drop old partitions and backups. Look at the other
    /// replicas too: they hold the same rows.
    ///
    /// **Do not.** Never delete a part's files by hand. Do not free space with `ALTER TABLE ... DELETE` or
    /// `OPTIMIZE FINAL`: both write new parts first.
    DISK_FILLING = ClickHouseDiskFilling, DiskFilling, Warning, minutes(15), older_than(minutes(24 * 60)),
        "Add space, or find what takes it."
}
