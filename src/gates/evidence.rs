//! What a gate is asked, and what was read to answer it.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use super::answer::Gate;
use super::names::Named;
use crate::base::failure::Failure;
use crate::base::parse::four_letter::Answer;
use crate::base::parse::part_name::PartName;
use crate::base::text::table_name;
use crate::model::ddl::DatabaseReplica;

pub struct Question {
    pub gate: Gate,
    /// As the operator wrote them. None means every server.
    pub names: Vec<String>,
    /// How long a replica is given to get what was written before the call.
    pub patience: Duration,
    /// Only ClickHouse stops, and not an ensemble member beside it.
    pub host_stays_up: bool,
}

impl Question {
    pub fn new(gate: Gate, names: &[String]) -> Self {
        Self { gate, names: names.to_vec(), patience: Duration::from_secs(3), host_stays_up: false }
    }
}

#[derive(Default)]
pub struct GateEvidence {
    pub named: Named,
    /// The watched servers that could not be read, named or not.
    pub unread: BTreeMap<String, Unread>,
    /// Those that concern a named server.
    pub shards: Vec<ShardCopies>,
    /// By named server.
    pub local: BTreeMap<String, LocalData>,
    pub databases: Vec<DatabaseReplica>,
    pub members: Vec<Member>,
    /// The named servers that run ClickHouse Keeper in their own process.
    pub embedded_keepers: BTreeSet<String>,
    /// By database and table, those that people know by another name: a view's inner table.
    pub titles: BTreeMap<(String, String), String>,
    /// What else could not be seen, as sentences.
    pub gaps: BTreeSet<String>,
    pub notes: BTreeSet<String>,
}

pub enum Unread {
    Loading,
    Failed(Failure),
}

/// One shard of a replicated table.
#[derive(Default)]
pub struct ShardCopies {
    pub ensemble: String,
    pub path: String,
    pub database: String,
    pub table: String,
    /// On the servers that were read.
    pub copies: Vec<ReplicaCopy>,
    /// The named servers that lack the table though they are registered in it, each with its replica name.
    pub lacking: Vec<(String, String)>,
    /// By replica name. The read budget allows this only for some shards, those in doubt first.
    pub registered: Option<BTreeMap<String, Registration>>,
    /// The furthest that any replica had read the log at the first look.
    pub log_end: u64,
    pub insert_quorums: BTreeSet<InsertQuorum>,
    /// Those in which the copies differed. No other's parts are listed.
    pub partitions: BTreeSet<String>,
    /// At the first look, a part may be newer than the reading of the queue.
    pub was_read_again: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum InsertQuorum {
    Replicas(usize),
    Majority,
}

#[derive(Clone, Copy, Default)]
pub struct Registration {
    pub is_active: bool,
    pub is_lost: bool,
    pub log_pointer: u64,
}

#[derive(Clone, Default)]
pub struct ReplicaCopy {
    pub server: String,
    pub name: String,
    /// Its database and table, which may differ from server to server.
    pub local_name: (String, String),
    pub is_named: bool,
    pub is_writable: bool,
    /// Its queue has more than merges and mutations.
    pub has_backlog: bool,
    pub is_zero_copy: bool,
    pub log_limit: Option<u64>,
    pub rows: u64,
    pub log_entries_per_second: f64,
    /// At the first look. This fixes what must be held, so that later inserts cannot keep a gate shut.
    pub first: Holding,
    pub latest: Holding,
    /// The directories in its `detached/`. Read only for `ok-to-drop`.
    pub detached: BTreeSet<String>,
}

#[derive(Clone, Default)]
pub struct Holding {
    /// Active, and so disjoint. Sorted by name.
    pub parts: Vec<HeldPart>,
    pub queue: Vec<QueueEntry>,
}

#[derive(Clone, Debug)]
pub struct HeldPart {
    pub name: PartName,
    pub rows: u64,
    /// A hash of its data, or 0 if that is not compared.
    pub content: u64,
    /// Neither its engine, a TTL nor a lightweight delete lets a merge drop rows of it.
    pub keeps_rows: bool,
}

#[derive(Clone)]
pub struct QueueEntry {
    pub znode: String,
    pub task: Task,
    /// By `SYSTEM STOP FETCHES`.
    pub is_stopped: bool,
}

/// Mutations are left out: they bring no rows, and may run for hours.
#[derive(Clone)]
pub enum Task {
    Fetch(PartName),
    Merge {
        result: PartName,
        sources: Vec<PartName>,
    },
    Drop(PartName),
    /// Such as an ALTER, or REPLACE PARTITION.
    Other,
}

/// What a server keeps outside the active parts of its replicated tables.
#[derive(Default)]
pub struct LocalData {
    pub tables: Vec<LocalTable>,
    /// By database and table, the directories in `detached/`.
    pub detached_parts: BTreeMap<(String, String), BTreeSet<String>>,
    pub detached_tables: Vec<DetachedTable>,
    /// By Distributed table, the inserts that wait and those that were set aside as broken.
    pub unsent: BTreeMap<(String, String), (u64, u64)>,
    pub async_inserts: u64,
    /// What this server cannot show, as noun phrases.
    pub unseen: Vec<String>,
}

/// Of an engine that keeps rows on the server, and does not replicate them.
pub struct LocalTable {
    pub database: String,
    pub table: String,
    pub engine: String,
    pub rows: Option<u64>,
    pub bytes: Option<u64>,
}

pub struct DetachedTable {
    pub database: String,
    pub table: String,
    /// Otherwise it may have been dropped.
    pub is_certain: bool,
}

pub struct Member {
    pub ensemble: String,
    pub name: String,
    /// The watched servers on its host.
    pub beside: Vec<String>,
    /// `None` if it was not asked, since no member of its ensemble is concerned.
    pub answer: Option<Result<Answer, Failure>>,
}

impl GateEvidence {
    pub fn title(&self, database: &str, table: &str) -> String {
        let known = self.titles.get(&(database.to_owned(), table.to_owned()));
        known.cloned().unwrap_or_else(|| table_name(database, table))
    }
}

impl ShardCopies {
    pub fn registration(&self, copy: &ReplicaCopy) -> Option<Registration> {
        Some(self.registered.as_ref()?.get(&copy.name).copied().unwrap_or_default())
    }

    /// Why a copy cannot be relied on, as a predicate.
    pub fn flaw(&self, copy: &ReplicaCopy) -> Option<&'static str> {
        match self.registration(copy) {
            Some(registration) if registration.is_lost => Some("is marked lost"),
            _ if !copy.is_writable => Some("is read-only"),
            Some(registration) if !registration.is_active => Some("is not active in ZooKeeper"),
            _ => None,
        }
    }

    pub fn named(&self) -> impl Iterator<Item = &ReplicaCopy> {
        self.copies.iter().filter(|copy| copy.is_named)
    }

    /// A second URL of a named server is no peer.
    pub fn peers(&self) -> impl Iterator<Item = &ReplicaCopy> {
        let is_alias = |copy: &ReplicaCopy| self.named().any(|own| own.name == copy.name && own.is_writable);
        self.copies.iter().filter(move |copy| !copy.is_named && !is_alias(copy))
    }

    pub fn sound_peers(&self) -> impl Iterator<Item = &ReplicaCopy> {
        self.peers().filter(|copy| self.flaw(copy).is_none())
    }
}

impl ReplicaCopy {
    pub fn title(&self) -> String {
        format!("{} ({})", self.name, self.server)
    }
}
