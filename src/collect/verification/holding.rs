//! What one reading shows of one partition on one replica.

use std::collections::HashSet;
use std::sync::Arc;

use crate::base::hash::hash;
use crate::base::parse::log_entry::part_name;

/// The first and the last block number.
pub type Blocks = (i64, i64);

pub fn blocks_of(name: &str) -> Option<Blocks> {
    part_name(name).map(|part| (part.min_block, part.max_block))
}

#[derive(Clone, Debug, Hash)]
pub struct Part {
    pub name: Box<str>,
    pub blocks: Blocks,
    pub mutation: i64,
    pub rows: u64,
    /// A hash of its data, or 0 if the server gives none.
    pub content: u64,
    /// Neither its engine, a TTL nor a lightweight delete lets a merge drop rows of it.
    pub keeps_rows: bool,
    /// Written so lately that its server may have yet to ask whether ZooKeeper took it.
    pub is_recent: bool,
}

#[derive(Clone, Debug, Default)]
pub struct Holding {
    /// Active, and so disjoint. Sorted by their blocks.
    pub parts: Vec<Part>,
    pub backlog: Backlog,
    /// The log has entries that are not in its queue yet.
    pub is_behind_log: bool,
    /// Hashes of the names of the replica's part znodes, if those were read.
    pub registered: Option<Arc<HashSet<u64>>>,
}

impl Holding {
    pub fn is_registered(&self, name: &str) -> Option<bool> {
        self.registered.as_ref().map(|names| names.contains(&hash(name)))
    }

    pub fn parts_in(&self, blocks: Blocks) -> &[Part] {
        let rest = &self.parts[self.parts.partition_point(|part| part.blocks.1 < blocks.0)..];
        &rest[..rest.partition_point(|part| part.blocks.0 <= blocks.1)]
    }
}

/// What a replica's queue has yet to do.
#[derive(Clone, Debug, Default)]
pub struct Backlog {
    /// Blocks that it will have, by fetching them if need be.
    pub brings: Ranges,
    /// The results of its merges. A result may span blocks that none of its sources has.
    pub merges: Ranges,
    pub removes: Ranges,
    /// An entry that names no blocks, such as that of REPLACE PARTITION, may change anything.
    pub is_open_ended: bool,
}

#[derive(Clone, Debug, Default)]
pub struct Ranges(Vec<Blocks>);

impl Ranges {
    pub fn overlaps(&self, blocks: Blocks) -> bool {
        let first_to_reach = self.0.partition_point(|range| range.1 < blocks.0);
        self.0.get(first_to_reach).is_some_and(|range| range.0 <= blocks.1)
    }
}

impl From<Vec<Blocks>> for Ranges {
    fn from(mut ranges: Vec<Blocks>) -> Self {
        ranges.sort_unstable();
        ranges.dedup_by(|next, kept| {
            let joins = next.0 <= kept.1;
            if joins {
                kept.1 = kept.1.max(next.1);
            }
            joins
        });
        Self(ranges)
    }
}
