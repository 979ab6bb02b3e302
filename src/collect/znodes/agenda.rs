//! Which tables to read next, and in what order.

use std::sync::Arc;

use crate::base::clock::Moment;
use crate::model::replica::ReplicaStatus;
use crate::model::view::{Table, View};
use crate::model::znodes::{EnsembleZnodes, TableZnodes};

pub struct Request {
    pub path: Arc<str>,
    pub database: String,
    pub table: String,
    /// The replicas known so far: name, how each looks, and its server.
    pub replicas: Vec<(String, ReplicaStatus, Option<String>)>,
    pub log_moved_unix: u32,
    pub earlier: Option<Arc<TableZnodes>>,
    /// Also read what only the sweep needs.
    pub sweep: bool,
    /// Also read the address that each replica announces.
    pub addresses: bool,
    pub need: Need,
    /// Until it is read, some of its flags are not known at all.
    pub unknown: bool,
}

pub struct Agenda {
    /// Earlier readings of the tables that still exist.
    pub known: EnsembleZnodes,
    pub troubled: Vec<Request>,
    /// The healthy tables that have gone unswept longest.
    pub due: Vec<Request>,
    pub any_healthy_path: Option<String>,
    pub tables: usize,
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

impl Agenda {
    /// `sweeps` is given the number of tables, and says how many healthy ones are due.
    pub fn new(
        view: &View<'_>,
        ensemble: &str,
        resweep_before: Moment,
        sweeps: impl FnOnce(usize) -> usize,
    ) -> Self {
        let earlier = view.snapshot.znodes.remembered(ensemble);
        let (mut known, mut ranked) = (EnsembleZnodes::default(), Vec::with_capacity(view.tables.len()));
        let leads = view.unlisted_leads(ensemble);
        for table in view.tables.iter().filter(|table| table.ensemble == ensemble).chain(&leads) {
            let read = earlier.and_then(|znodes| znodes.tables.get_key_value(table.path));
            known.tables.extend(read.map(|(path, read)| (path.clone(), read.clone())));
            let read = read.map(|(_, read)| read);
            let need = need(table, read.map(Arc::as_ref), resweep_before);
            let last_read = read.map(|read| if need == Need::Healthy { read.swept.at } else { read.read_at });
            ranked.push((need, last_read, table, read));
        }
        ranked.sort_by_key(|&(need, last_read, ..)| (need, last_read));
        let (troubled, healthy) =
            ranked.split_at(ranked.partition_point(|(need, ..)| *need != Need::Healthy));

        let sweep_interval = view.setup.cluster.zookeeper.sweep_interval;
        let is_out_of_date = |at: Moment| at < resweep_before || view.now.moment.since(at) > sweep_interval;
        let request = |&(need, _, table, read): &(Need, _, &Table<'_>, Option<&Arc<TableZnodes>>)| Request {
            path: table.path.into(),
            database: table.database.to_owned(),
            table: table.name.to_owned(),
            replicas: table
                .replicas
                .iter()
                .map(|replica| {
                    (
                        replica.name.to_owned(),
                        replica.status,
                        replica.server.map(|server| server.name().to_owned()),
                    )
                })
                .collect(),
            log_moved_unix: log_moved_unix(table),
            earlier: read.cloned(),
            sweep: need == Need::Healthy
                || table.needs_confirming()
                || read.is_none_or(|read| is_out_of_date(read.swept.at)),
            addresses: table.has_blocked_fetches(),
            need,
            unknown: read.is_none_or(|read| has_changed(table, read)),
        };
        Self {
            known,
            tables: ranked.len(),
            troubled: troubled.iter().map(request).collect(),
            due: healthy.iter().take(sweeps(ranked.len())).map(request).collect(),
            any_healthy_path: healthy.first().map(|(_, _, table, _)| table.path.to_owned()),
        }
    }
}

fn log_moved_unix(table: &Table<'_>) -> u32 {
    table.replicas.iter().filter_map(|replica| Some(replica.state?.queue_updated_unix)).max().unwrap_or(0)
}

fn has_changed(table: &Table<'_>, read: &TableZnodes) -> bool {
    let as_read =
        |name, status| read.replicas.iter().any(|replica| replica.name == name && replica.status == status);
    !table.replicas.iter().all(|replica| as_read(replica.name, replica.status))
}

fn need(table: &Table<'_>, read: Option<&TableZnodes>, resweep_before: Moment) -> Need {
    let all_writable = table.replicas.iter().all(|replica| replica.status == ReplicaStatus::Writable);
    let Some(read) = read else { return if all_writable { Need::FirstReading } else { Need::Changed } };
    let unmarked = table.replicas.iter().filter(|replica| replica.is_lost() == Some(false));
    let nearest = unmarked
        .filter_map(|replica| table.headroom(replica))
        .map(|headroom| headroom.used())
        .fold(0.0, f64::max);
    let moved = log_moved_unix(table) != read.log_moved_unix;
    // A leader sets the flag at its next clean-up, which may come long after the log last moved.
    if nearest >= 1.0 || (nearest >= 0.5 && moved) {
        Need::NearLoss
    } else if has_changed(table, read) {
        Need::Changed
    } else if !all_writable && moved {
        Need::LogMoved
    } else if !all_writable
        || table.needs_confirming()
        || (read.announced.is_empty() && table.has_blocked_fetches())
        || read.replicas.iter().any(|replica| replica.is_lost || !replica.registered)
    {
        Need::Troubled
    } else if read.swept.at < resweep_before {
        Need::Resweep
    } else {
        Need::Healthy
    }
}
