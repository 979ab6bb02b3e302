//! Series from the lock audit, for each zero-copy table.

use super::Exposition;
use crate::diagnosis::subject::TableId;
use crate::model::cause::FaultCause;
use crate::model::locks::{LockVerdict, TableLocks};
use crate::model::view::View;

pub fn write(out: &mut Exposition<'_>) {
    type Count = fn(&TableLocks) -> Option<u64>;
    let counts: [(&str, &str, Count); 4] = [
        ("locks", "Zero-copy locks under the table's shared id.", |locks| Some(locks.total)),
        ("suspect_locks", "Locks that no possible owner has a part for, stale ones included.", |locks| {
            Some(locks.suspects().count() as u64)
        }),
        ("unexplained_locks", "Locks whose owner may be out of sight.", |locks| Some(locks.unexplained)),
        ("missing_locks", "Shared parts that a replica uses without its lock.", |locks| {
            Some(locks.missing.len() as u64).filter(|&found| found > 0 || locks.unread_replicas.is_empty())
        }),
    ];
    for (name, help, count) in counts {
        out.gauge(&format!("clickhouse_zero_copy_{name}"), help, |cluster, series| {
            for (id, table) in scanned(&cluster.view) {
                series.add_known(&id.labels(), count(table).map(|count| count as f64));
            }
        });
    }
    out.gauge(
        "clickhouse_zero_copy_stale_locks",
        "Locks that have been suspect for the grace period, by cause.",
        |cluster, series| {
            for (id, table) in scanned(&cluster.view) {
                let stale = || {
                    table.suspects().filter(|lock| cluster.diagnosis.lock_verdict(lock) == LockVerdict::Stale)
                };
                let causes: &[FaultCause] = match table.database.is_empty() {
                    true => &[FaultCause::TableGone],
                    false => &[FaultCause::PartGone, FaultCause::ReplicaGone],
                };
                for &cause in causes {
                    let locks = stale().filter(|lock| lock.cause == Some(cause)).count();
                    series.add(&[&id.labels()[..], &[("cause", cause.into())]].concat(), locks as f64);
                }
            }
        },
    );
}

fn scanned<'a>(view: &View<'a>) -> Vec<(TableId<'a>, &'a TableLocks)> {
    let mut tables = Vec::new();
    for (ensemble, _, scan) in view.snapshot.locks.each_current() {
        tables.extend(scan.tables.iter().map(|locks| (TableId::of_locks(view, ensemble, locks), locks)));
    }
    tables
}
