//! How one cluster is watched.

use std::time::Duration;

use crate::config::{self, Config, DEFAULT_ENSEMBLE, StoreKind};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Mode {
    Daemon,
    /// A command that reads everything at once. `deep` adds the data scan.
    Command {
        deep: bool,
    },
}

/// All that decides how a cluster is watched. A reload that changes none of it leaves the watch running.
#[derive(Clone, Debug, PartialEq)]
pub struct Setup {
    pub cluster: config::Cluster,
    pub interval: Duration,
    pub timeout: Duration,
    pub mode: Mode,
}

impl Setup {
    pub fn new(config: &Config, cluster: &config::Cluster, mode: Mode) -> Self {
        Self { cluster: cluster.clone(), interval: config.interval, timeout: config.timeout, mode }
    }

    /// The period of what changes rarely or costs much to read. Trends reach as far back.
    pub fn slow_interval(&self) -> Duration {
        self.interval * 20
    }

    pub fn ensemble(&self, name: &str) -> Option<&config::Ensemble> {
        self.cluster.zookeeper.named(name).filter(|ensemble| !ensemble.hosts.is_empty())
    }

    /// Every configured member, with its ensemble's name.
    pub fn members(&self) -> impl Iterator<Item = (&str, &str)> {
        let zookeeper = &self.cluster.zookeeper;
        let auxiliary = zookeeper.auxiliary.iter().map(|(name, ensemble)| (name.as_str(), ensemble));
        let all = std::iter::once((DEFAULT_ENSEMBLE, &zookeeper.default)).chain(auxiliary);
        all.flat_map(|(name, ensemble)| ensemble.hosts.iter().map(move |host| (name, host.as_str())))
    }
}

pub fn store_named<'a>(setup: &'a Setup, name: &str) -> Option<&'a StoreKind> {
    setup.cluster.object_stores.iter().find(|store| store.name == name).map(|store| &store.kind)
}
