//! Series for each replica and table.

use std::collections::BTreeMap;

use super::Exposition;
use crate::model::view::{Replica, Table};

type Value = fn(&Table<'_>, &Replica<'_>) -> Option<f64>;
type Breakdown = fn(&Replica<'_>) -> Option<Vec<(&'static str, u64)>>;

const PER_REPLICA: [(&str, &str, Value); 11] = [
    (
        "lost",
        "1 if the replica's is_lost znode is set. A new replica has it set until it has cloned.",
        |_, replica| replica.is_lost().map(f64::from),
    ),
    ("active", "1 if the replica has its is_active znode.", |_, replica| replica.is_active().map(f64::from)),
    (
        "log_headroom_entries",
        "Log entries left before an inactive replica is marked lost.",
        |table, replica| Some(table.headroom(replica)?.left() as f64),
    ),
    ("readonly", "1 if the replica refuses writes (system.replicas.is_readonly).", |_, replica| {
        Some(replica.state?.is_readonly.into())
    }),
    (
        "session_expired",
        "1 if its ZooKeeper session has expired (system.replicas.is_session_expired).",
        |_, replica| Some(replica.state?.is_session_expired.into()),
    ),
    ("leader", "1 if the replica assigns merges (system.replicas.is_leader).", |_, replica| {
        Some(replica.state?.is_leader.into())
    }),
    (
        "delay_seconds",
        "Age of the oldest insert not yet fetched (system.replicas.absolute_delay).",
        |_, replica| Some(replica.state?.delay_seconds()? as f64),
    ),
    ("queue_entries", "Entries in the replication queue (system.replicas.queue_size).", |_, replica| {
        Some(replica.state?.queue_size.into())
    }),
    (
        "queue_oldest_entry_age_seconds",
        "Age of the oldest queue entry, or 0 (system.replicas.queue_oldest_time).",
        |_, replica| Some(replica.state?.oldest_entry_seconds.into()),
    ),
    ("unfinished_mutations", "Mutations not done, if any (system.mutations).", |_, replica| {
        Some(replica.read(|all| &all.mutations)??.count as f64)
    }),
    ("broken_parts", "Parts detached as broken, if any (system.detached_parts).", |_, replica| {
        Some(replica.read(|all| &all.broken_parts)?.filter(|broken| broken.parts > 0)?.parts as f64)
    }),
];

const BROKEN_DOWN: [(&str, &str, &str, Breakdown); 2] = [
    ("queue_kind_entries", "kind", "Queue entries by kind, if any (system.replicas).", |replica| {
        let state = replica.state.filter(|state| state.queue_size > 0)?;
        let kinds = [
            ("insert", state.inserts_in_queue),
            ("merge", state.merges_in_queue),
            ("mutation", state.part_mutations_in_queue),
        ];
        Some(kinds.iter().map(|&(kind, entries)| (kind, entries.into())).collect())
    }),
    (
        "queue_failing_entries",
        "cause",
        "Queue entries whose last try failed, by cause, if any (system.replication_queue).",
        |replica| {
            let mut causes = BTreeMap::<&str, u64>::new();
            for group in replica.queue()??.groups.iter().filter(|group| group.failing) {
                let entries = causes.entry(group.cause().into()).or_default();
                *entries = entries.saturating_add(group.entries);
            }
            Some(causes.into_iter().collect())
        },
    ),
];

pub fn write(out: &mut Exposition<'_>) {
    for (name, help, value) in PER_REPLICA {
        out.gauge(&format!("clickhouse_replica_{name}"), help, |cluster, series| {
            for (table, replica) in cluster.view.replicas() {
                series.add_known(&table.replica_labels(replica.name), value(table, replica));
            }
        });
    }
    for (name, label, help, breakdown) in BROKEN_DOWN {
        out.gauge(&format!("clickhouse_replica_{name}"), help, |cluster, series| {
            for (table, replica) in cluster.view.replicas() {
                for (part, entries) in
                    breakdown(replica).into_iter().flatten().filter(|&(_, entries)| entries > 0)
                {
                    series.add(
                        &[&table.replica_labels(replica.name)[..], &[(label, part)]].concat(),
                        entries as f64,
                    );
                }
            }
        });
    }
    out.gauge(
        "clickhouse_table_lost_parts",
        "Parts ever given up as lost (the lost_part_count znode).",
        |cluster, series| {
            cluster.view.tables.iter().for_each(|table| {
                series.add_known(&table.labels(), table.znodes.map(|read| read.swept.lost_parts as f64))
            });
        },
    );
    out.gauge(
        "clickhouse_table_log_limit_entries",
        "The smallest max_replicated_logs_to_keep among its leaders.",
        |cluster, series| {
            cluster.view.tables.iter().for_each(|table| {
                series.add_known(&table.labels(), table.log_limit().map(|limit| limit as f64))
            });
        },
    );
}
