//! One cluster under watch: its collectors' tasks, its history and its alerts.

use std::sync::Arc;

use tokio::task::JoinSet;

use crate::alerts::Engine;
use crate::clock::Moment;
use crate::config::Config;
use crate::history::History;
use crate::outputs::state::ClusterState;
use crate::snapshot::Snapshot;
use crate::watch::{Setup, Watch};
use crate::{collectors, limits, rules, scheduler};

/// Rules that look at trends need a few polls before they can tell.
const SETTLING_INTERVALS: u32 = 5;

pub struct Running {
    pub engine: Engine,
    watch: Arc<Watch>,
    history: Arc<History>,
    /// Dropping it stops the collectors.
    _collectors: JoinSet<()>,
    all_reported_at: Option<Moment>,
}

fn spawn(setup: Setup, earlier: Snapshot) -> (Arc<Watch>, JoinSet<()>) {
    let watch = Arc::new(Watch::new(setup, earlier));
    // Before the first evaluation, so that what has not been read counts as unseen.
    scheduler::expect_targets(&watch, &collectors::all());
    let mut tasks = JoinSet::new();
    tasks.spawn(scheduler::supervise(watch.clone()));
    (watch, tasks)
}

impl Running {
    pub fn start(setup: Setup) -> Self {
        let (watch, _collectors) = spawn(setup, Snapshot::default());
        Self { engine: Engine::default(), watch, history: Arc::default(), _collectors, all_reported_at: None }
    }

    pub fn name(&self) -> &str {
        &self.watch.setup.cluster.name
    }

    pub fn with_setup(self, setup: Setup) -> Self {
        if setup == self.watch.setup {
            return self;
        }
        let (watch, _collectors) = spawn(setup, self.watch.snapshot());
        Self { watch, _collectors, ..self }
    }

    pub fn evaluate(&mut self, config: &Config, series_left_out: usize) -> ClusterState {
        // A target that has just been found must count as unread, not as absent.
        scheduler::expect_targets(&self.watch, &collectors::all());
        let snapshot = self.watch.snapshot();
        let view = self.watch.view(&snapshot);
        Arc::make_mut(&mut self.history).fold(&view);
        let mut evaluation = rules::evaluate(&view, &self.history, &config.alerts.rules);
        let mut findings = std::mem::take(&mut evaluation.findings);
        if series_left_out > 0 {
            let summary =
                format!("/metrics leaves out {series_left_out} series: it may have {}", limits::SERIES);
            findings.push(rules::over_limit(view.cluster(), "metrics", summary));
        }
        let is_over = |earlier: &rules::Finding| evaluation.confirms_end_of(earlier, &view);
        self.engine.min_severity = Some(config.alerts.min_severity);
        self.engine.step(findings, is_over, view.now, config.alerts.inhibit_hold);

        if snapshot.health().all(|entry| !entry.health.is_waiting()) {
            self.all_reported_at.get_or_insert(view.now.moment);
        }
        let settled = self
            .all_reported_at
            .is_some_and(|at| view.now.moment.since(at) >= config.interval * SETTLING_INTERVALS);
        let (watch, history, alerts) = (self.watch.clone(), self.history.clone(), self.engine.alerts());
        ClusterState { watch, snapshot, history, alerts, settled }
    }
}
