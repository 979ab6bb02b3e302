//! What a gate says.

use std::collections::BTreeSet;

use serde::Serialize;

use crate::base::text::printable;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, strum::Display, strum::IntoStaticStr)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Gate {
    OkToStop,
    OkToDrop,
    Wait,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    Yes,
    No,
    /// Nothing that was seen stands in the way, but not everything was seen.
    Unknown,
}

impl Verdict {
    pub fn exit_code(self) -> u8 {
        match self {
            Self::Yes => 0,
            Self::No => 2,
            Self::Unknown => 3,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum ReasonKind {
    /// No other replica would be left.
    LastReplica,
    /// The other replicas are read-only, lost, or known to be inactive.
    NoWritablePeer,
    /// A replica has yet to pull the log, or to fetch.
    Behind,
    /// Too few replicas would be left for `insert_quorum`.
    InsertQuorum,
    EnsembleQuorum,
    /// A Replicated database.
    Database,
    NotReplicated,
    DetachedParts,
    DetachedTable,
    /// Inserts that wait in a Distributed table, a Buffer table or the queue of asynchronous inserts.
    Unsent,
    Down,
    Loading,
    ReadOnly,
    /// It could not be seen. The only kind that is no definite "no".
    Unseen,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Reason {
    pub kind: ReasonKind,
    pub database: Option<String>,
    pub table: Option<String>,
    /// Whole sentences on one line, which name the table.
    pub summary: String,
}

/// How long a server can stay down before the first of its replicas is marked lost.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Downtime {
    /// At the present pace. `None` if nothing is being written.
    pub seconds: Option<u64>,
    /// How many more log entries that table can take.
    pub log_entries: u64,
    pub database: String,
    pub table: String,
    pub summary: String,
}

#[derive(Clone, Debug, Serialize)]
pub struct GateAnswer {
    pub gate: Gate,
    pub cluster: String,
    /// Each as `host:port`.
    pub servers: Vec<String>,
    pub answer: Verdict,
    /// One sentence.
    pub summary: String,
    /// Everything that stands in the way. Empty for a yes.
    pub reasons: Vec<Reason>,
    /// Worth knowing, but not in the way.
    pub notes: BTreeSet<String>,
    /// Only of `ok-to-stop`.
    pub downtime: Option<Downtime>,
}

impl ReasonKind {
    /// A few seconds may cure it, as on a busy cluster.
    pub fn may_pass(self) -> bool {
        matches!(self, Self::Behind | Self::Database | Self::Unsent)
    }
}

impl Reason {
    pub fn new(kind: ReasonKind, summary: String) -> Self {
        Self { kind, database: None, table: None, summary: printable(&summary) }
    }

    pub fn of_table(kind: ReasonKind, database: &str, table: &str, summary: String) -> Self {
        Self {
            database: Some(database.to_owned()),
            table: Some(table.to_owned()),
            ..Self::new(kind, summary)
        }
    }
}
