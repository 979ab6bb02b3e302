//! Turns what is left of a shard's suspects into its `Comparison`, and decides which earlier differences stay.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use super::compare::{State, Suspect};
use super::holding::{Blocks, Ranges, blocks_of};
use super::reader::Halt;
use super::shard::Shard;
use crate::base::clock::Now;
use crate::base::limits;
use crate::base::text::count;
use crate::model::cause::FaultCause;
use crate::model::verification::{Comparison, Difference, Undecided, UndecidedReason};

const NAMED_PARTS: usize = 10;

#[derive(Default)]
pub struct Outcome {
    differences: Vec<Difference>,
    /// By member, how many ranges of blocks a queue has yet to mend.
    queued: BTreeMap<usize, usize>,
    /// A member and the one that it could not be held against.
    unsettled: Option<(usize, usize)>,
}

impl Outcome {
    pub fn add(&mut self, shard: &Shard, partition_id: &str, suspects: &[Suspect]) {
        for suspect in suspects {
            match suspect.state {
                State::Queued => *self.queued.entry(suspect.replica).or_default() += 1,
                State::Unsettled => self.unsettled = Some((suspect.replica, suspect.holder)),
                State::Unexplained => {}
            }
        }
        let mut found = confirmed(shard, partition_id, suspects);
        for earlier in shard.earlier_differences() {
            if earlier.partition_id == partition_id && still_shows(shard, earlier, suspects) {
                keep(&mut found, earlier);
            }
        }
        found.truncate(limits::DIFFERENCES.saturating_sub(self.differences.len()));
        self.differences.append(&mut found);
    }

    pub fn conclude(self, shard: &Shard, halt: Option<&Halt>, now: Now) -> Comparison {
        let name = |member: usize| &*shard.members[member].name;
        let verified_before = shard.earlier.as_ref().and_then(|earlier| earlier.verified_at);
        if let Some(halt) = halt {
            let detail = match halt {
                Halt::Failed(failure) => format!("a read failed: {failure}"),
                Halt::Left(member) => format!("{} is not a working replica just now", name(*member)),
            };
            return Comparison {
                verified_at: verified_before,
                differences: shard.earlier_differences().to_vec(),
                undecided: Some(Undecided { reason: UndecidedReason::ReplicaAway, detail }),
                checked_znodes: false,
            };
        }
        let mut differences = self.differences;
        let is_member = |replica: &str| shard.members.iter().any(|member| *member.name == *replica);
        for earlier in shard.earlier_differences() {
            // With every replica here, one that is no member has been dropped.
            if shard.absent.is_some() && !(is_member(&earlier.replica) && is_member(&earlier.holder)) {
                keep(&mut differences, earlier);
            }
        }
        let unsettled = self.unsettled.map(|(replica, holder)| {
            if replica == holder {
                format!("the parts of {} were changing", name(replica))
            } else {
                format!("{} and {} have not yet done the same log entries", name(replica), name(holder))
            }
        });
        let queued = self.queued.first_key_value().map(|(&replica, &ranges)| {
            format!("{} differs in {} that a queue has yet to mend", name(replica), count(ranges, "part"))
        });
        // What a queue will mend is accounted for. Otherwise a table that always lags would never be verified.
        let is_verified = shard.absent.is_none() && unsettled.is_none();
        let reason = if unsettled.is_some() { UndecidedReason::CatchingUp } else { UndecidedReason::Queued };
        let catching_up = unsettled.or(queued).map(|detail| Undecided { reason, detail });
        Comparison {
            verified_at: if is_verified { Some(now) } else { verified_before },
            differences,
            undecided: shard.absent.clone().or(catching_up),
            checked_znodes: shard.checks_znodes,
        }
    }
}

/// One for each replica and cause, against the holder that has most of what is at stake.
fn confirmed(shard: &Shard, partition_id: &str, suspects: &[Suspect]) -> Vec<Difference> {
    let mut by_pair: BTreeMap<(usize, FaultCause, usize), Difference> = BTreeMap::new();
    for suspect in suspects.iter().filter(|suspect| suspect.state == State::Unexplained) {
        let new = || Difference {
            cause: suspect.cause,
            replica: shard.members[suspect.replica].name.to_string(),
            partition_id: partition_id.to_owned(),
            rows: 0,
            holder: shard.members[suspect.holder].name.to_string(),
            parts: Vec::new(),
        };
        let difference = by_pair.entry((suspect.replica, suspect.cause, suspect.holder)).or_insert_with(new);
        difference.rows = difference.rows.saturating_add(suspect.rows);
        if difference.parts.len() < NAMED_PARTS {
            difference.parts.push(suspect.part.to_string());
        }
    }
    let mut all: Vec<Difference> = by_pair.into_values().collect();
    all.sort_by_key(|difference| (difference.replica.clone(), difference.cause, Reverse(difference.rows)));
    all.dedup_by(|later, kept| is_same_fault(later, kept));
    all
}

/// A fetch that is only queued has not brought the rows yet.
fn still_shows(shard: &Shard, earlier: &Difference, suspects: &[Suspect]) -> bool {
    let blocks: Vec<Blocks> = earlier.parts.iter().filter_map(|name| blocks_of(name)).collect();
    let blocks = Ranges::from(blocks);
    suspects.iter().any(|suspect| {
        *shard.members[suspect.replica].name == *earlier.replica && blocks.overlaps(suspect.blocks)
    })
}

fn keep(differences: &mut Vec<Difference>, earlier: &Difference) {
    if !differences.iter().any(|difference| is_same_fault(difference, earlier)) {
        differences.push(earlier.clone());
    }
}

fn is_same_fault(one: &Difference, other: &Difference) -> bool {
    (&one.partition_id, &one.replica, one.cause) == (&other.partition_id, &other.replica, other.cause)
}
