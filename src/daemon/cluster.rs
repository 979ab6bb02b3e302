//! One cluster under watch: its collectors' tasks and its monitor.

use std::sync::Arc;
use std::time::Duration;

use tokio::task::JoinSet;

use crate::alerts::{State, Transition};
use crate::base::clock::Now;
use crate::base::labels::CLUSTER;
use crate::collect::job::expect_targets;
use crate::collect::registry::all_jobs;
use crate::collect::scheduler;
use crate::collect::watch::Watch;
use crate::config::Config;
use crate::model::setup::Setup;
use crate::model::snapshot::Snapshot;
use crate::monitor::Monitor;
use crate::outputs::trends::Trends;
use crate::record::fact::Fact;
use crate::record::learnt::Learnt;

pub struct Running {
    pub monitor: Monitor,
    pub watch: Arc<Watch>,
    pub learnt: Learnt,
    pub trends: Trends,
    /// Dropping it stops the collectors.
    _collectors: JoinSet<()>,
}

fn spawn(setup: Setup, earlier: Snapshot, learnt: &Learnt) -> (Arc<Watch>, JoinSet<()>) {
    let mut watch = Watch::new(setup, earlier);
    watch.recalled = learnt.recalled.clone();
    let (watch, mut tasks) = (Arc::new(watch), JoinSet::new());
    tasks.spawn(scheduler::supervise(watch.clone()));
    (watch, tasks)
}

impl Running {
    /// `facts` are what an earlier daemon had learnt, `downtime` ago.
    pub fn start(setup: Setup, config: Arc<Config>, facts: Vec<Fact>, downtime: Duration) -> Self {
        let (mut monitor, mut learnt) = (Monitor::new(setup.clone(), config), Learnt::default());
        learnt.restore(facts, downtime, &mut monitor, Now::read());
        let earlier = Snapshot { leads: learnt.leads.clone(), ..Snapshot::default() };
        let (watch, _collectors) = spawn(setup, earlier, &learnt);
        Self { monitor, watch, learnt, trends: Trends::default(), _collectors }
    }

    pub fn name(&self) -> &str {
        &self.watch.setup.cluster.name
    }

    pub fn reconfigured(mut self, setup: Setup, config: Arc<Config>) -> Self {
        self.monitor.reconfigure(setup.clone(), config);
        if setup == self.watch.setup {
            return self;
        }
        self.learnt.keep_to(&setup);
        let (watch, _collectors) = spawn(setup, self.watch.snapshot(), &self.learnt);
        Self { watch, _collectors, ..self }
    }

    /// A target that has just been found is in it as unread, not absent.
    pub fn snapshot(&self) -> Snapshot {
        let leads = &self.monitor.leads() | &self.learnt.leads;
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
