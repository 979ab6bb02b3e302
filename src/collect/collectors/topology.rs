//! The `system.clusters` entries that a server belongs to.

use std::time::Duration;

use crate::base::failure::Failure;
use crate::collect::collector::Collector;
use crate::collect::watch::Poll;
use crate::model::collector::CollectorId;
use crate::model::server::{Clusters, Shard};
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
        Ok(entries.filter(|shards| places_the_server(shards)).flatten().cloned().collect())
    }
}

/// An entry of localhost alone, such as the packaged `default`, says nothing of any other server.
fn places_the_server(entry: &[Shard]) -> bool {
    let is_alone = matches!(entry, [shard] if shard.hosts.len() == 1 && shard.is_loopback());
    !is_alone && entry.iter().any(|shard| shard.is_own)
}

#[test]
fn an_entry_of_localhost_alone_is_left_out() {
    let shard = |hosts: &[&str], is_own| {
        let hosts = hosts.iter().map(|host| host.to_string()).collect();
        Shard { cluster: "default".to_owned(), number: 1, hosts, is_own }
    };
    assert!(!places_the_server(&[shard(&["localhost:9000"], true)]));
    assert!(!places_the_server(&[shard(&["ch2:9000"], false)]));
    assert!(places_the_server(&[shard(&["ch1:9000"], true)]));
    assert!(places_the_server(&[shard(&["127.0.0.1:9000", "127.0.0.1:9001"], true)]));
    assert!(places_the_server(&[shard(&["127.0.0.1:9000"], true), shard(&["127.0.0.1:9001"], false)]));
}
