//! One reading of some partitions. Work moves from the log to a queue to the parts, and they are read in that
//! order, so that nothing can slip past behind the reader's back.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use serde::Deserialize;

use super::digests::Partition;
use super::holding::{Backlog, Blocks, Holding, Part, blocks_of};
use super::reader::{Halt, Place, Reader};
use super::{queries, registration};
use crate::base::failure::{Cause, Failure};
use crate::base::limits::COMPARED_PARTS;
use crate::base::parse::lock_path::normalized;
use crate::base::parse::log_entry::part_name;
use crate::base::row::{flag, number};
use crate::base::text::literals;
use crate::model::server::Schema;

/// How much is read before the parts. Each includes those before it.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub enum Depth {
    Parts,
    Queues,
    Log,
    PartZnodes,
}

/// For each partition, a holding for each member of its shard.
pub async fn read(reader: &mut Reader<'_>, partitions: &[&Partition], depth: Depth) -> Vec<Vec<Holding>> {
    let mut listing = Listing::new(reader, partitions);
    listing.read_znodes(reader, depth).await;
    if depth >= Depth::Queues {
        listing.read_queues(reader).await;
    }
    listing.read_parts(reader).await;
    listing.require_writable(reader).await;
    listing.holdings
}

struct Listing {
    shards: Vec<usize>,
    /// By shard and partition id, an index into `holdings`.
    slots: BTreeMap<usize, HashMap<String, usize>>,
    holdings: Vec<Vec<Holding>>,
}

#[derive(Deserialize)]
struct PartRow {
    name: String,
    #[serde(deserialize_with = "number")]
    rows: u64,
    #[serde(deserialize_with = "number")]
    content: u64,
    #[serde(deserialize_with = "flag")]
    keeps_rows: bool,
    #[serde(deserialize_with = "flag")]
    is_recent: bool,
}

#[derive(Deserialize)]
struct EntryRow {
    entry_type: String,
    new_part_name: String,
    parts_to_merge: Vec<String>,
}

#[derive(Deserialize)]
struct WritableRow {
    writable_path: String,
}

#[derive(Default)]
struct Entries {
    brings: Vec<Blocks>,
    merges: Vec<Blocks>,
    removes: Vec<Blocks>,
}

impl Listing {
    fn new(reader: &Reader<'_>, partitions: &[&Partition]) -> Self {
        let mut slots: BTreeMap<usize, HashMap<String, usize>> = BTreeMap::new();
        let mut holdings = Vec::new();
        for (slot, partition) in partitions.iter().enumerate() {
            slots.entry(partition.shard).or_default().insert(partition.id.clone(), slot);
            holdings.push(vec![Holding::default(); reader.shards[partition.shard].members.len()]);
        }
        Self { shards: slots.keys().copied().collect(), slots, holdings }
    }

    async fn read_znodes(&mut self, reader: &mut Reader<'_>, depth: Depth) {
        let shards = reader.shards;
        for (&index, slots) in &self.slots {
            let shard = &shards[index];
            let (with_log, with_parts) =
                (depth >= Depth::Log, depth == Depth::PartZnodes || shard.checks_znodes);
            if reader.halted.contains_key(&index) || !(with_log || with_parts) {
                continue;
            }
            let result = match reader.ensemble_failure.clone() {
                Some(failure) => Err(failure),
                None => registration::read(&reader.znodes, shard, with_log, with_parts).await,
            };
            let registrations = result.unwrap_or_else(|failure| {
                reader.ensemble_failure = Some(failure.clone());
                reader.halt(index, Halt::Failed(failure));
                Vec::new()
            });
            for (member, registration) in registrations.into_iter().enumerate() {
                if registration.is_away {
                    reader.halt(index, Halt::Left(member));
                }
                for &slot in slots.values() {
                    let holding = &mut self.holdings[slot][member];
                    holding.is_behind_log = registration.is_behind_log;
                    holding.registered.clone_from(&registration.parts);
                }
            }
        }
    }

    async fn read_queues(&mut self, reader: &mut Reader<'_>) {
        let mut queued: BTreeMap<(usize, usize), Entries> = BTreeMap::new();
        let (mut open_ended, mut kept) = (BTreeSet::<Place>::new(), 0);
        let slots = &self.slots;
        let visit = |(shard, member): Place, row: EntryRow| {
            let kind = row.entry_type.as_str();
            let Some(part) = part_name(&row.new_part_name).filter(|_| kind != "REPLACE_RANGE") else {
                if !matches!(kind, "ALTER_METADATA" | "SYNC_PINNED_PART_UUIDS") {
                    open_ended.insert((shard, member));
                }
                return Ok(());
            };
            let Some(&slot) = slots[&shard].get(&part.partition) else { return Ok(()) };
            let (entries, blocks) =
                (queued.entry((slot, member)).or_default(), (part.min_block, part.max_block));
            match kind {
                "DROP_RANGE" | "DROP_PART" => entries.removes.push(blocks),
                "MERGE_PARTS" => {
                    entries.merges.push(blocks);
                    entries.brings.extend(row.parts_to_merge.iter().filter_map(|name| blocks_of(name)));
                }
                _ => entries.brings.push(blocks),
            }
            kept += 1 + row.parts_to_merge.len();
            within_limit(kept, COMPARED_PARTS * 8, "queue entries to compare")
        };
        reader.scan(&self.shards, queries::queue, visit).await;
        for ((slot, member), Entries { brings, merges, removes }) in queued {
            self.holdings[slot][member].backlog = Backlog {
                brings: brings.into(),
                merges: merges.into(),
                removes: removes.into(),
                is_open_ended: false,
            };
        }
        for (shard, member) in open_ended {
            for &slot in self.slots[&shard].values() {
                self.holdings[slot][member].backlog.is_open_ended = true;
            }
        }
    }

    async fn read_parts(&mut self, reader: &mut Reader<'_>) {
        let (slots, holdings, mut kept) = (&self.slots, &mut self.holdings, 0);
        let ids = literals(slots.values().flat_map(HashMap::keys).collect::<BTreeSet<&String>>());
        let visit = |(shard, member): Place, row: PartRow| {
            let Some(parsed) = part_name(&row.name) else {
                return Err(Failure::new(Cause::BadReply, format!("{} is not a part's name", row.name)));
            };
            let Some(&slot) = slots[&shard].get(&parsed.partition) else { return Ok(()) };
            holdings[slot][member].parts.push(Part {
                name: row.name.into(),
                blocks: (parsed.min_block, parsed.max_block),
                mutation: parsed.mutation,
                rows: row.rows,
                content: row.content,
                keeps_rows: row.keeps_rows,
                is_recent: row.is_recent,
            });
            kept += 1;
            // Some have been inserted since they were counted.
            within_limit(kept, COMPARED_PARTS + COMPARED_PARTS / 4, "parts to compare")
        };
        let sql = |schema: &Schema, tables: &str| queries::parts(schema, tables, &ids);
        reader.scan(&self.shards, sql, visit).await;
        for holding in self.holdings.iter_mut().flatten() {
            holding.parts.sort_unstable_by_key(|part| part.blocks);
        }
    }

    /// A table that was detached, renamed or restarted meanwhile has shown an empty queue, or another's parts.
    async fn require_writable(&self, reader: &mut Reader<'_>) {
        let (shards, mut writable) = (reader.shards, BTreeSet::<Place>::new());
        let visit = |(shard, member): Place, row: WritableRow| {
            if normalized(&row.writable_path) == *shards[shard].path {
                writable.insert((shard, member));
            }
            Ok(())
        };
        reader.scan(&self.shards, queries::writable, visit).await;
        for &shard in &self.shards {
            let left = (0..shards[shard].members.len()).find(|&member| !writable.contains(&(shard, member)));
            if let Some(member) = left {
                reader.halt(shard, Halt::Left(member));
            }
        }
    }
}

fn within_limit(kept: usize, limit: usize, what: &str) -> Result<(), Failure> {
    if kept > limit { Err(Failure::limit(what, limit)) } else { Ok(()) }
}
