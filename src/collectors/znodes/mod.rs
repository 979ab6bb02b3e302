//! Each registered replica's `is_lost`, `is_active` and log pointer.
//!
//! A table whose replicas are all seen to be writable is only swept, slowly. The others are read at each
//! interval, nearest to loss first, as far as the budget goes.

mod plan;
mod read;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use self::plan::{Plan, Request};
use super::{Collector, PACED, Scope, Stage};
use crate::clock::Moment;
use crate::failure::{Cause, Failure};
use crate::sources::keeper::Znodes;
use crate::text::{count, table_name};
use crate::view::Sight;
use crate::watch::{Mode, Poll, Setup};

/// What `SELECT * FROM system.replicas` costs one server for each table. Trouble never makes us cost more.
const TROUBLE_READS_PER_TABLE: f64 = 5.0;
/// Keeps a healthy cluster's cost under a twentieth of that. Only `system.zookeeper` reads need more.
const SWEEP_READS_PER_TABLE: f64 = 16.0;
/// Below this many reads an interval, or a sweep, nothing is worth putting off.
const SMALL_CLUSTER_READS: f64 = 2000.0;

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
    /// The sweep's savings, in tables and in reads.
    sweep_tables: f64,
    sweep_reads: f64,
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
        let Plan { mut known, troubled, healthy } = self.plan(poll);
        let (setup, total) = (poll.setup, (troubled.len() + healthy.len()) as f64);
        let znodes = poll.urgent_znodes(poll.target);
        let zookeeper = &setup.cluster.zookeeper;
        // A fifth of the budget is left for the lock scan.
        let affordable = f64::from(zookeeper.max_reads_per_second) * setup.interval.as_secs_f64() * 0.8;
        let first_readings = troubled.iter().any(|request| request.first);
        let allowance = match setup.mode {
            Mode::Command { .. } => f64::INFINITY,
            Mode::Daemon if first_readings => affordable,
            Mode::Daemon => affordable.min((total * TROUBLE_READS_PER_TABLE).max(SMALL_CLUSTER_READS)),
        };
        let done = read_within(poll, &znodes, &troubled, allowance, &mut known).await?;
        known.unread = troubled[done..].iter().filter(|request| request.unknown).count();

        // The sweep has a share of its own, so that trouble in one shard hides none in another.
        let share = (setup.interval.as_secs_f64() / zookeeper.sweep_interval.as_secs_f64()).min(1.0);
        let earned = (total * SWEEP_READS_PER_TABLE).max(SMALL_CLUSTER_READS * 3.0) * share;
        self.sweep_tables = (self.sweep_tables + total * share).min(total * share + 1.0);
        self.sweep_reads = (self.sweep_reads + earned).min(earned * 2.0);
        let (due, before) = ((self.sweep_tables as usize).min(healthy.len()), znodes.meter.spent() as f64);
        let limit = before + self.sweep_reads;
        self.sweep_tables -= read_within(poll, &znodes, &healthy[..due], limit, &mut known).await? as f64;
        self.sweep_reads -= znodes.meter.spent() as f64 - before;

        // With nothing due, one read still shows that the ensemble answers.
        if znodes.meter.spent() == 0
            && let Some(request) = healthy.first()
        {
            znodes.children(&format!("{}/replicas", request.path)).await?;
        }
        Ok(known)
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
        Plan::new(&view, poll.target, self.resweep_before)
    }
}

/// Reads tables in order until the meter reaches `limit`, and returns how many.
async fn read_within(
    poll: Poll<'_>,
    znodes: &Znodes,
    requests: &[Request],
    limit: f64,
    known: &mut EnsembleZnodes,
) -> Result<usize, Failure> {
    const DEAREST_TABLE_READS: f64 = 60.0;
    let mut done = 0;
    while done < requests.len() && (znodes.meter.spent() as f64) < limit {
        let size = (((limit - znodes.meter.spent() as f64) / DEAREST_TABLE_READS) as usize).clamp(1, 200);
        let batch = &requests[done..requests.len().min(done + size)];
        for (request, read) in batch.iter().zip(read::tables(znodes, batch).await?) {
            known.tables.insert(request.path.clone(), Arc::new(read));
        }
        done += batch.len();
        poll.watch.progress.set_message(format!("znodes: {done} of {} tables", requests.len()));
    }
    Ok(done)
}
