//! Series for rows that are on disk and in no query: detached, or in a table that failed to load.

use super::Exposition;
use crate::diagnosis::condition::Kind;

pub fn write(out: &mut Exposition<'_>) {
    out.gauge(
        "clickhouse_server_tables_not_loaded",
        "Tables that failed to load (system.asynchronous_loader).",
        |cluster, series| {
            for server in &cluster.view.servers {
                let failures = server.read(|snapshot| &snapshot.loading);
                series
                    .add_known(&[("server", server.name())], failures.map(|failures| failures.len() as f64));
            }
        },
    );
    out.gauge(
        "clickhouse_table_rows_detached",
        "1 while the table lacks rows that ClickHouse itself detached, if any (system.detached_parts).",
        |cluster, series| {
            for condition in &cluster.diagnosis.conditions {
                if condition.kind == Kind::RowsDetached && condition.is_fault() {
                    series.add(&condition.subject.labels()[..4], 1.0);
                }
            }
        },
    );
}
