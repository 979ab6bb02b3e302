//! What a lock scan found. Locks that an active part explains are only counted.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::cause::FaultCause;
use crate::base::clock::Moment;
use crate::base::failure::Failure;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum LockVerdict {
    Stale,
    Suspect,
    Unexplained,
    InUse,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Lock {
    /// The leaf znode.
    pub path: String,
    pub part: String,
    pub object_id: String,
    pub holder: String,
    /// Never `Stale`, which takes history: see `Diagnosis::lock_verdict`.
    pub verdict: LockVerdict,
    /// For a suspect: what is gone.
    pub cause: Option<FaultCause>,
    pub reason: String,
    /// These three are 0 unless the lock was read again, as suspects are.
    pub czxid: i64,
    pub version: i32,
    pub created_unix_millis: i64,
    /// The part's size, if a replica still has it.
    pub pinned_bytes: Option<u64>,
}

/// A part whose objects a replica shares with peers, unprotected.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct SharedPart {
    pub replica: String,
    pub part: String,
    /// The object's znode. The replica's lock is, or would be, the child with its name. Empty if no lock is
    /// left to show the znode, and its name cannot be told.
    pub object_path: String,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ExclusiveLock {
    pub path: String,
    pub part: String,
    pub holder: String,
    pub czxid: i64,
    pub created_unix_millis: i64,
    pub holder_was_read: bool,
    /// Bytes handled by the holder's merge, mutation or move of this part. `None` if it runs none.
    pub work_bytes: Option<u64>,
    /// A move shows no progress, so nothing tells a long one from a hung one.
    pub is_moving: bool,
}

/// The locks of one shard of one table, or of a subtree that matches no table.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct TableLocks {
    /// Empty for a subtree that matches no table.
    pub database: String,
    /// For such a subtree, its shared id.
    pub table: String,
    /// The table's `zookeeper_path`, or else the subtree's own.
    pub path: String,
    pub total: u64,
    /// The locks that no active part explains.
    pub listed: Vec<Lock>,
    /// All unexplained locks. Only `replwatch locks` lists every one.
    pub unexplained: u64,
    pub missing: Vec<SharedPart>,
    /// Znodes above the missing locks that are gone too.
    pub absent_znodes: BTreeSet<String>,
    /// Parts with no lock left that may share files with their mutation, or with what they were mutated from.
    pub maybe_hard_linked: BTreeSet<String>,
    /// Shared parts of replicas on which zero-copy is switched off.
    pub disabled: Vec<SharedPart>,
    pub exclusive: Vec<ExclusiveLock>,
    /// Registered replicas whose parts could not be read, so nothing is known of their locks.
    pub unread_replicas: Vec<String>,
    /// Whether every server that was read shows its frozen parts.
    pub sees_frozen_parts: bool,
}

impl TableLocks {
    pub fn suspects(&self) -> impl Iterator<Item = &Lock> {
        self.listed.iter().filter(|lock| lock.verdict == LockVerdict::Suspect)
    }

    pub fn labels(&self) -> [(&'static str, &str); 3] {
        [("database", &self.database), ("table", &self.table), ("zookeeper_path", &self.path)]
    }

    pub fn title(&self) -> String {
        if self.database.is_empty() {
            format!("a table that no longer exists ({})", crate::base::text::printable(&self.table))
        } else {
            crate::base::text::table_name(&self.database, &self.table)
        }
    }
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct LockScan {
    pub at: Moment,
    pub tables: Vec<TableLocks>,
    /// Whether every server was read, so that a table that is not here has no locks.
    pub read_everything: bool,
    /// Why some tables were not judged.
    pub gap: Option<Failure>,
}
