//! What an earlier daemon's collectors knew. A collector may build on it, and never shows it as read.

use std::collections::{BTreeMap, BTreeSet};

use crate::base::clock::Now;
use crate::model::server::{Address, ServerInfo};

#[derive(Default)]
pub struct Recalled {
    /// What discovery last listed, less what the configuration no longer allows.
    pub servers: Vec<Address>,
    /// The names of those that are watched only because they hold replicas. Discovery keeps it up to date.
    pub unlisted: BTreeSet<String>,
    /// By name, so that a server that is down is still known as its replica.
    pub last_seen: BTreeMap<String, ServerInfo>,
    /// By ensemble and path, when each table last had a verdict.
    pub verified_at: BTreeMap<String, BTreeMap<String, Now>>,
}
