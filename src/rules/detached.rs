//! The rule about rows that ClickHouse itself has detached.

use super::rule::{minutes, older_than, rule};

rule! {
    /// **Meaning.** ClickHouse moved recently written parts to `detached/`, the table lacks their blocks, and no
    /// dropped partition explains that. With `ignored` or `unexpected`, ZooKeeper did not list them on any
    /// replica, as after it is restored from a backup. With `clone`, a lost replica held them and the replica
    /// that it cloned did not. Only a table's newest 200 such parts of the last week are compared.
    ///
    /// **Impact.** Acknowledged rows are missing from every query, while the replicas agree and look healthy.
    ///
    /// **Confirm.** `replwatch explain DB.TABLE` names parts, and `system.detached_parts` has them all. A
    /// `clone_` part may also be one that `DROP PART` or a TTL removed while its replica was away.
    ///
    /// **Fix.** `replwatch explain DB.TABLE` gives an `mv` for each directory that is needed. After those,
    /// `replwatch repair` attaches them. If the rows are not wanted, use `ALTER TABLE ... DROP DETACHED PART`.
    ///
    /// **Do not.** Never attach a part on several replicas, or one that shares blocks with a part that is
    /// active or that you attach: that doubles rows.
    ROWS_DETACHED = ClickHouseRowsDetached, RowsDetached, Warning, minutes(0), older_than(minutes(24 * 60)),
        "Keep detached/. {explain}"
}
