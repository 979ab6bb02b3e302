//! The rule on the comparison of each table's replicas.

use super::rule::{minutes, rule};

rule! {
    /// **Meaning.** In two readings, a replica differed from its peers in a way that no queue or log entry
    /// will mend. It lacks blocks (`missing_blocks`), has other content in a part that should be equal
    /// (`different_content`), or has parts that ZooKeeper does not know (`not_in_zookeeper`). The usual causes
    /// are a queue entry that was deleted, an `is_lost` that was cleared by hand, and a restored ensemble.
    ///
    /// **Impact.** Answers depend on which replica is asked. Once the short replica assigns a merge across its
    /// gap, the missing rows are destroyed on every replica. Under steady inserts that can take seconds.
    ///
    /// **Confirm.** `replwatch verify DB.TABLE` lists each partition, with the rows and the parts that hold
    /// them.
    ///
    /// **Fix.** First run the `FREEZE` in the summary, on the replica that it names. A zero-copy table
    /// refuses it by default, so there copy the partition's rows into a table without zero-copy. Then run
    /// `replwatch repair DB.TABLE`, which needs no pause in the inserts. If the alert ends and nobody has
    /// mended anything, a merge may have destroyed the rows. That command still finds them in the holder's
    /// outdated parts, for `old_parts_lifetime`. After that they are only in the frozen copy.
    ///
    /// **Do not.** Never run `OPTIMIZE`, and never drop or re-create the replica that holds the rows.
    /// `SYSTEM SYNC REPLICA` and restarts fetch nothing, because nothing is queued.
    DIVERGED = ClickHouseReplicasDiverged, Diverged, Critical, minutes(0), None,
        "{explain}"
}
