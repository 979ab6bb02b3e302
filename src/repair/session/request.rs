//! What `repair` is given.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::Result;

use crate::config;
use crate::model::server::Address;
use crate::plans::explanation::ShardExplanation;
use crate::repair::journal::Identity;

pub struct Request<'a> {
    pub cluster: &'a config::Cluster,
    /// For one request to a server.
    pub timeout: Duration,
    pub identity: Identity,
    pub journal: PathBuf,
    pub yes: bool,
    pub accept: Vec<String>,
    pub abandon: bool,
    pub zookeeper: Option<config::Ensemble>,
}

pub struct Diagnosis {
    pub entries: Vec<ShardExplanation>,
    pub addresses: Vec<Address>,
    /// Why the scope cannot be called healthy, beyond its entries.
    pub unknown: Vec<String>,
}

impl Diagnosis {
    /// A busy cluster always has a replica that is a moment behind, and no repair ends that.
    pub fn is_only_catching_up(&self) -> bool {
        self.unknown.is_empty() && self.entries.iter().all(|entry| entry.healthy || entry.is_catching_up)
    }

    pub fn is_healthy(&self) -> bool {
        self.unknown.is_empty() && self.entries.iter().all(|entry| entry.healthy)
    }
}

/// Looks at the cluster as every other command does, with the configuration's read-only user.
pub trait Examiner {
    /// `suspects` are the keys of tasks whose fault may be hidden by now, and which need a closer look.
    async fn diagnose(&self, suspects: Vec<String>) -> Result<Diagnosis>;

    /// The watched servers, at far less cost than a diagnosis.
    async fn addresses(&self) -> Result<Vec<Address>>;
}
