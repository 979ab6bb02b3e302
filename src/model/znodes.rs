//! Tables and replicas as their ensemble records them.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::cause::FaultCause;
use super::replica::ReplicaStatus;
use super::writes::PendingQuorum;
use crate::base::clock::Moment;
use crate::base::failure::{Cause, Failure};
use crate::base::text::{count, table_name};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct ReplicaZnodes {
    pub name: String,
    /// How the replica looked when these were read. They count only while it still does.
    pub status: ReplicaStatus,
    pub server: Option<String>,
    pub registered: bool,
    pub is_active: bool,
    pub is_lost: bool,
    /// 0 with `is_lost` means a new replica.
    pub is_lost_version: i32,
    pub being_dropped: bool,
    /// Of the table that created it. Read only for a replica that no server lists; older servers record none.
    pub table_uuid: Option<String>,
    pub log_pointer: Option<u64>,
    pub metadata_version: Option<u64>,
    /// How many readings in a row found no znodes for a writable replica.
    pub misses: u8,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Swept {
    pub at: Moment,
    pub lost_parts: u64,
    pub lost_parts_changed_unix_millis: i64,
    pub metadata_version: Option<u64>,
    pub log_entries: u64,
    pub quorum: Option<Box<PendingQuorum>>,
    pub children: Directories,
    /// How many sweeps may yet keep `children` as it is.
    pub sweeps_until_count: u8,
}

impl Swept {
    /// Each directory that can grow, and how many children it has.
    pub fn directories(&self) -> impl Iterator<Item = (FaultCause, u64)> {
        self.children.each().into_iter().chain([(FaultCause::Log, self.log_entries)])
    }
}

/// A number of children for each of a table's directories that can grow, the log aside.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Directories {
    pub block_numbers: u32,
    pub blocks: u32,
    pub async_blocks: u32,
    pub mutations: u32,
}

impl Directories {
    /// Each cause is named as its directory is.
    pub fn each(self) -> [(FaultCause, u64); 4] {
        [
            (FaultCause::BlockNumbers, self.block_numbers.into()),
            (FaultCause::Blocks, self.blocks.into()),
            (FaultCause::AsyncBlocks, self.async_blocks.into()),
            (FaultCause::Mutations, self.mutations.into()),
        ]
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct TableZnodes {
    pub database: String,
    pub table: String,
    pub read_at: Moment,
    /// The replicas' latest queue update at that time. If it has not moved, neither has the log.
    pub log_moved_unix: u32,
    pub next_log_index: Option<u64>,
    /// The registered replicas, and those that a server has though they are not.
    pub replicas: Vec<ReplicaZnodes>,
    pub swept: Swept,
    /// By replica, the `host:port` at which it offers its parts. Read only while fetches do not get through.
    pub announced: BTreeMap<String, String>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct EnsembleZnodes {
    /// By `zookeeper_path`. Entries are shared between snapshots.
    pub tables: BTreeMap<Arc<str>, Arc<TableZnodes>>,
    /// Tables that are new or changed, and did not fit in the budget.
    pub unread: usize,
}

impl EnsembleZnodes {
    /// What this reading could not see.
    pub fn gap(&self) -> Option<Failure> {
        let missed = |table: &&Arc<TableZnodes>| table.replicas.iter().any(|replica| replica.misses > 1);
        if let Some(table) = self.tables.values().find(missed) {
            let name = table_name(&table.database, &table.table);
            let message =
                format!("{name} is writable but has no znodes: are zookeeper.hosts and chroot the server's?");
            return Some(Failure::new(Cause::NotFound, message));
        }
        let message = format!("{} not read yet, within max_reads_per_second", count(self.unread, "table"));
        (self.unread > 0).then(|| Failure::new(Cause::Limit, message))
    }
}
