//! What the daemon's outputs render. Each step publishes a new one; nothing in it touches the cluster.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::metrics::Rendered;
use super::overview::Overview;
use super::trends::Trends;
use crate::base::clock::Now;
use crate::cluster_report::{ClusterReport, MonitorState};
use crate::collect::watch::Watch;
use crate::config::Config;
use crate::model::snapshot::Snapshot;
use crate::record::state::RecordState;

pub struct ClusterState {
    pub watch: Arc<Watch>,
    pub snapshot: Snapshot,
    pub stepped: Now,
    pub monitor: MonitorState,
    pub overview: Overview,
    pub trends: Trends,
}

impl ClusterState {
    pub fn name(&self) -> &str {
        &self.monitor.setup.cluster.name
    }

    pub fn report(&self) -> ClusterReport<'_> {
        self.monitor.report(&self.snapshot, self.stepped)
    }
}

pub struct DaemonState {
    pub config: Arc<Config>,
    pub clusters: Vec<ClusterState>,
    pub evaluated: Now,
    pub last_reload_ok: bool,
    /// Whether each Alertmanager took its latest push. One that has not been tried yet is absent.
    pub alertmanagers: BTreeMap<String, bool>,
    pub record: RecordState,
    pub metrics: Rendered,
}
