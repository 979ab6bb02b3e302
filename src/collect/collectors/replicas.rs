//! Replica state, from the columns of `system.replicas` that cost ZooKeeper nothing.

use std::collections::HashSet;
use std::sync::Arc;

use crate::base::failure::Failure;
use crate::base::limits;
use crate::base::parse::lock_path::normalized;
use crate::collect::collector::Collector;
use crate::collect::watch::{Connection, Poll};
use crate::model::collector::CollectorId;
use crate::model::replica::{ReplicaState, ServerReplicas};

/// One copy of each name. Several readings of a server are alive at once, and most of each is names.
#[derive(Default)]
pub struct Names(HashSet<Arc<str>>);

impl Names {
    fn share(&mut self, replica: &mut ReplicaState) {
        let ReplicaState { database, table, zookeeper_name, zookeeper_path, replica_name, .. } = replica;
        for name in [database, table, zookeeper_name, zookeeper_path, replica_name] {
            match self.0.get(name) {
                Some(known) => *name = known.clone(),
                None => _ = self.0.insert(name.clone()),
            }
        }
    }

    fn forget_unused(&mut self) {
        self.0.retain(|name| Arc::strong_count(name) > 1);
    }
}

#[derive(Default)]
pub struct Replicas {
    names: Names,
}

impl Collector for Replicas {
    type Output = ServerReplicas;
    const ID: CollectorId = CollectorId::Replicas;

    async fn collect(&mut self, poll: Poll<'_>) -> Result<ServerReplicas, Failure> {
        let filter = &poll.setup.cluster.tables;
        let watched = |replica: &ReplicaState| filter.allows(&replica.database, &replica.table);
        self.names.forget_unused();
        read(&poll.server()?, &mut self.names, watched).await.map(ServerReplicas::new)
    }
}

pub async fn read(
    server: &Connection,
    names: &mut Names,
    keep: impl Fn(&ReplicaState) -> bool,
) -> Result<Vec<ReplicaState>, Failure> {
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
    let mut replicas = Vec::new();
    let visit = |mut replica: ReplicaState| {
        if keep(&replica) {
            replica.zookeeper_path = normalized(&replica.zookeeper_path).into();
            names.share(&mut replica);
            replicas.push(replica);
        }
        if replicas.len() > limits::TABLES {
            Err(Failure::limit("replicated tables", limits::TABLES))
        } else {
            Ok(())
        }
    };
    server.client.each_row(&sql, visit).await?;
    replicas.sort_unstable_by(|a, b| (&a.database, &a.table).cmp(&(&b.database, &b.table)));
    replicas.shrink_to_fit();
    Ok(replicas)
}
