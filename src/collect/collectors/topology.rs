//! The `system.clusters` entries that a server belongs to.

use std::time::Duration;

use crate::base::failure::Failure;
use crate::collect::collector::Collector;
use crate::collect::watch::Poll;
use crate::model::collector::CollectorId;
use crate::model::server::Clusters;
use crate::model::setup::Setup;

#[derive(Default)]
pub struct Topology;

impl Collector for Topology {
    type Output = Clusters;
    const ID: CollectorId = CollectorId::Topology;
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
