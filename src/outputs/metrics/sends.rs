//! Series for the queues of Distributed tables.

use super::Exposition;
use crate::model::sends::SendQueue;

type Files = fn(&SendQueue) -> u64;

const KINDS: [(&str, Files); 2] = [("waiting", |queue| queue.files), ("broken", |queue| queue.broken_files)];

fn total(queues: &[SendQueue], files: Files) -> f64 {
    queues.iter().map(|queue| files(queue) as f64).sum()
}

pub fn write(out: &mut Exposition<'_>) {
    out.gauge(
        "clickhouse_server_distributed_files",
        "Inserts that the server's Distributed tables hold: waiting or broken (system.distribution_queue).",
        |cluster, series| {
            for server in &cluster.view.servers {
                let is_shown = server.info().is_some_and(|info| info.schema.has_table("distribution_queue"));
                let Some(sends) = server.read(|snapshot| &snapshot.sends).filter(|_| is_shown) else {
                    continue;
                };
                for (kind, files) in KINDS {
                    let sum = sends.each().fold(0.0, |sum, (_, _, queues)| sum + total(queues, files));
                    series.add(&[("server", server.name()), ("kind", kind)], sum);
                }
            }
        },
    );
    out.gauge(
        "clickhouse_server_distributed_table_files",
        "The same for each database and table, if any.",
        |cluster, series| {
            for server in &cluster.view.servers {
                let Some(sends) = server.read(|snapshot| &snapshot.sends) else { continue };
                for (database, table, queues) in sends.each() {
                    for (kind, files) in KINDS {
                        let labels = [
                            ("server", server.name()),
                            ("database", database),
                            ("table", table),
                            ("kind", kind),
                        ];
                        series.add_known(&labels, Some(total(queues, files)).filter(|&sum| sum > 0.0));
                    }
                }
            }
        },
    );
}
