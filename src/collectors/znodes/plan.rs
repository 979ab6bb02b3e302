//! Which tables to read next, and in what order.

use std::sync::Arc;

use super::{EnsembleZnodes, TableZnodes};
use crate::clock::Moment;
use crate::view::{Sight, Table, View};

pub struct Request {
    pub path: Arc<str>,
    pub database: String,
    pub table: String,
    /// The replicas known so far: name, how each looks, and its server.
    pub replicas: Vec<(String, Sight, Option<String>)>,
    pub log_moved_unix: u32,
    pub earlier: Option<Arc<TableZnodes>>,
    /// Also read what only the sweep needs.
    pub sweep: bool,
    pub need: Need,
    /// Until it is read, some of its flags are not known at all.
    pub unknown: bool,
}

pub struct Plan {
    /// Earlier readings of the tables that still exist.
    pub known: EnsembleZnodes,
    pub troubled: Vec<Request>,
    /// The longest unswept first.
    pub healthy: Vec<Request>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Need {
    NearLoss,
    Changed,
    FirstReading,
    Resweep,
    LogMoved,
    Troubled,
    Healthy,
}

impl Plan {
    pub fn new(view: &View<'_>, ensemble: &str, resweep_before: Moment) -> Self {
        let earlier = view.snapshot.znodes.remembered(ensemble);
        let sweep_interval = view.setup.cluster.zookeeper.sweep_interval;
        let (mut known, mut ranked) = (EnsembleZnodes::default(), Vec::new());
        for table in view.tables.iter().filter(|table| table.ensemble == ensemble) {
            let (path, earlier) = match earlier.and_then(|it| it.tables.get_key_value(table.path)) {
                Some((path, read)) => (path.clone(), Some(read.clone())),
                None => (table.path.into(), None),
            };
            known.tables.extend(earlier.clone().map(|read| (path.clone(), read)));
            let updates = table.replicas.iter().filter_map(|replica| Some(replica.state?.queue_updated_unix));
            let log_moved_unix = updates.max().unwrap_or(0);
            let need = need(table, earlier.as_deref(), log_moved_unix, resweep_before);
            let swept_at = earlier.as_ref().map(|read| read.swept.at);
            let sweep = need == Need::Healthy
                || table.needs_confirming()
                || swept_at
                    .is_none_or(|at| at < resweep_before || view.now.moment.since(at) > sweep_interval);
            let last_read =
                if need == Need::Healthy { swept_at } else { earlier.as_ref().map(|read| read.read_at) };
            let replicas = table.replicas.iter();
            let request = Request {
                path,
                database: table.database.to_owned(),
                table: table.name.to_owned(),
                replicas: replicas
                    .map(|it| (it.name.to_owned(), it.sight, it.server.map(|s| s.name().to_owned())))
                    .collect(),
                log_moved_unix,
                need,
                unknown: earlier.as_deref().is_none_or(|read| has_changed(table, read)),
                earlier,
                sweep,
            };
            ranked.push(((need, last_read), request));
        }
        ranked.sort_by_key(|(rank, _)| *rank);
        let healthy = ranked.split_off(ranked.partition_point(|((need, _), _)| *need != Need::Healthy));
        let requests = |ranked: Vec<(_, Request)>| ranked.into_iter().map(|(_, request)| request).collect();
        Self { known, troubled: requests(ranked), healthy: requests(healthy) }
    }
}

fn has_changed(table: &Table<'_>, read: &TableZnodes) -> bool {
    let as_read = |name, sight| read.replicas.iter().any(|it| it.name == name && it.sight == sight);
    !table.replicas.iter().all(|replica| as_read(replica.name, replica.sight))
}

fn need(table: &Table<'_>, read: Option<&TableZnodes>, log_moved_unix: u32, resweep_before: Moment) -> Need {
    let all_writable = table.replicas.iter().all(|replica| replica.sight == Sight::Writable);
    let Some(read) = read else { return if all_writable { Need::FirstReading } else { Need::Changed } };
    let unmarked = table.replicas.iter().filter(|replica| replica.is_lost() == Some(false));
    let nearest =
        unmarked.filter_map(|replica| table.headroom(replica)).map(|it| it.used()).fold(0.0, f64::max);
    let moved = log_moved_unix != read.log_moved_unix;
    // A leader sets the flag at its next clean-up, which may come long after the log last moved.
    if nearest >= 1.0 || (nearest >= 0.5 && moved) {
        Need::NearLoss
    } else if has_changed(table, read) {
        Need::Changed
    } else if !all_writable && moved {
        Need::LogMoved
    } else if !all_writable
        || table.needs_confirming()
        || read.replicas.iter().any(|it| it.is_lost || !it.registered)
    {
        Need::Troubled
    } else if read.swept.at < resweep_before {
        Need::Resweep
    } else {
        Need::Healthy
    }
}
