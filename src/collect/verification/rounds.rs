//! Takes shards from their digests to what is left unexplained, a bounded batch at a time.

use std::collections::BTreeMap;
use std::time::Duration;

use super::compare::{State, Suspect, review, suspects};
use super::digests::{Partition, differing_partitions, differing_tables};
use super::listing::{self, Depth};
use super::outcome::Outcome;
use super::reader::Reader;
use crate::collect::watch::Poll;
use crate::model::setup::Mode;

const TABLES_PER_BATCH: usize = 200;
const PARTITIONS_PER_BATCH: usize = 2000;
const PARTS_PER_BATCH: usize = 60_000;
/// About as long as a small part takes to reach another replica.
const MOMENT: Duration = Duration::from_millis(100);

/// By shard. One whose digests agree has none.
pub async fn compare(poll: Poll<'_>, reader: &mut Reader<'_>) -> BTreeMap<usize, Outcome> {
    let (progress, shards) = (&poll.watch.progress, reader.shards);
    let pause = if poll.setup.mode == Mode::Daemon { MOMENT * 10 } else { MOMENT * 2 };
    let mut outcomes: BTreeMap<usize, Outcome> = BTreeMap::new();
    progress.set_message("verification: comparing the replicas' parts");
    progress.set_length(shards.len() as u64);
    progress.set_position(0);
    let differing = differing_tables(reader).await;
    progress.set_position((shards.len() - differing.len()) as u64);
    for tables in batches(differing, TABLES_PER_BATCH) {
        let partitions = differing_partitions(reader, &tables).await;
        for batch in batches(partitions, PARTITIONS_PER_BATCH) {
            let found = follow(reader, &batch, pause).await;
            for (partition, left) in batch.iter().zip(found) {
                outcomes.entry(partition.shard).or_default().add(
                    &shards[partition.shard],
                    &partition.id,
                    &left,
                );
            }
        }
        progress.inc(tables.len() as u64);
    }
    outcomes
}

/// What is left of each partition's suspects. Lag clears or shows in a queue, and so costs ZooKeeper nothing.
async fn follow(reader: &mut Reader<'_>, partitions: &[Partition], pause: Duration) -> Vec<Vec<Suspect>> {
    let all: Vec<&Partition> = partitions.iter().collect();
    let first = listing::read(reader, &all, Depth::Parts).await;
    let mut found: Vec<Vec<Suspect>> = first.into_iter().map(|holdings| suspects(&holdings)).collect();
    for (wait, depth) in [
        (MOMENT, Depth::Queues),
        (MOMENT, Depth::Queues),
        (Duration::ZERO, Depth::Log),
        (pause, Depth::PartZnodes),
    ] {
        let is_followed = |suspect: &Suspect| depth == Depth::Queues || suspect.state == State::Unexplained;
        let open: Vec<usize> = (0..partitions.len())
            .filter(|&index| !reader.halted.contains_key(&partitions[index].shard))
            .filter(|&index| found[index].iter().any(is_followed))
            .collect();
        if open.is_empty() {
            break;
        }
        tokio::time::sleep(wait).await;
        let wanted: Vec<&Partition> = open.iter().map(|&index| &partitions[index]).collect();
        let later = listing::read(reader, &wanted, depth).await;
        for (index, holdings) in open.into_iter().zip(later) {
            review(&mut found[index], &holdings);
        }
    }
    found
}

/// Each item comes with its number of parts. One that has too many is a batch by itself.
fn batches<T>(items: Vec<(T, usize)>, most_items: usize) -> Vec<Vec<T>> {
    let (mut all, mut held): (Vec<Vec<T>>, usize) = (Vec::new(), 0);
    for (item, parts) in items {
        held = held.saturating_add(parts);
        match all.last_mut() {
            Some(batch) if batch.len() < most_items && held <= PARTS_PER_BATCH => batch.push(item),
            _ => {
                all.push(vec![item]);
                held = parts;
            }
        }
    }
    all
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_batch_is_bounded_by_its_items_and_its_parts() {
        let items = vec![('a', 1), ('b', 1), ('c', 1), ('d', PARTS_PER_BATCH * 2), ('e', 1)];
        assert_eq!(batches(items, 2), [vec!['a', 'b'], vec!['c'], vec!['d'], vec!['e']]);
    }
}
