//! The zero-copy lock audit.
//!
//! A wrong "stale" gets a lock deleted, so the order of the reads matters more than their number:
//!
//! 1. `inventory`: which tables use which lock subtrees.
//! 2. `first_reading`: each subtree in turn. A lock whose holder has the part is counted and forgotten.
//! 3. `second_reading`: for the rest, the parts again, the servers' object references, the locks again, and
//!    the parts once more. A lock that outlasts all of that was not caught in the middle of anything.
//! 4. `verdict`: pure functions of what was read.
//!
//! `lockless` takes the parts that have no lock at all through the same readings, and `surplus` the locks that
//! outnumber their holder's copies of a part.

mod first_reading;
mod holdings;
mod inventory;
mod lockless;
mod object;
mod second_reading;
mod surplus;
mod verdict;

use std::collections::HashSet;
use std::time::Duration;

use self::inventory::{HostedReplica, Inventory};
use self::lockless::Unshared;
use super::collector::{Collector, PACED};
use super::watch::Poll;
use crate::base::clock::Moment;
use crate::base::failure::Failure;
use crate::base::limits;
use crate::model::collector::CollectorId;
use crate::model::locks::LockScan;
use crate::model::setup::Setup;
use crate::model::snapshot::Snapshot;

#[derive(Default)]
pub struct LockAudit {
    /// See `Unshared`.
    unshared: HashSet<u64>,
}

impl Collector for LockAudit {
    type Output = LockScan;
    const ID: CollectorId = CollectorId::Locks;

    fn period(setup: &Setup, _: &str) -> Option<Duration> {
        Some(setup.cluster.zero_copy.interval)
    }

    fn deadline(_: &Setup) -> Duration {
        PACED
    }

    /// A scan is withdrawn as soon as the ensemble cannot be read, and made again once it can.
    fn trigger(snapshot: &Snapshot, ensemble: &str) -> u64 {
        snapshot.znodes.current(ensemble).is_some().into()
    }

    /// Without a remote disk or the ensemble, a scan ends before it has read a part or a lock.
    fn is_costly(snapshot: &Snapshot, ensemble: &str) -> bool {
        let may_have_locks = |server: &str| {
            snapshot.settings.remembered(server).is_none_or(|settings| !settings.remote_disks.is_empty())
        };
        snapshot.znodes.failure(ensemble).is_none()
            && snapshot.server.each_current().any(|(server, ..)| may_have_locks(server))
    }

    fn gap(scan: &LockScan) -> Option<Failure> {
        scan.gap.clone()
    }

    async fn collect(&mut self, poll: Poll<'_>) -> Result<LockScan, Failure> {
        poll.servers()?;
        let znodes = poll.znodes(poll.target);
        let inventory = Inventory::read(poll, &znodes).await?;
        let (mut readings, mut room) = (Vec::new(), limits::DOUBTFUL_LOCKS);
        poll.watch.progress.set_length(inventory.subtrees.len() as u64);
        for (index, subtree) in inventory.subtrees.iter().enumerate() {
            poll.watch.progress.set_position(index as u64);
            let in_focus =
                |(_, replica): (_, &HostedReplica)| poll.watch.is_in_focus(&replica.database, &replica.table);
            if !poll.watch.is_in_focus("", &subtree.shared_id) && !subtree.replicas().any(in_focus) {
                continue;
            }
            let reading = first_reading::read(poll, &znodes, &inventory, subtree, room).await?;
            room = room.saturating_sub(reading.partless.len());
            readings.push(reading);
        }
        poll.watch.progress.set_message("locks: reading the suspects again");
        let mut unshared = Unshared { earlier: &self.unshared, now: HashSet::new() };
        let (mut tables, unread) =
            second_reading::read(poll, &znodes, &inventory, readings, &mut unshared).await?;
        self.unshared = unshared.now;
        tables.extend(inventory.tables_without_locks());
        let filter = &poll.setup.cluster.tables;
        tables.retain(|report| report.database.is_empty() || filter.allows(&report.database, &report.table));
        tables.sort_by(|a, b| a.labels().cmp(&b.labels()));
        let read_everything = inventory.unread_servers.is_empty();
        Ok(LockScan { at: Moment::now(), tables, read_everything, gap: inventory.gap.or(unread) })
    }
}
