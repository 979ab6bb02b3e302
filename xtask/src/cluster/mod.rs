//! ClickHouse servers with their ZooKeeper and, if asked for, MinIO.
//!
//! Servers are numbered from 0, and their replicas are named `r1`, `r2` and so on. Each has a database `d`.

mod builder;
mod server;
mod tables;

use std::sync::atomic::AtomicU64;

pub use builder::ClusterBuilder;
pub use server::{MONITOR_PASSWORD, MONITOR_USER, PLAIN_PASSWORD, PLAIN_USER, Server, Version};
pub use tables::{QUICK_CLEANUP, SHORT_LOG, ZERO_COPY};

use crate::certificates::Certificates;
use crate::minio::Minio;
use crate::znodes::Znodes;
use crate::zookeeper::Ensemble;

pub struct Cluster {
    pub servers: Vec<Server>,
    pub ensemble: Ensemble,
    /// The CA behind every TLS port of the cluster.
    pub certificates: Certificates,
    second_ensemble: Option<Ensemble>,
    minio: Option<Minio>,
    last_key: AtomicU64,
}

impl Cluster {
    pub fn builder(versions: &[Version]) -> ClusterBuilder {
        ClusterBuilder::new(versions)
    }

    /// One shard with a replica of each version, and one ZooKeeper.
    pub fn start(versions: &[Version]) -> Self {
        Self::builder(versions).start()
    }

    pub fn zk(&self) -> &Znodes {
        &self.ensemble.zk
    }

    #[track_caller]
    pub fn second_ensemble(&self) -> &Ensemble {
        self.second_ensemble.as_ref().expect("the cluster was built without a second ensemble")
    }

    #[track_caller]
    pub fn minio(&self) -> &Minio {
        self.minio.as_ref().expect("the cluster was built without MinIO")
    }

    /// Runs a statement as the administrator, and returns its tab-separated result, trimmed.
    #[track_caller]
    pub fn sql(&self, server: usize, statement: &str) -> String {
        self.servers[server].sql(statement)
    }

    pub fn try_sql(&self, server: usize, statement: &str) -> Result<String, String> {
        self.servers[server].try_sql(statement)
    }

    #[track_caller]
    pub fn sql_everywhere(&self, statement: &str) {
        for server in &self.servers {
            server.sql(statement);
        }
    }

    /// Kills the server if it runs, starts it and waits until it answers. Its tables may still be read-only.
    pub fn restart(&self, server: usize) {
        self.servers[server].restart();
    }
}
