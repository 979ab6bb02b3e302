//! Replica state, from the columns of `system.replicas` that cost ZooKeeper nothing.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{Collector, Scope, Stage};
use crate::failure::Failure;
use crate::hash::hash;
use crate::limits;
use crate::parse::lock_path::normalized;
use crate::sources::clickhouse::{flag, number};
use crate::watch::{Connection, Poll};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct ReplicaState {
    pub database: Arc<str>,
    pub table: Arc<str>,
    pub zookeeper_name: Arc<str>,
    pub zookeeper_path: Arc<str>,
    pub replica_name: Arc<str>,
    #[serde(deserialize_with = "flag")]
    pub is_leader: bool,
    #[serde(deserialize_with = "flag")]
    pub is_readonly: bool,
    #[serde(deserialize_with = "flag")]
    pub is_session_expired: bool,
    #[serde(deserialize_with = "number")]
    pub absolute_delay: u64,
    #[serde(deserialize_with = "number")]
    pub queue_size: u32,
    #[serde(deserialize_with = "number")]
    pub inserts_in_queue: u32,
    #[serde(deserialize_with = "number")]
    pub merges_in_queue: u32,
    #[serde(deserialize_with = "number")]
    pub part_mutations_in_queue: u32,
    /// By the server's own clock; 0 for an empty queue.
    #[serde(deserialize_with = "number")]
    pub oldest_entry_seconds: u32,
    /// Moves whenever the replica pulls entries from the log.
    #[serde(deserialize_with = "number")]
    pub queue_updated_unix: u32,
    pub queue_exception: String,
}

impl ReplicaState {
    pub fn is_writable(&self) -> bool {
        !self.is_readonly && !self.is_session_expired
    }

    /// `None` while the queue has never been updated: the column then holds the current Unix time.
    pub fn delay_seconds(&self) -> Option<u64> {
        Some(self.absolute_delay).filter(|&delay| delay < 1_000_000_000)
    }
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct ServerReplicas {
    pub replicas: Vec<ReplicaState>,
    /// For each ensemble that a replica uses, whether one of them is writable, which proves a session.
    pub any_writable: BTreeMap<String, bool>,
    /// Changes with the set of tables.
    pub fingerprint: u64,
}

impl ServerReplicas {
    pub fn new(replicas: Vec<ReplicaState>) -> Self {
        let (mut any_writable, mut fingerprint) = (BTreeMap::new(), 0u64);
        for replica in &replicas {
            *any_writable.entry(replica.zookeeper_name.to_string()).or_default() |= replica.is_writable();
            fingerprint ^= hash((&replica.database, &replica.table, &replica.zookeeper_path));
        }
        Self { replicas, any_writable, fingerprint }
    }
}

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
    const SCOPE: Scope = Scope::Server;
    const STAGE: Stage = Stage::State;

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
