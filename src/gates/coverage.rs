//! Whether one replica holds another's rows, though each has merged them in its own time.

use super::evidence::{HeldPart, Holding, QueueEntry, ReplicaCopy, Task};
use crate::base::parse::part_name::PartName;

/// A chain of queued merges is followed this far.
const MERGE_DEPTH: usize = 32;

/// The parts that `holder` had at the first look, and whose rows `copy` does not have now.
pub fn missing<'a>(copy: &ReplicaCopy, holder: &'a ReplicaCopy) -> Vec<&'a HeldPart> {
    let is_missing = |part: &&HeldPart| {
        part.rows > 0 && !holds(&copy.latest, part, &holder.first) && !is_given_up(holder, &part.name)
    };
    holder.first.parts.iter().filter(is_missing).collect()
}

/// The entries, other than merges, that were in its queue at the first look and are still to be done.
pub fn backlog(copy: &ReplicaCopy) -> Vec<&QueueEntry> {
    // Entries are numbered in order.
    let newest = copy.first.queue.iter().map(|entry| &entry.znode).max();
    let is_due = |entry: &&QueueEntry| match &entry.task {
        _ if Some(&entry.znode) > newest => false,
        Task::Merge { .. } => false,
        Task::Fetch(part) => !has_every_block(overlapping(&copy.latest, part), part),
        Task::Drop(_) | Task::Other => true,
    };
    copy.latest.queue.iter().filter(is_due).collect()
}

/// Whether something in the queue will bring rows of this part.
pub fn is_queued(copy: &ReplicaCopy, part: &PartName) -> bool {
    copy.latest.queue.iter().any(|entry| match &entry.task {
        Task::Fetch(result) | Task::Merge { result, .. } => result.overlaps(part),
        Task::Drop(_) => false,
        Task::Other => true,
    })
}

/// It was dropped since, or is about to be. A table that is restarting shows no parts, and is not writable.
fn is_given_up(holder: &ReplicaCopy, part: &PartName) -> bool {
    let drops = |entry: &QueueEntry| matches!(&entry.task, Task::Drop(range) if range.spans(part) && range.level >= part.level);
    let has_no_rows = overlapping(&holder.latest, part).iter().all(|part| part.rows == 0);
    (holder.is_writable && has_no_rows) || holder.latest.queue.iter().any(drops)
}

fn holds(own: &Holding, wanted: &HeldPart, theirs: &Holding) -> bool {
    let parts = overlapping(own, &wanted.name);
    match parts {
        [same] if same.name == wanted.name => {
            same.rows >= wanted.rows
                && (same.content == wanted.content || same.content == 0 || wanted.content == 0)
        }
        // A merge that was assigned across a gap has the name of the whole range, and not its rows.
        [merged] if merged.name.spans(&wanted.name) => {
            let sources = overlapping(theirs, &merged.name);
            !are_comparable(parts, sources) || merged.rows >= rows(sources)
        }
        _ if parts.iter().all(|part| wanted.name.spans(&part.name))
            && !parts.is_empty()
            && are_comparable(parts, std::slice::from_ref(wanted)) =>
        {
            rows(parts) >= wanted.rows
        }
        _ => has_every_block(parts, &wanted.name) || can_merge(own, &wanted.name, MERGE_DEPTH),
    }
}

/// Numbers inside a merged part may never have been used. Its queued merge tells which were.
fn can_merge(own: &Holding, wanted: &PartName, depth: usize) -> bool {
    let has = |source: &PartName| {
        has_every_block(overlapping(own, source), source) || (depth > 0 && can_merge(own, source, depth - 1))
    };
    let sources = own.queue.iter().find_map(|entry| match &entry.task {
        Task::Merge { result, sources } if result.spans(wanted) && wanted.spans(result) => Some(sources),
        _ => None,
    });
    sources.is_some_and(|sources| !sources.is_empty() && sources.iter().all(has))
}

fn has_every_block(parts: &[HeldPart], wanted: &PartName) -> bool {
    let adjoin = |pair: &[HeldPart]| pair[0].name.max_block.saturating_add(1) >= pair[1].name.min_block;
    parts.first().is_some_and(|first| first.name.min_block <= wanted.min_block)
        && parts.last().is_some_and(|last| last.name.max_block >= wanted.max_block)
        && parts.windows(2).all(adjoin)
}

/// Whether the same inserts must give both sides the same number of rows.
fn are_comparable(one: &[HeldPart], other: &[HeldPart]) -> bool {
    let mut all = one.iter().chain(other);
    let latest = all.clone().map(|part| part.name.mutation).max().unwrap_or(0);
    // A part that was inserted after a mutation needs none.
    all.all(|part| part.keeps_rows && part.name.mutation.max(part.name.min_block) >= latest)
}

fn overlapping<'a>(holding: &'a Holding, wanted: &PartName) -> &'a [HeldPart] {
    let is_before =
        |part: &HeldPart| (&part.name.partition, part.name.max_block) < (&wanted.partition, wanted.min_block);
    let rest = &holding.parts[holding.parts.partition_point(is_before)..];
    &rest[..rest.partition_point(|part| part.name.overlaps(wanted))]
}

pub fn rows<'a>(parts: impl IntoIterator<Item = &'a HeldPart>) -> u64 {
    parts.into_iter().map(|part| part.rows).fold(0, u64::saturating_add)
}
