//! Rules about whole servers, and about what replwatch cannot see.

use super::rule::{above, minutes, rule};

rule! {
    /// **Meaning.** replwatch cannot see a target, or sees only part of it. The cause is usually
    /// `missing_grant`, `auth_failed`, `timeout` or `limit` (a read hit one of replwatch's size limits).
    ///
    /// **Impact.** Whatever needs this target is unknown. A real fault there may raise no alert.
    ///
    /// **Confirm.** Run `replwatch doctor`: it tries every connection and grant, and prints what cannot be
    /// seen.
    ///
    /// **Fix.** Apply the fix that `doctor` prints. The user needs `SELECT ON system.*` and
    /// `SHOW TABLES ON *.*`. Without the second, tables are silently absent.
    ///
    /// - For `timeout`, check the route and the target's load.
    /// - If a writable replica has no znodes, check the configured ensemble and chroot.
    /// - For the target `tables.include`, correct or remove the pattern that matches no table.
    /// - The target `evaluation` is a bug in replwatch: its evaluation of this cluster panics or hangs, and
    ///   `doctor` may show nothing wrong. It is critical, because no other alert of the cluster can start or end. Try
    ///   `replwatch check` meanwhile, and report the bug with the daemon's log. The daemon recovers by
    ///   itself once the cause is gone.
    ///
    /// **Do not.** Never take the absence of other alerts for health, or silence this one for good.
    BLIND = ReplwatchBlind, Blind, Warning, minutes(10), None,
        "Run `replwatch doctor`."
}

rule! {
    /// **Meaning.** A server does not answer replwatch over HTTP. It is stopped, hung, or cut off from the
    /// daemon.
    ///
    /// **Impact.** Its replicas are unseen. If it is really down they fall behind, and are marked lost once
    /// the log outruns them.
    ///
    /// **Confirm.** Run `replwatch doctor` for the error. `replwatch explain DB.TABLE` shows whether its
    /// replicas are still active in ZooKeeper; if so, the server is running, and its HTTP port or the route
    /// is at fault.
    ///
    /// **Fix.** Read the server's log, then start it or repair the route. Its replicas catch up by
    /// themselves. If it is retired, drop its replicas and remove it from the configuration.
    ///
    /// **Do not.** Never wipe its data directory, or drop the replicas of a server that will return.
    NODE_UNREACHABLE = ClickHouseNodeUnreachable, NodeUnreachable, Warning, minutes(10), None,
        "Check the host and its log."
}

rule! {
    /// **Meaning.** No server of this cluster answers replwatch.
    ///
    /// **Impact.** Either the cluster is down, and every read and write fails, or the daemon is cut off from
    /// it. In both cases the state of its replicas is unknown.
    ///
    /// **Confirm.** Run `replwatch doctor` from the daemon's host, then `SELECT 1` from an application's
    /// host. If the second works, look at DNS, firewalls, certificates and the configured URLs.
    ///
    /// **Fix.** Repair the route, or read the servers' logs and start them. Bring the ZooKeeper or Keeper
    /// ensemble up first: without it replicas start read-only. Then run `replwatch check`.
    ///
    /// **Do not.** Never re-create tables, wipe data directories or edit znodes to get servers started. Give
    /// replicas time to load before judging them.
    CLUSTER_UNREACHABLE = ClickHouseClusterUnreachable, ClusterUnreachable, Critical, minutes(3), None,
        "Check them, and the network from replwatch."
}

rule! {
    /// **Meaning.** A replication or storage code in a server's `system.errors` keeps rising. The cause is
    /// the error's name.
    ///
    /// **Impact.** Something fails again and again. Retries may hide it for now, at the cost of delay and
    /// load.
    ///
    /// **Confirm.** Read `last_error_message` for that name in `system.errors`, and find the table in the
    /// server's log. Then run `replwatch explain DB.TABLE`.
    ///
    /// **Fix.** Treat what the message names: the ensemble, a peer, a disk or the store. Checksum errors are
    /// normal while versions differ, so finish the upgrade. A user's bad query can raise `S3_ERROR`.
    /// `ZERO_COPY_REPLICATION_ERROR` (593) means that a fetch missed an object: run `replwatch check --deep`.
    ///
    /// **Do not.** Never restart the server to reset the counter, or delete locks over 593: stale locks raise
    /// no error.
    REPLICATION_ERRORS = ClickHouseReplicationErrors, ReplicationErrors, Warning, minutes(15), None,
        "See system.errors there."
}

rule! {
    /// **Meaning.** A large share of a server's own reads or writes on an S3, Azure or HDFS disk fail.
    ///
    /// **Impact.** Inserts, merges and queries that touch that disk fail, and replication queues stall.
    ///
    /// **Confirm.** Read `last_error_message` in `system.errors`, and compare the `DiskS3*` or `DiskAzure*`
    /// counters in
    /// `system.events` over time. `system.disks` is no health check for a remote disk.
    ///
    /// **Fix.** For `denied`, repair ClickHouse's credentials or the bucket policy. For `not_found`, check
    /// the bucket and path, then run `replwatch check --deep`. For `timeout` or `unreachable`, check the
    /// store and this server's route. For `throttled`, lower the request rate or raise the quota.
    ///
    /// **Do not.** Never drop parts that cannot be read during the outage, or switch zero-copy off. Both can
    /// lose data.
    STORE_ERRORS = ClickHouseObjectStoreErrors, StoreErrors, Critical, minutes(3), above(0.2),
        "Check its disk's credentials, and the store."
}
