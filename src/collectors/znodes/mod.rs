//! Each registered replica's `is_lost`, `is_active` and log pointer.
//!
//! A table whose replicas are all seen to be writable is only swept, slowly. The others are read at each
//! interval, nearest to loss first, as far as the budget goes.

mod allowance;
mod plan;
mod read;
mod round;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use self::allowance::{Sweep, allowance};
use self::plan::Plan;
use self::round::Round;
use super::{Collector, PACED, Scope, Stage};
use crate::clock::Moment;
use crate::failure::{Cause, Failure};
use crate::text::{count, table_name};
use crate::view::Sight;
use crate::watch::{Poll, Setup};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct ReplicaZnodes {
    pub name: String,
    /// How the replica looked when these were read. They count only while it still does.
    pub sight: Sight,
    pub server: Option<String>,
    pub registered: bool,
    pub is_active: bool,
    pub is_lost: bool,
    /// 0 with `is_lost` means a new replica.
    pub is_lost_version: i32,
    pub being_dropped: bool,
    pub log_pointer: Option<u64>,
    pub metadata_version: Option<u64>,
    /// How many readings in a row found no znodes for a writable replica.
    pub misses: u8,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Swept {
    pub at: Moment,
    pub lost_parts: u64,
    pub lost_parts_changed_unix_millis: i64,
    pub metadata_version: Option<u64>,
    pub log_entries: u64,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct TableZnodes {
    pub database: String,
    pub table: String,
    pub read_at: Moment,
    /// The replicas' latest queue update at that time. If it has not moved, neither has the log.
    pub log_moved_unix: u32,
    pub next_log_index: Option<u64>,
    /// The registered replicas, and those that a server has though they are not.
    pub replicas: Vec<ReplicaZnodes>,
    pub swept: Swept,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct EnsembleZnodes {
    /// By `zookeeper_path`. Entries are shared between snapshots.
    pub tables: BTreeMap<Arc<str>, Arc<TableZnodes>>,
    /// Tables that are new or changed, and did not fit in the budget.
    pub unread: usize,
}

#[derive(Default)]
pub struct ReplicaFlags {
    sweep: Sweep,
    data_loss_events: Option<u64>,
    /// Sweeps before this moment are out of date.
    resweep_before: Moment,
}

impl Collector for ReplicaFlags {
    type Output = EnsembleZnodes;
    const SCOPE: Scope = Scope::Ensemble;
    const STAGE: Stage = Stage::Znodes;

    fn deadline(_: &Setup) -> Duration {
        PACED
    }

    fn gap(read: &EnsembleZnodes) -> Option<Failure> {
        let missed = |table: &&Arc<TableZnodes>| table.replicas.iter().any(|replica| replica.misses > 1);
        if let Some(table) = read.tables.values().find(missed) {
            let name = table_name(&table.database, &table.table);
            let message =
                format!("{name} is writable but has no znodes: are zookeeper.hosts and chroot the server's?");
            return Some(Failure::new(Cause::NotFound, message));
        }
        let message = format!("{} not read yet, within max_reads_per_second", count(read.unread, "table"));
        (read.unread > 0).then(|| Failure::new(Cause::Limit, message))
    }

    async fn collect(&mut self, poll: Poll<'_>) -> Result<EnsembleZnodes, Failure> {
        let Plan { known, troubled, due, any_healthy_path, tables } = self.plan(poll);
        let mut round = Round::new(poll, known);
        round.read_troubled(&troubled, allowance(poll.setup, &troubled, tables as f64)).await?;

        // The sweep has a share of its own, so that trouble in one shard hides none in another.
        let before = round.spent();
        round.read_all(&due).await?;
        self.sweep.pay(due.len(), round.spent() - before);

        // With nothing due, one read still shows that the ensemble answers.
        if round.spent() == 0.0
            && let Some(path) = any_healthy_path
        {
            round.znodes.children(&format!("{path}/replicas")).await?;
        }
        Ok(round.known)
    }
}

impl ReplicaFlags {
    fn plan(&mut self, poll: Poll<'_>) -> Plan {
        let snapshot = poll.watch.snapshot();
        let events =
            snapshot.counters.each_current().fold(0u64, |sum, it| sum.saturating_add(it.2.data_loss_events));
        // The event does not say which table lost a part.
        if self.data_loss_events.replace(events).is_some_and(|earlier| events > earlier) {
            self.resweep_before = Moment::now();
        }
        let mut view = poll.watch.view(&snapshot);
        view.tables.retain(|table| poll.watch.is_in_focus(table.database, table.name));
        Plan::new(&view, poll.target, self.resweep_before, |tables| {
            self.sweep.earn(poll.setup, tables as f64)
        })
    }
}
