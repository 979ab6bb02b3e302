//! What `explain` answers. The JSON, the text and the status page all render these types.

use std::collections::HashSet;

use serde::Serialize;

use super::step::Step;
use super::task::{Stage, Task};
use crate::model::view::Server;
use crate::rules::finding::Finding;

#[derive(Serialize)]
pub struct Explanation {
    pub cluster: String,
    /// The one table that was asked for, if one was.
    pub database: Option<String>,
    pub table: Option<String>,
    /// Everything that was asked for was seen, and nothing is wrong with it.
    pub healthy: bool,
    /// Those whose shards are all healthy, each counted once. A plan for several tables has no entry for these.
    pub healthy_tables: usize,
    /// Those of `check` that belong to no one entry, such as an ensemble's.
    pub findings: Vec<Finding>,
    /// What else is wrong or unknown, and belongs to no one entry.
    pub diagnosis: Vec<String>,
    /// In the order in which to take their steps.
    pub shards: Vec<ShardExplanation>,
    #[serde(skip)]
    pub servers: Vec<ServerIdentity>,
}

/// How a client reaches a server that steps name, and how a statement can tell that it runs there.
pub struct ServerIdentity {
    pub node: String,
    pub host: String,
    pub is_secure: bool,
    pub uuid: Option<String>,
    /// Those of `replica` and `shard` that it has.
    pub macros: Vec<(&'static str, String)>,
}

impl ServerIdentity {
    pub fn of(server: Server<'_>) -> Self {
        let address = server.address;
        let named_host = || address.url.host_str().unwrap_or_default().trim_matches(['[', ']']).to_owned();
        let uuid = server.info().map(|info| info.uuid.clone());
        let with_value = |name: &'static str| Some((name, server.macro_value(name)?.to_owned()));
        Self {
            node: address.shown.clone(),
            host: address.pinned.map_or_else(named_host, |ip| ip.to_string()),
            is_secure: address.url.scheme() == "https",
            uuid: uuid.filter(|uuid| !uuid.is_empty() && !uuid.starts_with("00000000-")),
            macros: ["replica", "shard"].into_iter().filter_map(with_value).collect(),
        }
    }
}

/// One shard of a table. A plan for several tables also has one of these for each database or server that needs steps
/// of its own, in which what only a table has is empty.
#[derive(Serialize)]
pub struct ShardExplanation {
    /// These four are the `Task`'s.
    pub key: String,
    pub title: String,
    pub stage: Stage,
    #[serde(skip)]
    pub home: Option<String>,
    /// The same for all the shards of a table.
    #[serde(skip)]
    pub table_title: Option<String>,
    pub database: Option<String>,
    pub table: Option<String>,
    /// Its number in `system.clusters`, or else its `shard` macro.
    pub shard: Option<u32>,
    pub ensemble: String,
    pub zookeeper_path: String,
    /// Everything was seen, and nothing is wrong.
    pub healthy: bool,
    /// It is not healthy only because a replica is a little behind, as one often is beside inserts.
    #[serde(skip)]
    pub is_catching_up: bool,
    /// Those of `check` that concern this shard.
    pub findings: Vec<Finding>,
    pub replicas: Vec<ReplicaSummary>,
    pub diagnosis: Vec<String>,
    /// The replica whose data the steps make the truth.
    pub source_replica: Option<String>,
    /// Parts with blocks that the source lacks.
    pub parts_only_elsewhere: Vec<PartElsewhere>,
    pub steps: Vec<Step>,
}

/// A table counts once, however many of its shards are among these.
pub fn count_subjects<'e>(entries: impl Iterator<Item = &'e ShardExplanation>) -> usize {
    entries.map(|entry| entry.table_title.as_ref().unwrap_or(&entry.key)).collect::<HashSet<_>>().len()
}

impl ShardExplanation {
    /// The entry of a database or a server, which has one only while it is not healthy.
    pub fn of_task(task: Task, mut findings: Vec<Finding>, diagnosis: Vec<String>) -> Self {
        let Task { key, title, stage, home, steps } = task;
        findings.sort_by(|a, b| a.order().cmp(&b.order()));
        Self {
            key,
            title,
            stage,
            home,
            table_title: None,
            database: None,
            table: None,
            shard: None,
            ensemble: String::new(),
            zookeeper_path: String::new(),
            healthy: false,
            is_catching_up: false,
            findings,
            replicas: Vec::new(),
            diagnosis,
            source_replica: None,
            parts_only_elsewhere: Vec::new(),
            steps,
        }
    }

    pub fn task(&self) -> Task {
        let (key, title, home) = (self.key.clone(), self.title.clone(), self.home.clone());
        Task { key, title, stage: self.stage, home, steps: self.steps.clone() }
    }
}

/// What is not known is `None`.
#[derive(Clone, Debug, Serialize)]
pub struct ReplicaSummary {
    pub name: String,
    /// Its server's URL, as configured.
    pub node: Option<String>,
    /// `writable`, `read_only`, `table_missing` or `unseen`.
    pub state: &'static str,
    pub is_active: Option<bool>,
    pub is_lost: Option<bool>,
    pub is_leader: Option<bool>,
    pub log_pointer: Option<u64>,
    pub rows: Option<u64>,
    pub parts: Option<u64>,
    pub detached_parts: Option<u64>,
    pub queue: Option<u64>,
    pub last_error: Option<String>,
}

#[derive(Clone, Debug, Serialize)]
pub struct PartElsewhere {
    pub replica: String,
    pub part: String,
    pub rows: u64,
    pub fate: Fate,
}

/// What is to become of a part that the source lacks.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Fate {
    /// The source waits for this very part, or is told to. So a clone keeps it, and the source fetches it.
    Fetched,
    /// A restore detaches it, so it is attached again.
    Reattached,
    /// A drop in the log, or in a queue, covers it.
    Dropped,
    /// A replica that has read further in the log neither has it nor waits for it.
    Passed,
    /// It has missed a mutation, which attaching it would undo.
    Unmutated,
    /// Some of its rows are in other parts, so attaching it would duplicate them.
    Overlaps,
}
