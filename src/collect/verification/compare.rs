//! The comparison of one partition, as pure functions of what was read. A replica is its index.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashSet};

use super::holding::{Blocks, Holding, Part, Ranges};
use crate::base::hash::hash;
use crate::model::cause::FaultCause;

/// A range of blocks in which one replica differed from another in the first reading.
#[derive(Clone, Debug)]
pub struct Suspect {
    pub cause: FaultCause,
    pub replica: usize,
    /// The replica itself, for a part that has no znode.
    pub holder: usize,
    pub blocks: Blocks,
    pub rows: u64,
    /// One of the holder's parts in the range.
    pub part: Box<str>,
    pub state: State,
    /// Of both replicas' parts in the range.
    fingerprint: u64,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum State {
    /// Every reading has shown the very same parts, and nothing that would change them.
    Unexplained,
    /// A queue entry will mend it.
    Queued,
    /// It is changing, or a queue does not show all that is to come.
    Unsettled,
}

pub fn suspects(holdings: &[Holding]) -> Vec<Suspect> {
    let mut found = Vec::new();
    for (replica, own) in holdings.iter().enumerate() {
        let mut add = |holder: usize, mine: &[Part], theirs: &[Part], (cause, rows): (FaultCause, u64)| {
            let largest = theirs.iter().max_by_key(|part| part.rows);
            found.extend(span(theirs).zip(largest).map(|(blocks, part)| Suspect {
                cause,
                replica,
                holder,
                blocks,
                rows,
                part: part.name.clone(),
                state: State::Unexplained,
                fingerprint: hash((replica, holder, mine, theirs)),
            }));
        };
        for part in &own.parts {
            if part.rows > 0 && own.is_registered(&part.name) == Some(false) {
                add(replica, &[], std::slice::from_ref(part), (FaultCause::NotInZookeeper, part.rows));
            }
        }
        for (holder, other) in holdings.iter().enumerate().filter(|(holder, _)| *holder != replica) {
            for (mine, theirs) in stretches(&own.parts, &other.parts) {
                let difference = match (mine, theirs) {
                    ([my], [their]) if my.name == their.name => {
                        let is_blamed = !is_alike(my, their)
                            && credit(holdings, replica, my) < credit(holdings, holder, their);
                        is_blamed.then_some((FaultCause::DifferentContent, my.rows.max(their.rows)))
                    }
                    _ => shortfall(mine, theirs),
                };
                if let Some(difference) = difference {
                    add(holder, mine, theirs, difference);
                }
            }
        }
    }
    found
}

/// Holds the suspects against a later reading, and drops those that are gone. It adds none: only what was there
/// before the log's end was read is sure to be in a queue by now.
pub fn review(earlier: &mut Vec<Suspect>, holdings: &[Holding]) {
    let mut unchanged = HashSet::new();
    let mut by_pair: BTreeMap<(usize, usize), Vec<Blocks>> = BTreeMap::new();
    for suspect in suspects(holdings) {
        unchanged.insert(suspect.fingerprint);
        by_pair.entry((suspect.replica, suspect.holder)).or_default().push(suspect.blocks);
    }
    let differing: BTreeMap<_, _> =
        by_pair.into_iter().map(|(pair, blocks)| (pair, Ranges::from(blocks))).collect();
    earlier.retain(|suspect| {
        differing.get(&(suspect.replica, suspect.holder)).is_some_and(|now| now.overlaps(suspect.blocks))
    });
    for suspect in earlier.iter_mut().filter(|suspect| suspect.state != State::Queued) {
        let (own, other) = (&holdings[suspect.replica], &holdings[suspect.holder]);
        // A part that is being committed, or set aside as broken, has a znode and is not active.
        let is_in_transit =
            suspect.cause == FaultCause::MissingBlocks && own.is_registered(&suspect.part) == Some(true);
        let is_unsure = |holding: &Holding| holding.is_behind_log || holding.backlog.is_open_ended;
        let is_unconfirmed = |part: &Part| is_unconfirmed_insert(holdings, other, part);
        if is_queued(suspect, own, other) {
            suspect.state = State::Queued;
        } else if is_in_transit
            || is_unsure(own)
            || is_unsure(other)
            || other.parts_in(suspect.blocks).iter().any(is_unconfirmed)
            || !unchanged.contains(&suspect.fingerprint)
        {
            suspect.state = State::Unsettled;
        }
    }
}

/// An insert that loses ZooKeeper while it commits fails, and leaves its part active on that server alone, with
/// no znode. The server detaches it some minutes later.
fn is_unconfirmed_insert(holdings: &[Holding], holder: &Holding, part: &Part) -> bool {
    let copies = holdings.iter().flat_map(|holding| holding.parts_in(part.blocks));
    part.is_recent
        && holder.is_registered(&part.name) == Some(false)
        && copies.filter(|copy| copy.name == part.name).count() == 1
}

fn is_queued(suspect: &Suspect, own: &Holding, other: &Holding) -> bool {
    let (blocks, theirs) = (suspect.blocks, &other.backlog);
    if own.backlog.removes.overlaps(blocks) || theirs.removes.overlaps(blocks) {
        return true;
    }
    if suspect.cause == FaultCause::NotInZookeeper {
        return false;
    }
    // The holder may have yet to drop the rows that the other has dropped, as by OPTIMIZE DEDUPLICATE. But a merge
    // that spans one of its parts without reading it was assigned across a gap, and will destroy that part.
    let is_skipped = |part: &Part| {
        part.rows > 0 && theirs.merges.overlaps(part.blocks) && !theirs.brings.overlaps(part.blocks)
    };
    let holder_follows = !own.parts_in(blocks).is_empty()
        && theirs.brings.overlaps(blocks)
        && !other.parts_in(blocks).iter().any(is_skipped);
    own.backlog.brings.overlaps(blocks) || holder_follows
}

/// Cuts both lists wherever no part of either spans the cut.
fn stretches<'a>(mut left: &'a [Part], mut right: &'a [Part]) -> Vec<(&'a [Part], &'a [Part])> {
    let mut all = Vec::new();
    while let Some(mut end) = left.first().into_iter().chain(right.first()).map(|part| part.blocks.0).min() {
        let (mut from_left, mut from_right) = (0_usize, 0_usize);
        loop {
            if let Some(part) = left.get(from_left).filter(|part| part.blocks.0 <= end) {
                (end, from_left) = (end.max(part.blocks.1), from_left + 1);
            } else if let Some(part) = right.get(from_right).filter(|part| part.blocks.0 <= end) {
                (end, from_right) = (end.max(part.blocks.1), from_right + 1);
            } else {
                break;
            }
        }
        all.push((&left[..from_left], &right[..from_right]));
        (left, right) = (&left[from_left..], &right[from_right..]);
    }
    all
}

fn span(parts: &[Part]) -> Option<Blocks> {
    Some((parts.first()?.blocks.0, parts.last()?.blocks.1))
}

fn rows(parts: &[Part]) -> u64 {
    parts.iter().map(|part| part.rows).fold(0, u64::saturating_add)
}

/// What `mine` lacks of `theirs`, in one stretch. Block numbers inside a merged part may never have been used,
/// but its first and its last were.
fn shortfall(mine: &[Part], theirs: &[Part]) -> Option<(FaultCause, u64)> {
    let (held, wanted) = (rows(theirs), span(theirs)?);
    let lacks_an_end = span(mine).is_none_or(|own| wanted.0 < own.0 || wanted.1 > own.1);
    match (lacks_an_end, held.saturating_sub(rows(mine)), must_have_equal_rows(mine, theirs)) {
        (true, 0, false) if held > 0 => Some((FaultCause::MissingBlocks, held)),
        (_, 0, _) | (false, _, false) => None,
        (true, fewer, _) => Some((FaultCause::MissingBlocks, fewer)),
        (false, fewer, true) => Some((FaultCause::DifferentContent, fewer)),
    }
}

fn must_have_equal_rows(mine: &[Part], theirs: &[Part]) -> bool {
    let latest = mine.iter().chain(theirs).map(|part| part.mutation).max().unwrap_or(0);
    // A part that was inserted after a mutation needs none.
    mine.iter().chain(theirs).all(|part| part.keeps_rows && part.mutation.max(part.blocks.0) >= latest)
}

fn is_alike(one: &Part, other: &Part) -> bool {
    one.rows == other.rows && (one.content == other.content || one.content == 0 || other.content == 0)
}

/// Of two versions of a part, the one that more replicas have is trusted, and then the one with more rows.
fn credit(holdings: &[Holding], replica: usize, part: &Part) -> (usize, u64, Reverse<usize>) {
    let copies = holdings.iter().flat_map(|holding| holding.parts_in(part.blocks));
    let alike = copies.filter(|copy| copy.name == part.name && is_alike(copy, part)).count();
    (alike, part.rows, Reverse(replica))
}
