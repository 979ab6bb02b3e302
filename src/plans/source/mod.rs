//! Which replica to trust, and what becomes of the parts that it lacks.
//!
//! Rows and parts mislead: a replica that missed a drop or a delete has more of both. So replicas are compared
//! by the blocks that their parts cover, less the blocks that the table has since given up.

mod blocks;
#[cfg(test)]
mod tests;

use std::cmp::Reverse;

use self::blocks::{Blocks, Span, span};
use super::explanation::Fate;
use crate::base::parse::log_entry::{Entry, Mutations};
use crate::base::parse::part_name::PartName;
use crate::model::evidence::{Part, TableRecords};

#[derive(Clone, Copy)]
pub struct Holder<'a> {
    pub name: &'a str,
    pub parts: &'a [Part],
    pub patches: &'a [Part],
    /// `None` for a replica that has no znodes.
    pub log_pointer: Option<u64>,
    /// It need not rejoin, and so keeps its parts. If any replica does, the source is one of those.
    pub stays: bool,
}

/// How the other replicas come to follow the source.
#[derive(Clone, Copy, PartialEq)]
pub enum Rejoin {
    /// They keep the parts that the source has or is to fetch, and detach the rest.
    Clone,
    /// They detach every part.
    Restore,
}

pub struct Choice<'a> {
    pub source: &'a str,
    pub leftovers: Vec<Leftover<'a>>,
    /// The source's own parts that a replica further on in the log no longer has.
    pub revived: Vec<&'a Part>,
    /// The source waits to attach a part that must be brought back. A restored replica takes that entry over,
    /// and may find the part in its own `detached/`.
    pub may_attach_twice: bool,
    /// The source waits for a part that nobody has, and that covers one which must be fetched. A clone detaches that.
    pub awaits_a_wider_part: bool,
    /// The parts whose rows the table must end with: the source's that no drop awaits, and those that come back.
    pub expected: Vec<&'a Part>,
}

pub struct Leftover<'a> {
    pub replica: &'a str,
    pub part: &'a Part,
    pub fate: Fate,
}

/// A holder, with what its znodes add.
struct Standing<'a> {
    holder: Holder<'a>,
    fetches: Vec<&'a PartName>,
    attaches: Blocks,
    held: Blocks,
    /// What it holds, should hold or waits for.
    known: Blocks,
}

struct Comparison<'a> {
    replicas: Vec<Standing<'a>>,
    dropped: Blocks,
    mutations: Mutations,
    log_start: u64,
}

/// `None` only if there is no holder.
pub fn choose<'a>(holders: &[Holder<'a>], records: &'a TableRecords, rejoin: Rejoin) -> Option<Choice<'a>> {
    let comparison = Comparison::new(holders, records);
    let any_stays = holders.iter().any(|holder| holder.stays);
    let candidates = comparison.replicas.iter().filter(|replica| replica.holder.stays || !any_stays);
    let ranked = candidates.map(|candidate| {
        let (choice, lacking) = comparison.with_source(candidate, rejoin);
        let Holder { name, parts, patches, log_pointer, .. } = candidate.holder;
        let overlaps = choice.leftovers.iter().any(|leftover| leftover.fate == Fate::Overlaps);
        let unmutated = parts.iter().filter(|part| comparison.mutations.missed_by(&part.range)).count();
        let unpatched = holders.iter().filter(|other| !uncovered(other.patches, patches.iter()).is_empty());
        ((overlaps, lacking, Reverse(log_pointer), unmutated, unpatched.count(), name), choice)
    });
    ranked.min_by_key(|(rank, _)| *rank).map(|(_, choice)| choice)
}

/// Those of `parts` that have a block which none of `others` covers.
pub fn uncovered<'a, 'o>(parts: &'a [Part], others: impl Iterator<Item = &'o Part>) -> Vec<&'a Part> {
    let covered = Blocks::of(others.filter(|part| part.rows > 0).map(|part| &part.range));
    parts
        .iter()
        .filter(|part| !covered.outside(&part.range.partition, &[span(&part.range)]).is_empty())
        .collect()
}

/// An empty part holds no block: it may stand in for one that was lost.
fn filled(parts: &[Part]) -> impl Iterator<Item = &Part> {
    parts.iter().filter(|part| part.rows > 0)
}

impl<'a> Standing<'a> {
    fn new(holder: Holder<'a>, records: &'a TableRecords) -> Self {
        let unread = records
            .log
            .iter()
            .filter(|(index, _)| holder.log_pointer.is_some_and(|pointer| *index >= pointer));
        let queued = records.queues.get(holder.name).into_iter().flatten();
        let held = Blocks::of(filled(holder.parts).map(|part| &part.range));
        let (mut known, mut fetches, mut attaches) = (held.clone(), Vec::new(), Blocks::default());
        for entry in queued.chain(unread.map(|(_, entry)| entry)) {
            if let Entry::Fetch(part) | Entry::Attach(part) = entry {
                known.add(&part.partition, span(part));
            }
            match entry {
                Entry::Fetch(part) => fetches.push(part),
                Entry::Attach(part) => attaches.add(&part.partition, span(part)),
                Entry::Drop(_) => {}
            }
        }
        // A part that is registered and not on disk was lost by this replica, not dropped by the table.
        let on_disk = Blocks::of(holder.parts.iter().map(|part| &part.range));
        let registered = records.parts.get(holder.name).into_iter().flatten().map(|part| &part.range);
        for part in registered.filter(|part| !on_disk.touches(part)) {
            known.add(&part.partition, span(part));
        }
        Self { holder, fetches, attaches, held, known }
    }

    /// Whether a replica that clones this one keeps the part, which takes its very name and no wider one.
    fn keeps(&self, part: &PartName) -> bool {
        let mut covering = self.fetches_covering(part).peekable();
        covering.peek().is_some() && covering.all(|other| other == part)
    }

    fn fetches_covering(&self, part: &PartName) -> impl Iterator<Item = &'a PartName> {
        self.fetches.iter().copied().filter(move |other| {
            other.partition == part.partition
                && other.min_block <= part.min_block
                && other.max_block >= part.max_block
        })
    }
}

impl<'a> Comparison<'a> {
    fn new(holders: &[Holder<'a>], records: &'a TableRecords) -> Self {
        let entries = records.log.iter().map(|(_, entry)| entry).chain(records.queues.values().flatten());
        let drops =
            entries.filter_map(|entry| if let Entry::Drop(range) = entry { Some(range) } else { None });
        // Part names still tell of mutations whose znodes are gone.
        let mut mutations = records.mutations.clone();
        for part in holders.iter().flat_map(|holder| holder.parts) {
            mutations.record(&part.range.partition, part.range.mutation);
        }
        Self {
            replicas: holders.iter().map(|&holder| Standing::new(holder, records)).collect(),
            dropped: Blocks::of(drops),
            mutations,
            log_start: records.log_start,
        }
    }

    /// The blocks of a part that the table should still have.
    ///
    /// A replica that has read at least as far knows every such block. One that it does not know was dropped by
    /// an entry that the log no longer has, or is an unused number in the middle of a merged part.
    fn wanted(&self, holder: &Holder<'_>, part: &PartName) -> Vec<Span> {
        let mut wanted = self.dropped.outside(&part.partition, &[span(part)]);
        let missed_entries = holder.log_pointer.is_none_or(|pointer| pointer < self.log_start);
        for other in &self.replicas {
            let pointer = other.holder.log_pointer;
            let read_as_far = pointer.is_some() && pointer >= holder.log_pointer;
            let is_witness = other.known.touches(part) || (missed_entries && pointer > holder.log_pointer);
            if read_as_far && is_witness {
                wanted = other.known.inside(&part.partition, &wanted);
            }
        }
        wanted
    }

    fn is_dropped(&self, partition: &str, spans: &[Span]) -> bool {
        self.dropped.outside(partition, spans).is_empty()
    }

    /// The outcome of trusting this replica, and how many wanted blocks it lacks.
    fn with_source(&self, source: &Standing<'a>, rejoin: Rejoin) -> (Choice<'a>, i128) {
        let is_kept =
            |replica: &&Standing<'a>| replica.holder.stays || replica.holder.name == source.holder.name;
        let kept = self.replicas.iter().filter(is_kept).flat_map(|replica| filled(replica.holder.parts));
        let mut secured = Blocks::of(kept.map(|part| &part.range));
        let (mut lacking, mut offered) = (Blocks::default(), Vec::new());
        for other in &self.replicas {
            for part in filled(other.holder.parts) {
                let (partition, wanted) = (&part.range.partition, self.wanted(&other.holder, &part.range));
                for span in source.held.outside(partition, &wanted) {
                    lacking.add(partition, span);
                }
                if !is_kept(&other) && !secured.outside(partition, &[span(&part.range)]).is_empty() {
                    let is_fetched = rejoin == Rejoin::Clone && source.keeps(&part.range);
                    offered.push((is_fetched, other.holder.name, part, wanted));
                }
            }
        }
        // What arrives by itself goes first, then the widest, so that no block is brought back twice.
        offered.sort_by_key(|(is_fetched, _, part, _)| {
            let blocks = span(&part.range);
            Reverse((*is_fetched, blocks.end - blocks.start, part.range.mutation))
        });
        let mut leftovers = Vec::new();
        for (is_fetched, replica, part, wanted) in offered {
            let (partition, whole) = (&part.range.partition, [span(&part.range)]);
            let new = secured.outside(partition, &whole);
            let fate = if new.is_empty() {
                continue;
            } else if self.is_dropped(partition, &new) {
                Fate::Dropped
            } else if is_fetched {
                Fate::Fetched
            } else if secured.outside(partition, &wanted).is_empty() {
                // The rest of it is held, so its other numbers were never used.
                if secured.touches(&part.range) { continue } else { Fate::Passed }
            } else if secured.touches(&part.range) || self.dropped.touches(&part.range) {
                Fate::Overlaps
            } else if self.mutations.missed_by(&part.range) {
                Fate::Unmutated
            } else if rejoin == Rejoin::Clone {
                Fate::Fetched
            } else {
                Fate::Reattached
            };
            if matches!(fate, Fate::Fetched | Fate::Reattached | Fate::Unmutated) {
                secured.add(partition, span(&part.range));
            }
            leftovers.push(Leftover { replica, part, fate });
        }
        leftovers.sort_by(|a, b| (a.replica, &a.part.range).cmp(&(b.replica, &b.part.range)));
        let is_revived = |part: &&Part| {
            self.wanted(&source.holder, &part.range).is_empty() && !self.dropped.touches(&part.range)
        };
        let revived = filled(source.holder.parts).filter(is_revived).collect();
        let is_awaited = |leftover: &Leftover<'_>| {
            leftover.fate == Fate::Reattached && source.attaches.touches(&leftover.part.range)
        };
        let may_attach_twice = rejoin == Rejoin::Restore && leftovers.iter().any(is_awaited);
        let returning = leftovers.iter().filter(|left| matches!(left.fate, Fate::Fetched | Fate::Reattached));
        let returning = returning.map(|left| left.part);
        let awaits_a_wider_part = returning.clone().map(|part| &part.range).any(|part| {
            // An earlier version of the same blocks sorts before it, and does no harm.
            source.fetches_covering(part).any(|other| other.min_block < part.min_block || other > part)
        });
        // A later merge may span the numbers of a dropped part.
        let staying = filled(source.holder.parts)
            .filter(|part| !self.is_dropped(&part.range.partition, &[span(&part.range)]));
        let (source, expected) = (source.holder.name, staying.chain(returning).collect());
        (
            Choice { source, leftovers, revived, may_attach_twice, awaits_a_wider_part, expected },
            lacking.count(),
        )
    }
}
