//! What the daemon's outputs render. Each evaluation publishes a new one; nothing in it touches the cluster.

use std::sync::Arc;

use crate::alerts::Alert;
use crate::clock::Now;
use crate::config::Config;
use crate::history::History;
use crate::outputs::metrics::Rendered;
use crate::snapshot::Snapshot;
use crate::view::View;
use crate::watch::Watch;

#[derive(Clone)]
pub struct ClusterState {
    pub watch: Arc<Watch>,
    pub snapshot: Snapshot,
    pub history: Arc<History>,
    pub alerts: Vec<Arc<Alert>>,
    /// Every collector has reported since the start, and trends have had time to show.
    pub settled: bool,
}

impl ClusterState {
    pub fn view(&self) -> View<'_> {
        self.watch.view(&self.snapshot)
    }
}

/// A cluster with its view, which is costly enough to build only once for a page or a scrape.
pub struct Shown<'a> {
    pub state: &'a ClusterState,
    pub view: View<'a>,
}

impl<'a> Shown<'a> {
    pub fn new(state: &'a ClusterState) -> Self {
        Self { state, view: state.view() }
    }
}

pub struct DaemonState {
    pub config: Arc<Config>,
    pub clusters: Vec<ClusterState>,
    pub evaluated: Now,
    pub last_reload_ok: bool,
    pub metrics: Rendered,
}
