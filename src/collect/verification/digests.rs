//! Narrows a comparison down to the tables, and then the partitions, whose parts are not all equal.

use std::collections::BTreeMap;

use serde::Deserialize;

use super::queries;
use super::reader::{Halt, Place, Reader};
use crate::base::failure::Failure;
use crate::base::limits::COMPARED_PARTS;
use crate::base::row::number;

#[derive(Deserialize)]
struct Row {
    /// Absent from a table's digest.
    #[serde(default)]
    partition_id: String,
    #[serde(deserialize_with = "number")]
    part_count: usize,
    #[serde(deserialize_with = "number")]
    digest: u64,
}

#[derive(Default)]
struct Tally {
    digest: u64,
    replicas: usize,
    differs: bool,
    parts: usize,
}

impl Tally {
    fn add(&mut self, row: &Row) {
        self.differs |= self.replicas > 0 && self.digest != row.digest;
        self.digest = row.digest;
        self.replicas += 1;
        self.parts = self.parts.saturating_add(row.part_count);
    }

    /// A replica that has no part there gives no row.
    fn agrees(&self, members: usize) -> bool {
        !self.differs && (self.replicas == members || self.replicas == 0)
    }
}

pub struct Partition {
    pub shard: usize,
    pub id: String,
}

/// The shards that need a closer look, each with its number of parts on all replicas.
pub async fn differing_tables(reader: &mut Reader<'_>) -> Vec<(usize, usize)> {
    let shards = reader.shards;
    let wanted: Vec<usize> = (0..shards.len()).filter(|&shard| shards[shard].needs_reading()).collect();
    let mut tallies: Vec<Tally> = shards.iter().map(|_| Tally::default()).collect();
    let visit = |(shard, _): Place, row: Row| {
        tallies[shard].add(&row);
        Ok(())
    };
    reader.scan(&wanted, queries::table_digests, visit).await;
    let needs_a_look = |&index: &usize| {
        let shard = &shards[index];
        shard.checks_znodes
            || !shard.earlier_differences().is_empty()
            || !tallies[index].agrees(shard.members.len())
    };
    wanted.into_iter().filter(needs_a_look).map(|shard| (shard, tallies[shard].parts)).collect()
}

/// The partitions whose parts must be listed, each with their number on all replicas.
pub async fn differing_partitions(reader: &mut Reader<'_>, wanted: &[usize]) -> Vec<(Partition, usize)> {
    let shards = reader.shards;
    let mut tallies: BTreeMap<(usize, String), Tally> = BTreeMap::new();
    let visit = |(shard, _): Place, row: Row| {
        tallies.entry((shard, row.partition_id.clone())).or_default().add(&row);
        if tallies.len() > COMPARED_PARTS {
            return Err(Failure::limit("partitions to compare in one table", COMPARED_PARTS));
        }
        Ok(())
    };
    reader.scan(wanted, queries::partition_digests, visit).await;
    // A replica that has just gone shows no parts, so digests alone never end a difference.
    for &shard in wanted {
        for difference in shards[shard].earlier_differences() {
            tallies.entry((shard, difference.partition_id.clone())).or_default().differs = true;
        }
    }
    let mut partitions = Vec::new();
    for ((shard, id), tally) in tallies {
        if !shards[shard].checks_znodes && tally.agrees(shards[shard].members.len()) {
            continue;
        }
        if tally.parts > COMPARED_PARTS {
            let failure = Failure::limit("parts to compare in one partition", COMPARED_PARTS);
            reader.halt(shard, Halt::Failed(failure.context(&shards[shard].path)));
        }
        partitions.push((Partition { shard, id }, tally.parts));
    }
    partitions.retain(|(partition, _)| !reader.halted.contains_key(&partition.shard));
    partitions
}
