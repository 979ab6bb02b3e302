//! What `explain` reads of one shard only while it shows one particular fault.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct FaultEvidence {
    /// The znode `quorum/status`, if it is still the one that the diagnosis saw.
    pub quorum_version: Option<i32>,
    /// Read if parts intersect: every queue's entries, and those of the log that some replica has yet to read.
    pub entries: Option<Vec<StoredEntry>>,
    /// The children of `block_numbers` that no replica uses. Read if they far outnumber the partitions.
    pub unused_partitions: Option<BTreeSet<String>>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct StoredEntry {
    pub path: String,
    pub version: i32,
    pub text: String,
    /// The replica in whose queue it is. `None` for an entry of the log.
    pub queue_of: Option<String>,
    /// The replicas that have yet to carry it out.
    pub due_on: Vec<String>,
}

/// A subquery whose column `id` names each partition that a replica still refers to. `of_table` picks its rows from
/// a system table.
///
/// A forgotten partition counts its blocks from 0 again. A new part could then take an outdated one's name, fall
/// under a drop that waits in a queue, or count as older than a finished mutation, which would be applied to it.
pub fn partitions_in_use(of_table: &str) -> String {
    // Parts that are being deleted show only if `_state` is read. A patch uses two partitions.
    format!(
        "(SELECT arrayJoin([used, replaceRegexpOne(used, '^patch-[^-]*-', '')]) AS id FROM (\
         SELECT partition_id AS used FROM system.parts WHERE {of_table} AND _state != '' \
         UNION ALL SELECT splitByChar('_', new_part_name)[1] FROM system.replication_queue WHERE {of_table} \
         UNION ALL SELECT arrayJoin(`block_numbers.partition_id`) FROM system.mutations WHERE {of_table}))"
    )
}
