//! Replica state, from the columns of `system.replicas` that cost ZooKeeper nothing.

use std::borrow::Borrow;
use std::collections::HashSet;
use std::sync::Arc;

use crate::base::failure::Failure;
use crate::base::limits;
use crate::base::parse::lock_path::normalized;
use crate::collect::collector::Collector;
use crate::collect::watch::{Connection, Poll};
use crate::model::collector::CollectorId;
use crate::model::replica::{ReplicaState, ServerReplicas};

/// One copy of each row, and of each name in them. Several readings of a server are alive at once, and they differ
/// only in the tables that are busy.
#[derive(Default)]
struct KnownRows {
    rows: HashSet<Arc<ReplicaState>>,
    names: HashSet<Arc<str>>,
}

impl KnownRows {
    fn share(&mut self, mut replica: ReplicaState) -> Arc<ReplicaState> {
        if let Some(known) = self.rows.get(&replica) {
            return known.clone();
        }
        let ReplicaState { database, table, zookeeper_name, zookeeper_path, replica_name, .. } = &mut replica;
        for name in [database, table, zookeeper_name, zookeeper_path, replica_name] {
            match self.names.get(name) {
                Some(known) => *name = known.clone(),
                None => _ = self.names.insert(name.clone()),
            }
        }
        let row = Arc::new(replica);
        self.rows.insert(row.clone());
        row
    }

    fn forget_unused(&mut self) {
        self.rows.retain(|row| Arc::strong_count(row) > 1);
        self.names.retain(|name| Arc::strong_count(name) > 1);
    }
}

#[derive(Default)]
pub struct Replicas {
    known: KnownRows,
}

impl Collector for Replicas {
    type Output = ServerReplicas;
    const ID: CollectorId = CollectorId::Replicas;

    async fn collect(&mut self, poll: Poll<'_>) -> Result<ServerReplicas, Failure> {
        let filter = &poll.setup.cluster.tables;
        self.known.forget_unused();
        let share_if_watched = |replica: ReplicaState| {
            filter.allows(&replica.database, &replica.table).then(|| self.known.share(replica))
        };
        read(&poll.server()?, share_if_watched).await.map(ServerReplicas::new)
    }
}

/// What `keep` makes of each row, in the order of the tables' names.
pub async fn read<T: Borrow<ReplicaState> + Send>(
    server: &Connection,
    mut keep: impl FnMut(ReplicaState) -> Option<T> + Send,
) -> Result<Vec<T>, Failure> {
    let schema = &server.info.schema;
    let zookeeper_name = schema.column_or("replicas", "zookeeper_name", "'default' AS zookeeper_name");
    let exception = schema.column_or("replicas", "last_queue_update_exception", "''");
    let sql = format!(
        "SELECT database, table, {zookeeper_name}, zookeeper_path, replica_name, is_leader, is_readonly, \
         is_session_expired, absolute_delay, queue_size, inserts_in_queue, merges_in_queue, \
         part_mutations_in_queue, toUnixTimestamp(last_queue_update) AS queue_updated_unix, \
         if(toUnixTimestamp(queue_oldest_time) = 0, 0, greatest(now() - queue_oldest_time, 0)) AS oldest_entry_seconds, \
         substring({exception}, 1, 300) AS queue_exception FROM system.replicas"
    );
    let mut replicas = Vec::<T>::new();
    let visit = |mut replica: ReplicaState| {
        replica.zookeeper_path = normalized(&replica.zookeeper_path).into();
        replicas.extend(keep(replica));
        if replicas.len() > limits::TABLES {
            Err(Failure::limit("replicated tables", limits::TABLES))
        } else {
            Ok(())
        }
    };
    server.client.each_row(&sql, visit).await?;
    replicas.sort_unstable_by(|a, b| {
        let (a, b): (&ReplicaState, &ReplicaState) = (a.borrow(), b.borrow());
        (&a.database, &a.table).cmp(&(&b.database, &b.table))
    });
    replicas.shrink_to_fit();
    Ok(replicas)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_row_is_shared_until_it_changes_and_forgotten_with_its_last_reading() {
        let row = |queue_size| ReplicaState { table: "t".into(), queue_size, ..ReplicaState::default() };
        let mut known = KnownRows::default();
        let [first, same, changed] = [0, 0, 1].map(|queue_size| known.share(row(queue_size)));
        assert!(Arc::ptr_eq(&first, &same) && Arc::ptr_eq(&first.table, &changed.table));
        assert_eq!(changed.queue_size, 1);
        drop((first, same, changed));
        known.forget_unused();
        assert!(known.rows.is_empty() && !known.names.contains("t"));
    }
}
