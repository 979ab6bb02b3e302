//! A replica as its own server reports it.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::cause::FaultCause;
use super::detached::SetAside;
use crate::base::hash::hash;
use crate::base::row::{flag, number};

/// How a replica looks from its server.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum ReplicaStatus {
    Writable,
    ReadOnly,
    /// Its server answers, and does not have the table.
    Missing,
    /// Its server does not answer, or is not known.
    #[default]
    Unknown,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct ReplicaState {
    pub database: Arc<str>,
    pub table: Arc<str>,
    pub zookeeper_name: Arc<str>,
    pub zookeeper_path: Arc<str>,
    pub replica_name: Arc<str>,
    #[serde(deserialize_with = "flag")]
    pub is_leader: bool,
    #[serde(deserialize_with = "flag")]
    pub is_readonly: bool,
    #[serde(deserialize_with = "flag")]
    pub is_session_expired: bool,
    #[serde(deserialize_with = "number")]
    pub absolute_delay: u64,
    #[serde(deserialize_with = "number")]
    pub queue_size: u32,
    #[serde(deserialize_with = "number")]
    pub inserts_in_queue: u32,
    #[serde(deserialize_with = "number")]
    pub merges_in_queue: u32,
    #[serde(deserialize_with = "number")]
    pub part_mutations_in_queue: u32,
    /// By the server's own clock; 0 for an empty queue.
    #[serde(deserialize_with = "number")]
    pub oldest_entry_seconds: u32,
    /// Moves whenever the replica pulls entries from the log.
    #[serde(deserialize_with = "number")]
    pub queue_updated_unix: u32,
    pub queue_exception: String,
}

impl ReplicaState {
    pub fn is_writable(&self) -> bool {
        !self.is_readonly && !self.is_session_expired
    }

    pub fn has_intersecting_parts(&self) -> bool {
        !self.is_writable() && self.queue_exception.contains(" intersects ")
    }

    /// `None` while the queue has never been updated: the column then holds the current Unix time.
    pub fn delay_seconds(&self) -> Option<u64> {
        Some(self.absolute_delay).filter(|&delay| delay < 1_000_000_000)
    }
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct ServerReplicas {
    /// Rows that have not changed are shared between readings.
    pub replicas: Vec<Arc<ReplicaState>>,
    /// For each ensemble that a replica uses, whether one of them is writable, which proves a session.
    pub any_writable: BTreeMap<String, bool>,
    /// Changes with the set of tables.
    pub fingerprint: u64,
}

impl ServerReplicas {
    pub fn new(replicas: Vec<impl Into<Arc<ReplicaState>>>) -> Self {
        let replicas: Vec<Arc<ReplicaState>> = replicas.into_iter().map(Into::into).collect();
        let (mut any_writable, mut fingerprint) = (BTreeMap::new(), 0u64);
        for replica in &replicas {
            *any_writable.entry(replica.zookeeper_name.to_string()).or_default() |= replica.is_writable();
            fingerprint ^= hash((&replica.database, &replica.table, &replica.zookeeper_path));
        }
        Self { replicas, any_writable, fingerprint }
    }
}

/// Entries of one kind that wait for one reason. The texts are those of the oldest.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct EntryGroup {
    pub kind: String,
    pub part: String,
    /// The replica that wrote the entry.
    pub source: String,
    pub exception: String,
    pub postponed_because: String,
    /// The entries were tried lately, and threw. An older exception may long be over.
    #[serde(deserialize_with = "flag")]
    pub failing: bool,
    #[serde(deserialize_with = "number")]
    pub entries: u64,
    #[serde(deserialize_with = "number")]
    pub oldest_seconds: u64,
    /// Those that are older than the trends reach. Entries that come and go do not move this.
    #[serde(deserialize_with = "number")]
    pub old_entries: u64,
    /// The part and the age of the oldest that is being carried out. Empty if none is.
    pub executing_part: String,
    #[serde(deserialize_with = "number")]
    pub executing_seconds: u64,
}

impl EntryGroup {
    pub fn cause(&self) -> FaultCause {
        FaultCause::of_queue_entry(if self.failing { &self.exception } else { "" }, &self.postponed_because)
    }

    /// What the exception alone suggests. Merges and mutations also connect to other things than peers.
    pub fn interserver_cause(&self) -> Option<FaultCause> {
        let is_fetch = self.is_of_inserts() || self.exception.contains("DataPartsExchange");
        if self.failing && is_fetch { FaultCause::of_fetch(&self.exception) } else { None }
    }

    /// What `SYSTEM STOP` has switched off, if that is why the entries wait.
    pub fn stopped(&self) -> Option<&'static str> {
        let signs = [("fetches are cancelled", "FETCHES"), ("merges and mutations are cancelled", "MERGES")];
        signs.into_iter().find(|(sign, _)| self.postponed_because.contains(sign)).map(|(_, what)| what)
    }

    pub fn is_of_inserts(&self) -> bool {
        matches!(self.kind.as_str(), "GET_PART" | "ATTACH_PART")
    }

    /// The entries do not merely wait their turn.
    pub fn is_held_up(&self) -> bool {
        self.failing || self.stopped().is_some() || self.cause() == FaultCause::DiskFull
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct TableQueue {
    pub groups: Vec<EntryGroup>,
    pub running: Vec<Work>,
}

/// A merge, mutation or fetch.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Work {
    /// The part that it makes.
    pub part: String,
    /// Handled so far. A change is progress.
    #[serde(deserialize_with = "number")]
    pub bytes: u64,
}

/// A table's oldest unfinished mutation. The later ones wait for it.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Unfinished {
    pub id: String,
    #[serde(deserialize_with = "number")]
    pub age_seconds: u64,
    #[serde(deserialize_with = "number")]
    pub parts_left: i64,
    pub fail_reason: String,
    /// How many are unfinished in all.
    #[serde(deserialize_with = "number")]
    pub count: u64,
}

/// What a replica detached by itself.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Broken {
    /// Those that are broken. It may be 0.
    #[serde(deserialize_with = "number")]
    pub parts: u64,
    /// Since the newest of their directories was last written to.
    #[serde(deserialize_with = "number")]
    pub newest_seconds: u64,
    pub set_aside: SetAside,
}
