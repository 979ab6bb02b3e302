//! All the clusters under watch, and what they share: the configuration, the record, paging and `/metrics`.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use tokio::sync::Notify;
use tokio::time::{sleep_until, timeout};

use super::cluster::Running;
use super::evaluation::Memory;
use super::evaluator::Method;
use super::paging::Paging;
use super::supervisor::Order;
use crate::base::clock::Now;
use crate::base::labels::CLUSTER;
use crate::base::limits;
use crate::config::Config;
use crate::model::setup::{Mode, Setup};
use crate::monitor::Monitor;
use crate::outputs::metrics::{DaemonFacts, Rendered, Share};
use crate::outputs::state::DaemonState;
use crate::record::event::Change;
use crate::record::fact::Fact;
use crate::record::learnt::Learnt;
use crate::record::recorder::{Recollection, Recorder};
use crate::rules::finding::Finding;

pub const VERSION: &str = env!("CARGO_PKG_VERSION");
/// At most. Clusters whose evaluations end close together are published together.
const STATES_PER_INTERVAL: u32 = 20;

pub struct Fleet {
    pub config: Arc<Config>,
    pub paging: Paging,
    recorder: Recorder,
    clusters: Vec<Running>,
    method: Method,
    news: Arc<Notify>,
    published_at: Instant,
    last_reload_ok: bool,
}

/// The variable lets an image or a unit provide a folder without touching the configuration.
fn state_dir(config: &Config) -> Option<PathBuf> {
    let provided = || std::env::var_os("REPLWATCH_STATE_DIR").filter(|path| !path.is_empty());
    config.state_dir.clone().or_else(|| provided().map(PathBuf::from))
}

impl Fleet {
    pub fn start(config: Config, method: Method) -> Result<Self> {
        let mut recorder = Recorder::new(state_dir(&config));
        let recollection = recorder.recall(Now::read()).unwrap_or_default();
        let started = Change::DaemonStarted { version: VERSION.to_owned() };
        recorder.note(started, &format!("replwatch {VERSION} started."), Now::read());
        let config = Arc::new(config.sharing_identities(Vec::new()));
        let (paging, clusters, news) = Default::default();
        let published_at = Instant::now();
        let mut fleet =
            Self { config, paging, recorder, clusters, method, news, published_at, last_reload_ok: true };
        fleet.watch_clusters(fleet.config.clone(), recollection)?;
        Ok(fleet)
    }

    pub fn stop(self) {
        drop(self.clusters);
        self.recorder.stop(Now::read());
    }

    pub fn reload(&mut self, config: Result<Config>) {
        let result = config.and_then(|config| {
            if config.listen != self.config.listen {
                tracing::warn!("a change of `listen` takes a restart");
            }
            if config.state_dir != self.config.state_dir {
                tracing::warn!("a change of `state_dir` takes a restart");
            }
            let (listen, state_dir) = (self.config.listen, self.config.state_dir.clone());
            let config = Config { listen, state_dir, ..config }.sharing_identities(self.config.identities());
            self.watch_clusters(Arc::new(config), Recollection::default())
        });
        self.last_reload_ok = result.is_ok();
        match result {
            Ok(()) => {
                self.recorder.note(Change::Reloaded, "The configuration was reloaded.", Now::read());
                tracing::info!("reloaded the configuration");
            }
            Err(error) => {
                let summary = format!("A reload failed, so the old configuration stays: {error:#}");
                self.recorder.note(Change::ReloadFailed, &summary, Now::read());
                tracing::error!(error = format!("{error:#}"), "reload failed, so the old configuration stays")
            }
        }
    }

    /// Alerts and history stay with a cluster's name. If a new cluster cannot be started, nothing changes.
    fn watch_clusters(&mut self, config: Arc<Config>, mut recollection: Recollection) -> Result<()> {
        let setups = || config.clusters.iter().map(|cluster| Setup::new(&config, cluster, Mode::Daemon));
        let mut started = Vec::new();
        for setup in setups() {
            if self.named(&setup.cluster.name).is_none() {
                let facts = recollection.facts.remove(&setup.cluster.name).unwrap_or_default();
                started.push(self.start_cluster(setup, config.clone(), facts, recollection.downtime)?);
            }
        }
        for setup in setups() {
            if let Some(running) = self.named(&setup.cluster.name) {
                running.order(Order::Reconfigure(Box::new(setup), config.clone()));
            }
        }
        let place = |running: &Running| config.clusters.iter().position(|each| each.name == running.name());
        self.clusters.extend(started);
        self.clusters.retain(|running| place(running).is_some());
        self.clusters.sort_by_cached_key(place);
        self.config = config;
        Ok(())
    }

    /// `facts` are what an earlier daemon had learnt, `downtime` ago.
    fn start_cluster(
        &mut self,
        setup: Setup,
        config: Arc<Config>,
        facts: Vec<Fact>,
        downtime: Duration,
    ) -> Result<Running> {
        let name = setup.cluster.name.clone();
        let (mut monitor, mut learnt) = (Monitor::new(setup.clone(), config), Learnt::default());
        learnt.restore(facts.clone(), downtime, &mut monitor, Now::read());
        let (follower, has_state_dir) = (self.recorder.follower(&name), self.recorder.has_state_dir());
        let (trends, room) = Default::default();
        let memory = Memory { monitor, learnt, trends, follower, room, has_state_dir };
        let running = Running::start(setup, memory, self.method.clone(), self.news.clone());
        let mut running = running.with_context(|| format!("cannot start the threads for cluster {name}"))?;
        keep_until_evaluated(&mut running, facts);
        Ok(running)
    }

    fn named(&mut self, name: &str) -> Option<&mut Running> {
        self.clusters.iter_mut().find(|running| running.name() == name)
    }

    fn cluster_of(&mut self, finding: &Finding) -> Option<&mut Running> {
        self.named(finding.labels.get(CLUSTER)?)
    }

    /// Waits until some cluster has published, or for an interval. The error is for a cluster whose alerts nobody
    /// keeps any more: the daemon must then end, so that its heartbeat stops and the next one adopts them.
    pub async fn wait_for_news(&self) -> Result<()> {
        sleep_until((self.published_at + self.config.interval / STATES_PER_INTERVAL).into()).await;
        let _ = timeout(self.config.interval, self.news.notified()).await;
        match self.clusters.iter().find(|running| !running.is_supervised()) {
            Some(running) => {
                bail!("the thread that keeps the alerts of cluster {} has ended", running.name())
            }
            None => Ok(()),
        }
    }

    /// What earlier daemons and twins have left: in a record that has only now been read, and in the Alertmanagers.
    fn take_over(&mut self, now: Now) {
        if let Some(Recollection { mut facts, downtime }) = self.recorder.recall(now) {
            for running in &mut self.clusters {
                let facts = facts.remove(running.name()).unwrap_or_default();
                running.order(Order::Recall(facts.clone(), downtime));
                keep_until_evaluated(running, facts);
            }
        }
        for (finding, starts_at) in self.paging.take_adopted() {
            if let Some(running) = self.cluster_of(&finding) {
                running.adopt(finding, starts_at);
            }
        }
        for finding in self.paging.take_ended_by_a_twin() {
            if let Some(running) = self.cluster_of(&finding) {
                running.order(Order::EndAsATwinDid(finding));
            }
        }
    }

    /// Joins the latest that each cluster has published. It evaluates and compresses nothing of theirs.
    pub fn state(&mut self) -> Arc<DaemonState> {
        let evaluated = Now::read();
        self.published_at = Instant::now();
        self.clusters.iter_mut().for_each(Running::take_publication);
        self.take_over(evaluated);
        let learnt = self.clusters.iter().map(|running| (running.name().to_owned(), running.facts.clone()));
        let own_tasks = tokio::runtime::Handle::current().metrics().num_alive_tasks();
        let facts = DaemonFacts {
            last_reload_ok: self.last_reload_ok,
            alertmanagers: self.paging.health(),
            record: self.recorder.save(learnt.collect(), self.config.record, evaluated),
            tasks: own_tasks + self.clusters.iter().map(Running::tasks).sum::<usize>(),
        };
        let shares = self.clusters.iter().map(|running| running.metrics.clone()).collect();
        let metrics = Arc::new(Rendered::new(Share::of_daemon(&facts), shares, limits::SERIES));
        for (running, left_out) in self.clusters.iter_mut().zip(metrics.left_out()) {
            running.note_series_left_out(left_out);
        }
        Arc::new(DaemonState {
            config: self.config.clone(),
            clusters: self.clusters.iter().map(|running| running.state.clone()).collect(),
            adopting: self.clusters.iter().flat_map(Running::adopting).collect(),
            evaluated,
            last_reload_ok: self.last_reload_ok,
            alertmanagers: facts.alertmanagers,
            record: facts.record,
            metrics,
        })
    }
}

/// Otherwise the file would lose them while the cluster's evaluation fails. The recorder adds the servers' runs itself.
fn keep_until_evaluated(running: &mut Running, recalled: Vec<Fact>) {
    running.facts.extend(recalled.into_iter().filter(|fact| !matches!(fact, Fact::ServerRun { .. })));
}
