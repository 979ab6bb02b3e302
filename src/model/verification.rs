//! What the comparison of each table's replicas found.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::cause::FaultCause;
use crate::base::clock::Now;
use crate::base::failure::Failure;

/// Of one ensemble.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Verification {
    /// By `zookeeper_path`. Entries are shared between snapshots.
    pub tables: BTreeMap<Arc<str>, Arc<Comparison>>,
    pub gap: Option<Failure>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Comparison {
    /// When a comparison of all its replicas last accounted for every block: as equal, as different, or as
    /// waiting in a queue. The last of those is `undecided` too.
    pub verified_at: Option<Now>,
    /// Each was seen in two readings. It stays until a later comparison shows that it is gone.
    pub differences: Vec<Difference>,
    /// Why the latest comparison came to no verdict.
    pub undecided: Option<Undecided>,
    /// Whether it looked every part up in ZooKeeper.
    pub checked_znodes: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Undecided {
    pub reason: UndecidedReason,
    /// A clause that names the replica, such as "r2 has yet to fetch 3 parts".
    pub detail: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum UndecidedReason {
    /// A queue entry will mend all that differs.
    Queued,
    /// The log may yet mend what differs, or the parts are changing.
    CatchingUp,
    /// A replica is down, read-only, lost or could not be read.
    ReplicaAway,
    /// A replica is on no watched server.
    NotWatched,
}

/// One way in which one replica differs, in one partition.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Difference {
    /// `MissingBlocks`, `DifferentContent` or `NotInZookeeper`.
    pub cause: FaultCause,
    /// The one that lacks the rows, or differs.
    pub replica: String,
    pub partition_id: String,
    /// Those that it lacks, or those of the parts that differ.
    pub rows: u64,
    /// The replica to protect, and some of its parts that hold the rows.
    pub holder: String,
    pub parts: Vec<String>,
}
