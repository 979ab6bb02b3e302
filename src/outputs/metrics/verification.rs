//! Series from the comparison of each table's replicas.

use std::collections::BTreeMap;

use super::Exposition;
use crate::diagnosis::verification::Compared;
use crate::model::cause::FaultCause;

pub fn write(out: &mut Exposition<'_>) {
    out.gauge(
        "clickhouse_table_last_verified_timestamp_seconds",
        "When a comparison of the table's replicas last came to a verdict, whichever that was.",
        |cluster, series| {
            for table in &cluster.view.tables {
                let all = cluster.view.snapshot.verification.remembered(table.ensemble);
                let verified_at = all.and_then(|all| all.tables.get(table.path)?.verified_at);
                series.add_known(&table.labels(), verified_at.map(|at| (at.unix_millis / 1000) as f64));
            }
        },
    );
    out.gauge(
        "clickhouse_replica_diverged_rows",
        "Rows that the replica lacks, or has in parts that differ, by cause, if any.",
        |cluster, series| {
            for table in &cluster.view.tables {
                let mut rows: BTreeMap<(&str, FaultCause), f64> = BTreeMap::new();
                for (difference, _) in Compared::of(&cluster.view, table).differences() {
                    *rows.entry((difference.replica.as_str(), difference.cause)).or_default() +=
                        difference.rows as f64;
                }
                for ((replica, cause), rows) in rows {
                    series.add(
                        &[&table.replica_labels(replica)[..], &[("cause", cause.into())]].concat(),
                        rows,
                    );
                }
            }
        },
    );
}
