//! `replwatch run`: keeps the collectors running, evaluates on a timer, and publishes the result.

mod cluster;
mod paging;

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::watch;
use tokio::task::JoinSet;

use self::cluster::Running;
use self::paging::Paging;
use crate::base::clock::Now;
use crate::config::Config;
use crate::model::setup::{Mode, Setup};
use crate::outputs::metrics::{DaemonFacts, Rendered};
use crate::outputs::overview::Overview;
use crate::outputs::state::{ClusterState, DaemonState};
use crate::record::event::Change;
use crate::record::fact::Facts;
use crate::record::recorder::{Recollection, Recorder};
use crate::web;

const VERSION: &str = env!("CARGO_PKG_VERSION");
/// The same on Linux, macOS and the BSDs.
const SIGXFSZ: i32 = 25;

struct Daemon {
    recorder: Recorder,
    config: Arc<Config>,
    clusters: Vec<Running>,
    paging: Paging,
    last_reload_ok: bool,
}

/// Runs until SIGTERM or SIGINT. It resolves nothing on the way out: the next process adopts the alerts.
pub async fn run(config: Config, reload: impl Fn() -> anyhow::Result<Config>) -> anyhow::Result<()> {
    let (mut hangup, mut terminate) = (signal(SignalKind::hangup())?, signal(SignalKind::terminate())?);
    let mut interrupt = signal(SignalKind::interrupt())?;
    // Past a limit on a file's size, a write is to fail and not to end the process.
    let _file_too_large = signal(SignalKind::from_raw(SIGXFSZ))?;
    let listener = tokio::net::TcpListener::bind(config.listen).await;
    let listener = listener.with_context(|| format!("cannot listen on {}", config.listen))?;
    tracing::info!(version = VERSION, listen = %listener.local_addr()?, "started");

    let mut daemon = Daemon::start(config);
    let published = watch::Sender::new(daemon.evaluate());
    daemon.paging.configure(&daemon.config, &published);
    let mut server = JoinSet::new();
    server.spawn(web::serve(listener, published.subscribe()));
    // Twice an interval, so that a change shows within two: one to read it, and less than one to render it.
    let mut rest = daemon.config.interval.min(Duration::from_secs(2)) / 2;
    loop {
        tokio::select! {
            () = tokio::time::sleep(rest) => {}
            _ = hangup.recv() => {
                daemon.reload(reload());
                daemon.paging.configure(&daemon.config, &published);
            }
            _ = terminate.recv() => break,
            _ = interrupt.recv() => break,
            _ = server.join_next() => anyhow::bail!("the HTTP server stopped"),
        }
        // This runs on the main thread, so neither scrapes nor polls wait for it.
        let state = daemon.evaluate();
        let settled = state.clusters.iter().all(|cluster| cluster.monitor.settled);
        let took = Now::read().moment.since(state.evaluated.moment);
        let half = daemon.config.interval / 2;
        rest = if settled { half } else { half.min(Duration::from_secs(1)) }.max(took);
        published.send_replace(state);
    }
    daemon.recorder.stop(Now::read());
    tracing::info!("stopped");
    Ok(())
}

/// The variable lets an image or a unit provide a folder without touching the configuration.
fn state_dir(config: &Config) -> Option<PathBuf> {
    let provided = || std::env::var_os("REPLWATCH_STATE_DIR").filter(|path| !path.is_empty());
    config.state_dir.clone().or_else(|| provided().map(PathBuf::from))
}

impl Daemon {
    fn start(config: Config) -> Self {
        let mut recorder = Recorder::new(state_dir(&config));
        let recollection = recorder.recall(Now::read()).unwrap_or_default();
        let started = Change::DaemonStarted { version: VERSION.to_owned() };
        recorder.note(started, &format!("replwatch {VERSION} started."), Now::read());
        let (config, paging) = (Arc::new(config), Paging::default());
        let mut daemon = Self { recorder, config, clusters: Vec::new(), paging, last_reload_ok: true };
        daemon.watch_clusters(recollection);
        daemon
    }
    fn reload(&mut self, config: anyhow::Result<Config>) {
        self.last_reload_ok = config.is_ok();
        match config {
            Ok(config) => {
                if config.listen != self.config.listen {
                    tracing::warn!("a change of `listen` takes a restart");
                }
                if config.state_dir != self.config.state_dir {
                    tracing::warn!("a change of `state_dir` takes a restart");
                }
                let (listen, state_dir) = (self.config.listen, self.config.state_dir.clone());
                self.config = Arc::new(Config { listen, state_dir, ..config });
                self.watch_clusters(Recollection::default());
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

    /// Alerts and history stay with a cluster's name.
    fn watch_clusters(&mut self, Recollection { mut facts, downtime }: Recollection) {
        let mut earlier = std::mem::take(&mut self.clusters);
        for cluster in &self.config.clusters {
            let setup = Setup::new(&self.config, cluster, Mode::Daemon);
            self.clusters.push(match earlier.iter().position(|running| running.name() == cluster.name) {
                Some(index) => earlier.swap_remove(index).reconfigured(setup, self.config.clone()),
                None => {
                    let facts = facts.remove(&cluster.name).unwrap_or_default();
                    Running::start(setup, self.config.clone(), facts, downtime)
                }
            });
        }
    }

    /// What earlier daemons and twins have left: in a record that has only now been read, and in the Alertmanagers.
    fn take_over(&mut self, now: Now) {
        if let Some(Recollection { mut facts, downtime }) = self.recorder.recall(now) {
            for running in &mut self.clusters {
                let facts = facts.remove(running.name()).unwrap_or_default();
                running.learnt.restore(facts, downtime, &mut running.monitor, now);
            }
        }
        for (finding, starts_at) in self.paging.take_adopted() {
            let name = finding.labels.get(crate::base::labels::CLUSTER);
            if let Some(cluster) = self.clusters.iter_mut().find(|running| Some(running.name()) == name) {
                cluster.monitor.adopt(finding, starts_at);
            }
        }
        for finding in self.paging.take_ended_by_a_twin() {
            self.clusters.iter_mut().for_each(|cluster| cluster.monitor.end_as_a_twin_did(&finding));
        }
    }

    fn evaluate(&mut self) -> Arc<DaemonState> {
        let evaluated = Now::read();
        self.take_over(evaluated);
        let znode_reads = self
            .clusters
            .iter()
            .map(|cluster| (cluster.name().to_owned(), cluster.watch.znode_reads()))
            .collect();
        let snapshots: Vec<_> = self.clusters.iter().map(Running::snapshot).collect();
        let (stepped, mut reports, mut learnt) = (Now::read(), Vec::new(), Facts::new());
        for (running, snapshot) in self.clusters.iter_mut().zip(&snapshots) {
            let (report, transitions) = running.monitor.step(snapshot, stepped);
            transitions.iter().for_each(cluster::log);
            running.trends.record(&report.view);
            self.recorder.follow(&report, &transitions);
            let facts =
                if self.recorder.has_state_dir() { running.learnt.review(&report) } else { Vec::new() };
            learnt.insert(report.view.cluster().to_owned(), facts);
            reports.push(report);
        }
        let facts = DaemonFacts {
            last_reload_ok: self.last_reload_ok,
            alertmanagers: self.paging.health(),
            record: self.recorder.save(learnt, self.config.record, stepped),
            tasks: tokio::runtime::Handle::current().metrics().num_alive_tasks(),
            znode_reads,
        };
        let metrics = Rendered::new(&reports, &facts);
        let overviews: Vec<_> = reports.into_iter().map(|report| Overview::of(&report)).collect();
        let mut clusters = Vec::new();
        for ((running, snapshot), overview) in self.clusters.iter_mut().zip(snapshots).zip(overviews) {
            running.monitor.series_left_out = metrics.left_out;
            let (watch, monitor) = (running.watch.clone(), running.monitor.state().clone());
            let trends = running.trends.clone();
            clusters.push(ClusterState { watch, snapshot, stepped, monitor, overview, trends });
        }
        Arc::new(DaemonState {
            config: self.config.clone(),
            clusters,
            evaluated,
            last_reload_ok: self.last_reload_ok,
            alertmanagers: facts.alertmanagers,
            record: facts.record,
            metrics,
        })
    }
}
