//! Rules about ZooKeeper and ClickHouse Keeper ensembles.

use super::rule::{minutes, rule};

rule! {
    /// **Meaning.** No reachable server has a working ZooKeeper or Keeper session, or the ensemble's members
    /// report no quorum.
    ///
    /// **Impact.** Replicated tables on this ensemble are read-only: inserts, ALTERs and merges stop. Reads
    /// of local data still work.
    ///
    /// **Confirm.** Run `replwatch doctor`, and send `srvr` to each member. Keeper answers `ruok` with `imok`
    /// even with no quorum, so that proves nothing.
    ///
    /// **Fix.** Bring a majority of members back with their data; check their disks, memory and the network
    /// between them. If they have a quorum, repair the servers' route to them. Replicas reconnect by
    /// themselves.
    ///
    /// **Do not.** Never start the ensemble with empty data directories, or run `SYSTEM RESTORE REPLICA`.
    /// Avoid querying `system.zookeeper`: such queries hang and pile up.
    UNAVAILABLE = ClickHouseKeeperUnavailable, KeeperUnavailable, Critical, minutes(1), None,
        "Check its members, and the route to them."
}

rule! {
    /// **Meaning.** A member of the ensemble is down or slow, or the leader has followers that are not
    /// synced.
    ///
    /// **Impact.** The ensemble still works, but one more failure may cost its quorum and make every
    /// replicated table read-only. Latency slows every insert and merge, and can expire sessions.
    ///
    /// **Confirm.** Compare members in the `clickhouse_keeper_*` metrics, or send each `srvr` and `mntr`.
    /// `replwatch doctor` shows which ones answer.
    ///
    /// **Fix.** Start the missing member and wait for it to sync. For a slow one, check the latency of its
    /// log disk, its memory and its request rate; many small inserts are a common source of load.
    ///
    /// **Do not.** Never restart another member until this one is back, or send Keeper `rcvr`, which forces a
    /// recovery.
    DEGRADED = ClickHouseKeeperDegraded, KeeperDegraded, Warning, minutes(10), None,
        "Put that right before another member fails."
}
