//! One cluster under watch: its collectors' tasks and its monitor.

use std::sync::Arc;

use tokio::task::JoinSet;

use crate::alerts::{State, Transition};
use crate::base::labels::CLUSTER;
use crate::collect::job::expect_targets;
use crate::collect::registry::all_jobs;
use crate::collect::scheduler;
use crate::collect::watch::Watch;
use crate::config::Config;
use crate::model::setup::Setup;
use crate::model::snapshot::Snapshot;
use crate::monitor::Monitor;

pub struct Running {
    pub monitor: Monitor,
    pub watch: Arc<Watch>,
    /// Dropping it stops the collectors.
    _collectors: JoinSet<()>,
}

fn spawn(setup: Setup, earlier: Snapshot) -> (Arc<Watch>, JoinSet<()>) {
    let watch = Arc::new(Watch::new(setup, earlier));
    let mut tasks = JoinSet::new();
    tasks.spawn(scheduler::supervise(watch.clone()));
    (watch, tasks)
}

impl Running {
    pub fn start(setup: Setup, config: Arc<Config>) -> Self {
        let (watch, _collectors) = spawn(setup.clone(), Snapshot::default());
        Self { monitor: Monitor::new(setup, config), watch, _collectors }
    }

    pub fn name(&self) -> &str {
        &self.watch.setup.cluster.name
    }

    pub fn reconfigured(mut self, setup: Setup, config: Arc<Config>) -> Self {
        self.monitor.reconfigure(setup.clone(), config);
        if setup == self.watch.setup {
            return self;
        }
        let (watch, _collectors) = spawn(setup, self.watch.snapshot());
        Self { watch, _collectors, ..self }
    }

    /// A target that has just been found is in it as unread, not absent.
    pub fn snapshot(&self) -> Snapshot {
        let leads = self.monitor.leads();
        self.watch
            .snapshot
            .send_if_modified(|snapshot| std::mem::replace(&mut snapshot.leads, leads) != snapshot.leads);
        expect_targets(&self.watch, &all_jobs());
        self.watch.snapshot()
    }
}

pub fn log(transition: &Transition) {
    let finding = &transition.alert.finding;
    let (cluster, alert, summary) =
        (finding.labels.get(CLUSTER), finding.rule.name, finding.summary.as_str());
    match (transition.from, transition.to) {
        (_, Some(State::Firing)) => tracing::warn!(cluster, alert, summary, "firing"),
        (Some(State::Firing), None) => tracing::info!(cluster, alert, summary, "resolved"),
        _ => {}
    }
}
