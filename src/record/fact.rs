//! One thing that a daemon has learnt of a cluster, and that the next could not read at once. Its JSON is stored.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use url::Url;

use crate::base::clock::{Moment, Now};
use crate::config::ClickHouse;
use crate::diagnosis::history::Lasting;
use crate::model::lead::Lead;
use crate::model::server::Address;

/// By cluster.
pub type Facts = BTreeMap<String, Vec<Fact>>;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Fact {
    Discovered {
        source: Box<DiscoverySource>,
        servers: Vec<Address>,
        unlisted: BTreeSet<String>,
    },
    ServerRun {
        server: String,
        run: Run,
    },
    /// Where an audit found a fault, or has not finished looking. Only a new reading makes it a finding again.
    Lead(Lead),
    Verified {
        ensemble: Arc<str>,
        path: Arc<str>,
        at: Moment,
        unix_millis: i64,
    },
    History(Lasting),
}

impl Fact {
    pub fn verified(ensemble: &Arc<str>, path: Arc<str>, at: Now) -> Self {
        Self::Verified { ensemble: ensemble.clone(), path, at: at.moment, unix_millis: at.unix_millis }
    }
}

/// The settings that a list of servers came from. With others, it may be another cluster's.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct DiscoverySource {
    seeds: Vec<Url>,
    cluster: Option<String>,
    port: Option<u16>,
    ports: BTreeMap<u16, u16>,
    dns: bool,
}

impl DiscoverySource {
    pub fn of(clickhouse: &ClickHouse) -> Self {
        let discovery = &clickhouse.discovery;
        Self {
            seeds: clickhouse.urls.iter().map(|seed| seed.url.clone()).collect(),
            cluster: discovery.cluster.clone(),
            port: discovery.port,
            ports: discovery.ports.clone(),
            dns: discovery.dns,
        }
    }
}

/// One process of a server.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Run {
    pub version: String,
    /// By the server's clock.
    pub started_unix: i64,
    pub first_seen: Moment,
    /// Only `replica` and `shard`. Another may hold a password.
    pub macros: BTreeMap<String, String>,
}
