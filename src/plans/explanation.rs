//! What `explain` answers. The JSON, the text and the status page all render these types.

use serde::Serialize;

use super::step::Step;
use crate::rules::finding::Finding;

#[derive(Serialize)]
pub struct Explanation {
    pub cluster: String,
    pub database: String,
    pub table: String,
    pub shards: Vec<ShardExplanation>,
}

#[derive(Serialize)]
pub struct ShardExplanation {
    /// Its number in `system.clusters`, or else its `shard` macro.
    pub shard: Option<u32>,
    pub ensemble: String,
    pub zookeeper_path: String,
    /// Everything was seen, and nothing is wrong.
    pub healthy: bool,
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
    /// The source waits for this very part, so a clone keeps it and the source fetches it.
    Fetched,
    /// Replication will never bring it, so it is copied aside and attached again.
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
