//! Schema changes on their way: ON CLUSTER tasks, and the replicas of Replicated databases.

use serde::{Deserialize, Serialize};

use crate::base::row::number;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Tasks {
    /// The oldest unfinished task's name, if there is one. Its query is left out: it may hold a password.
    pub oldest: String,
    #[serde(deserialize_with = "number")]
    pub age_seconds: u64,
    pub waiting_hosts: Vec<String>,
    #[serde(deserialize_with = "number")]
    pub unfinished: u64,
    #[serde(deserialize_with = "number")]
    pub total: u64,
    #[serde(deserialize_with = "number")]
    pub host_rows: u64,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct DatabaseReplica {
    pub database: String,
    /// `shard|replica`.
    pub name: String,
    pub server: Option<String>,
    pub registered: bool,
    pub active: bool,
    pub entries_behind: u64,
    pub logs_to_keep: Option<u64>,
    pub next_statement: Option<NextStatement>,
}

/// The first statement that a replica has yet to carry out. Its text is left out: it may hold a password.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct NextStatement {
    pub znode: String,
    /// When it was written, or when the replica finished the one before, if that was later.
    pub due_since_unix_millis: i64,
}
