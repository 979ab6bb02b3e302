//! What decides whether a server takes an insert: its tables' limits, their parts, its disks, and a pending quorum.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::reading::ByTable;

/// Tables with less than this share of their limits are not kept.
pub const CROWDED_FROM: f64 = 0.1;

/// `None` where the server has no such limit.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct PartLimits {
    /// `parts_to_throw_insert`.
    pub in_partition: Option<u64>,
    /// `max_parts_in_total`.
    pub in_table: Option<u64>,
    /// `max_avg_part_size_for_too_many_parts`. Parts that are larger on average lift `in_partition`.
    pub small_part_bytes: Option<u64>,
}

/// The free space that an insert leaves alone: `min_free_disk_*_to_perform_insert`.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct InsertReserve {
    pub bytes: u64,
    pub ratio: f64,
}

/// Of one server's watched tables.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct WriteLimits {
    pub usual: PartLimits,
    /// Only the tables whose limits are not the usual ones.
    pub own: ByTable<PartLimits>,
    /// The storage policies in use, each with the largest reserve among its tables.
    pub policies: BTreeMap<String, InsertReserve>,
}

impl WriteLimits {
    pub fn of(&self, database: &str, table: &str) -> PartLimits {
        self.own.get(database, table).copied().unwrap_or(self.usual)
    }
}

/// A replica's active parts.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Parts {
    pub in_table: u64,
    /// The one with the most parts, which alone the server looks at.
    pub partition_id: String,
    pub in_partition: u64,
    pub partition_bytes: u64,
    pub limits: PartLimits,
}

/// A count of parts, and the count at which inserts are refused.
#[derive(Clone, Copy, Debug)]
pub struct Crowding {
    pub parts: u64,
    pub limit: u64,
    /// Otherwise it is of one partition.
    pub is_of_table: bool,
}

impl Crowding {
    pub fn share(self) -> f64 {
        self.parts as f64 / self.limit.max(1) as f64
    }
}

impl Parts {
    /// The limit that is nearest, if any applies.
    pub fn crowding(&self) -> Option<Crowding> {
        let average_bytes = self.partition_bytes / self.in_partition.max(1);
        let are_small = self.limits.small_part_bytes.is_none_or(|small| average_bytes <= small);
        let of_partition = self.limits.in_partition.filter(|_| are_small);
        let of_partition =
            of_partition.map(|limit| Crowding { parts: self.in_partition, limit, is_of_table: false });
        let of_table =
            self.limits.in_table.map(|limit| Crowding { parts: self.in_table, limit, is_of_table: true });
        of_table.into_iter().chain(of_partition).max_by(|a, b| a.share().total_cmp(&b.share()))
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct CrowdedTables {
    /// False until the server's settings have been read.
    pub knows_limits: bool,
    pub tables: ByTable<Parts>,
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Space {
    /// Less `keep_free_space_bytes`. What merges have reserved and not yet written counts as free.
    pub free_bytes: u64,
    pub total_bytes: u64,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Storage {
    /// Only the disks that are written to and tell their space, which remote ones do not.
    pub disks: BTreeMap<String, Space>,
    /// Each policy's volumes in their order, and each volume's disks.
    pub policies: BTreeMap<String, Vec<Vec<String>>>,
}

impl Storage {
    pub fn disks_of(&self, policy: &str) -> impl Iterator<Item = &str> {
        self.policies.get(policy).into_iter().flatten().flatten().map(String::as_str)
    }

    /// Of all its disks together. `None` if one of them tells no space, since that one always has room.
    pub fn space_of(&self, policy: &str) -> Option<Space> {
        self.disks_of(policy).next()?;
        self.disks_of(policy).try_fold(Space::default(), |sum, disk| {
            let space = self.disks.get(disk)?;
            Some(Space {
                free_bytes: sum.free_bytes.saturating_add(space.free_bytes),
                total_bytes: sum.total_bytes.saturating_add(space.total_bytes),
            })
        })
    }
}

/// A table's `quorum/status`. While it exists, inserts with `insert_quorum_parallel = 0` are refused.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct PendingQuorum {
    pub part: String,
    pub required: u64,
    pub reached: u64,
    pub czxid: i64,
    pub created_unix_millis: i64,
    /// From the first reading that found this very znode to the latest.
    pub seen_for: Duration,
}
