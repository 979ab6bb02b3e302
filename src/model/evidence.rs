//! What `explain` reads of one shard, beyond the snapshot.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::fault_evidence::FaultEvidence;
use super::replica::ReplicaStatus;
use super::view::{Replica, Table};
use crate::base::parse::log_entry::{Entry, Merge, Mutations, part_name};
use crate::base::parse::part_name::PartName;

/// Where plans keep the rows that they bring back.
pub const RESCUE_DATABASE: &str = "replwatch_rescue";
/// A side table's name ends so once its rows are back in the table.
pub const ATTACHED_SUFFIX: &str = "_attached";

/// What the names of a replica's side tables start with. A stamp follows.
pub fn side_table_prefix(replica: &Replica<'_>) -> String {
    format!("{}_{}_", replica.local_name.1, replica.name)
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Evidence {
    pub ensemble: String,
    pub path: String,
    /// It tells one plan's backups and side tables from another's.
    pub read_unix_millis: i64,
    /// By replica: how each looked when this was read.
    pub statuses: BTreeMap<String, ReplicaStatus>,
    /// By replica, for those whose server was read.
    pub local: BTreeMap<String, Local>,
    /// By lost replica: the directories that earlier clones left in its `detached/`.
    pub clones: BTreeMap<String, BTreeSet<String>>,
    /// Every registered replica. `None` if the ensemble could not be read.
    pub registered: Option<BTreeMap<String, Registration>>,
    /// No replica is registered, but the table's own znodes are still there.
    pub has_leftover_znodes: bool,
    /// The children of the table's path, if that exists and has no list of replicas.
    pub stump: Option<Vec<String>>,
    /// The read-only replicas that are registered, and lack a znode without which they cannot start.
    pub half_removed: BTreeSet<String>,
    /// Read only if some replica is not in good standing, since it costs a read for each entry.
    pub records: Option<TableRecords>,
    pub blocks: Option<BlockEvidence>,
    /// No sign of trouble called for `blocks`, so only a plan for this one table has them.
    pub blocks_are_extra: bool,
    pub of_faults: FaultEvidence,
    pub gaps: Vec<String>,
}

impl Evidence {
    /// With nothing read yet.
    pub fn new(table: &Table<'_>, read_unix_millis: i64) -> Self {
        let statuses =
            table.replicas.iter().map(|replica| (replica.name.to_owned(), replica.status)).collect();
        let (ensemble, path) = (table.ensemble.to_owned(), table.path.to_owned());
        Self { ensemble, path, read_unix_millis, statuses, ..Self::default() }
    }

    pub fn is_of(&self, table: &Table<'_>) -> bool {
        (self.ensemble.as_str(), self.path.as_str()) == (table.ensemble, table.path)
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub enum Local {
    Table {
        parts: Vec<Part>,
        patches: Vec<Part>,
        detached_parts: Option<u64>,
        /// Directories in `detached/` that have an active part's name.
        detached_namesakes: Option<u64>,
        /// Copies that an earlier plan made, and has not attached.
        side_tables: Vec<String>,
        definition: Option<Definition>,
    },
    Detached,
    /// The server has no such table, attached or not.
    Gone,
    /// It does not replicate the table, and cannot rule out that it has its data.
    Doubtful,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Definition {
    pub create_table_query: String,
    pub engine_full: String,
    pub database_engine: String,
}

impl Definition {
    /// ClickHouse 26 blanks both texts for a user without `SHOW COLUMNS`.
    pub fn is_shown(&self) -> bool {
        !self.create_table_query.is_empty() && !self.engine_full.is_empty()
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Registration {
    pub is_lost: bool,
    pub is_lost_version: i32,
    pub log_pointer: Option<u64>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct TableRecords {
    /// The index of the oldest entry that the log still has.
    pub log_start: u64,
    /// The index that the next entry would get.
    pub log_end: u64,
    pub log: Vec<(u64, Entry)>,
    pub logged_merges: Vec<(u64, Merge)>,
    /// By replica.
    pub queued_merges: BTreeMap<String, Vec<Merge>>,
    /// By replica.
    pub queues: BTreeMap<String, Vec<Entry>>,
    /// By replica: the parts that its znodes list. They do not tell the rows, which are 0.
    pub parts: BTreeMap<String, Vec<Part>>,
    pub mutations: Mutations,
    /// When the table's znodes were made.
    pub created_unix: Option<i64>,
    /// The partitions for which ClickHouse remembers the hash of an insert. Read only for a read-only replica's sake.
    pub inserted_into: BTreeSet<String>,
}

/// Of replicas that all take writes, and may differ or have rows in `detached/`.
///
/// The znodes are read first: a part that arrives meanwhile then shows in a queue and as a part, never as neither.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct BlockEvidence {
    pub records: TableRecords,
    /// By replica.
    pub disks: BTreeMap<String, OnDisk>,
    /// The time as a log entry has it, which is in the server's time zone.
    pub server_time: String,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct OnDisk {
    pub active: Vec<Part>,
    /// Replaced by a merge, a mutation or a drop, and not yet removed.
    pub outdated: Vec<Part>,
    pub detached: Vec<Directory>,
}

/// One of `detached/`.
#[derive(Clone, Serialize, Deserialize)]
pub struct Directory {
    pub name: String,
    /// On its server.
    pub path: String,
    /// It was detached then, or later.
    pub modified_unix: i64,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(into = "StoredPart", try_from = "StoredPart")]
pub struct Part {
    pub name: String,
    pub range: PartName,
    pub rows: u64,
    /// A hash of its data. `None` if that is not known.
    pub content: Option<String>,
    pub modified_unix: i64,
}

/// A part's name, rows, content and time. Parts are most of a bundle, so they are stored short.
#[derive(Serialize, Deserialize)]
struct StoredPart(String, u64, Option<String>, i64);

impl From<Part> for StoredPart {
    fn from(Part { name, range: _, rows, content, modified_unix }: Part) -> Self {
        Self(name, rows, content, modified_unix)
    }
}

impl TryFrom<StoredPart> for Part {
    type Error = &'static str;

    fn try_from(StoredPart(name, rows, content, modified_unix): StoredPart) -> Result<Self, Self::Error> {
        let range = part_name(&name).ok_or("expected a part's name")?;
        Ok(Self { name, range, rows, content, modified_unix })
    }
}

impl Part {
    /// A part of which only the name is known.
    pub fn named(name: &str) -> Option<Self> {
        Some(Self {
            name: name.to_owned(),
            range: part_name(name)?,
            rows: 0,
            content: None,
            modified_unix: 0,
        })
    }

    /// What ClickHouse deduplicates by. Parts whose content is not known are equal if their rows are.
    pub fn fingerprint(&self) -> (&str, u64, Option<&str>) {
        (&self.range.partition, self.rows, self.content.as_deref())
    }

    pub fn overlaps(&self, other: &Self) -> bool {
        let (own, other) = (&self.range, &other.range);
        own.min_block <= other.max_block
            && other.min_block <= own.max_block
            && own.partition == other.partition
    }

    /// Whether every block of `other` lies within this part.
    pub fn spans(&self, other: &Self) -> bool {
        let (own, other) = (&self.range, &other.range);
        own.min_block <= other.min_block
            && other.max_block <= own.max_block
            && own.partition == other.partition
    }

    /// A lightweight UPDATE or DELETE. Its rows are changes to other parts, which it refers to by name.
    pub fn is_patch(&self) -> bool {
        self.name.starts_with("patch-")
    }
}

pub fn rows_in<'a>(parts: impl IntoIterator<Item = &'a Part>) -> u64 {
    parts.into_iter().fold(0, |sum, part| sum.saturating_add(part.rows))
}

#[test]
fn a_definition_with_a_blank_text_is_not_shown() {
    let is_shown = |query: &str, engine: &str| {
        let (create_table_query, engine_full) = (query.to_owned(), engine.to_owned());
        let database_engine = "Atomic".to_owned();
        Definition { create_table_query, engine_full, database_engine }.is_shown()
    };
    let (query, engine) = ("CREATE TABLE d.t", "ReplicatedMergeTree");
    assert!(is_shown(query, engine));
    assert!(!is_shown("", engine) && !is_shown(query, "") && !is_shown("", ""));
}
