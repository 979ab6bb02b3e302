//! Series for what stops inserts: disks, parts and quorums.

use super::Exposition;
use crate::model::writes::Space;

pub fn write(out: &mut Exposition<'_>) {
    type Value = fn(&Space) -> u64;
    let gauges: [(&str, &str, Value); 2] = [
        ("free", "Free space of each local disk, by disk (system.disks).", |space| space.free_bytes),
        ("size", "Size of each local disk, by disk (system.disks).", |space| space.total_bytes),
    ];
    for (name, help, value) in gauges {
        out.gauge(&format!("clickhouse_server_disk_{name}_bytes"), help, |cluster, series| {
            for server in &cluster.view.servers {
                let storage = server.read(|snapshot| &snapshot.disks);
                for (disk, space) in storage.into_iter().flat_map(|storage| &storage.disks) {
                    series.add(&[("server", server.name()), ("disk", disk)], value(space) as f64);
                }
            }
        });
    }
    out.gauge(
        "clickhouse_replica_part_limit_ratio",
        "Parts as a share of the nearest limit at which inserts are refused. Absent below 0.1.",
        |cluster, series| {
            for (table, replica) in cluster.view.replicas() {
                if let Some(crowding) = replica.crowding() {
                    series.add(&table.replica_labels(replica.name), crowding.share());
                }
            }
        },
    );
    out.gauge(
        "clickhouse_table_quorum_wait_seconds",
        "Age of the insert whose quorum holds up the next, if any (quorum/status).",
        |cluster, series| {
            for table in &cluster.view.tables {
                if let Some(quorum) = table.znodes.and_then(|znodes| znodes.swept.quorum.as_ref()) {
                    series
                        .add(&table.labels(), cluster.view.age_of(quorum.created_unix_millis).as_secs_f64());
                }
            }
        },
    );
}
