//! Whether each table's replicas hold the same rows, judged by their parts. It reads no rows.
//!
//! 1. `agenda`: which tables are due.
//! 2. `digests`: a number for each table, and where those differ, for each partition.
//! 3. `rounds`: the parts of the partitions that differ, which give the suspects. Each later `listing` can only
//!    clear them, and the last two read the log's end, the log pointers, the queues and the parts, in that order.
//! 4. `compare` and `outcome`: pure functions of what was read.
//!
//! A part that was seen before the log's end was read has its entry before that end. A replica whose pointer has
//! passed the end has queued that entry or done it. So if it shows neither in the queue nor, after that, in the
//! parts, either it will never come or the part was dropped. The next listing finds that drop in the holder's
//! queue, or finds the holder without the part.

mod agenda;
mod compare;
mod digests;
mod holding;
mod listing;
mod outcome;
mod queries;
mod reader;
mod registration;
mod rounds;
mod shard;
#[cfg(test)]
mod tests;

use std::sync::Arc;
use std::time::Duration;

use self::agenda::{Agenda, Workload, tick};
use self::reader::{Halt, Reader};
use super::collector::{Collector, PACED};
use super::watch::Poll;
use crate::base::clock::Now;
use crate::base::failure::Failure;
use crate::model::collector::CollectorId;
use crate::model::setup::Setup;
use crate::model::snapshot::Snapshot;
use crate::model::verification::{Comparison, Verification};

#[derive(Default)]
pub struct ReplicaComparison {
    agenda: Agenda,
}

impl Collector for ReplicaComparison {
    type Output = Verification;
    const ID: CollectorId = CollectorId::Verification;

    /// Each table has its own time, so most polls ask nothing.
    fn period(setup: &Setup, _: &str) -> Option<Duration> {
        Some(tick(setup))
    }

    fn trigger(_: &Snapshot, _: &str) -> u64 {
        0
    }

    fn deadline(_: &Setup) -> Duration {
        PACED
    }

    fn gap(verification: &Verification) -> Option<Failure> {
        verification.gap.clone()
    }

    /// A read that fails is a gap, since it leaves the other shards' comparisons as good as they were.
    async fn collect(&mut self, poll: Poll<'_>) -> Result<Verification, Failure> {
        let Some(Workload { due, servers, kept: mut tables }) = self.agenda.plan(poll) else {
            return Ok(poll
                .watch
                .snapshot()
                .verification
                .remembered(poll.target)
                .cloned()
                .unwrap_or_default());
        };
        // A verdict is as old as its first read.
        let began = Now::read();
        let mut reader = Reader::new(&due, servers, poll.znodes(poll.target));
        let mut outcomes = rounds::compare(poll, &mut reader).await;

        let same = Arc::new(Comparison { verified_at: Some(began), ..Comparison::default() });
        let mut gap = None;
        for (index, shard) in due.iter().enumerate() {
            let halt = reader.halted.get(&index);
            let comparison = outcomes.remove(&index).unwrap_or_default().conclude(shard, halt, began);
            self.agenda.record(poll.setup, shard, &comparison, halt);
            if let Some(Halt::Failed(failure)) = halt {
                gap.get_or_insert_with(|| failure.clone());
            }
            let is_same =
                comparison.differences.is_empty() && comparison.undecided.is_none() && !shard.checks_znodes;
            tables.insert(shard.path.clone(), if is_same { same.clone() } else { Arc::new(comparison) });
        }
        if gap.is_none() && self.agenda.any_has_failed() {
            let snapshot = poll.watch.snapshot();
            gap = snapshot.verification.remembered(poll.target).and_then(|earlier| earlier.gap.clone());
        }
        Ok(Verification { tables, gap })
    }
}
