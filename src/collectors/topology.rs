//! The `system.clusters` entries that a server belongs to.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{Collector, Scope, Stage};
use crate::failure::Failure;
use crate::sources::clickhouse::{flag, number};
use crate::watch::{Poll, Setup};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Shard {
    pub cluster: String,
    #[serde(deserialize_with = "number")]
    pub number: u32,
    /// `host:port` of each replica, sorted. Two servers' entries are the same shard if these are equal.
    pub hosts: Vec<String>,
    /// Whether this server is one of them.
    #[serde(deserialize_with = "flag")]
    pub is_own: bool,
}

impl Shard {
    /// The Altinity operator generates two entries that ignore the real layout.
    pub fn is_real(&self) -> bool {
        !matches!(self.cluster.as_str(), "all-replicated" | "all-sharded")
    }
}

/// Every shard of every entry that holds this server, the stock `test_*` entries aside.
pub type Clusters = Vec<Shard>;

#[derive(Default)]
pub struct Topology;

impl Collector for Topology {
    type Output = Clusters;
    const SCOPE: Scope = Scope::Server;
    const STAGE: Stage = Stage::State;
    const SAMPLED_TWICE: bool = false;

    fn period(setup: &Setup, _: &str) -> Option<Duration> {
        Some(setup.slow_interval())
    }

    async fn collect(&mut self, poll: Poll<'_>) -> Result<Clusters, Failure> {
        let sql = "SELECT cluster, shard_num AS number, max(is_local) AS is_own, \
            arraySort(groupArray(concat(host_name, ':', toString(port)))) AS hosts FROM system.clusters \
            WHERE NOT startsWith(cluster, 'test_') GROUP BY cluster, number ORDER BY cluster, number";
        let all: Clusters = poll.server()?.client.rows(sql).await?;
        let entries = all.chunk_by(|a, b| a.cluster == b.cluster);
        Ok(entries.filter(|shards| shards.iter().any(|shard| shard.is_own)).flatten().cloned().collect())
    }
}
