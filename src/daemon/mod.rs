//! `replwatch run`: keeps the collectors running, evaluates on a timer, and publishes the result.

mod cluster;
mod paging;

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
use crate::web;

struct Daemon {
    config: Arc<Config>,
    clusters: Vec<Running>,
    paging: Paging,
    last_reload_ok: bool,
}

/// Runs until SIGTERM or SIGINT. It resolves nothing on the way out: the next process adopts the alerts.
pub async fn run(config: Config, reload: impl Fn() -> anyhow::Result<Config>) -> anyhow::Result<()> {
    let (mut hangup, mut terminate) = (signal(SignalKind::hangup())?, signal(SignalKind::terminate())?);
    let mut interrupt = signal(SignalKind::interrupt())?;
    let listener = tokio::net::TcpListener::bind(config.listen).await;
    let listener = listener.with_context(|| format!("cannot listen on {}", config.listen))?;
    tracing::info!(version = env!("CARGO_PKG_VERSION"), listen = %listener.local_addr()?, "started");

    let config = Arc::new(config);
    let mut daemon = Daemon { config, clusters: Vec::new(), paging: Paging::default(), last_reload_ok: true };
    daemon.watch_clusters();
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
    tracing::info!("stopped");
    Ok(())
}

impl Daemon {
    fn reload(&mut self, config: anyhow::Result<Config>) {
        self.last_reload_ok = config.is_ok();
        match config {
            Ok(config) => {
                if config.listen != self.config.listen {
                    tracing::warn!("a change of `listen` takes a restart");
                }
                self.config = Arc::new(Config { listen: self.config.listen, ..config });
                self.watch_clusters();
                tracing::info!("reloaded the configuration");
            }
            Err(error) => {
                tracing::error!(error = format!("{error:#}"), "reload failed, so the old configuration stays")
            }
        }
    }

    /// Alerts and history stay with a cluster's name.
    fn watch_clusters(&mut self) {
        let mut earlier = std::mem::take(&mut self.clusters);
        for cluster in &self.config.clusters {
            let setup = Setup::new(&self.config, cluster, Mode::Daemon);
            self.clusters.push(match earlier.iter().position(|running| running.name() == cluster.name) {
                Some(index) => earlier.swap_remove(index).reconfigured(setup, self.config.clone()),
                None => Running::start(setup, self.config.clone()),
            });
        }
    }

    fn evaluate(&mut self) -> Arc<DaemonState> {
        let evaluated = Now::read();
        for (finding, starts_at) in self.paging.take_adopted() {
            let name = finding.labels.get(crate::base::labels::CLUSTER);
            if let Some(cluster) = self.clusters.iter_mut().find(|running| Some(running.name()) == name) {
                cluster.monitor.adopt(finding, starts_at);
            }
        }
        for finding in self.paging.take_ended_by_a_twin() {
            self.clusters.iter_mut().for_each(|cluster| cluster.monitor.end_as_a_twin_did(&finding));
        }
        let facts = DaemonFacts {
            last_reload_ok: self.last_reload_ok,
            alertmanagers: self.paging.health(),
            tasks: tokio::runtime::Handle::current().metrics().num_alive_tasks(),
            znode_reads: self
                .clusters
                .iter()
                .map(|cluster| (cluster.name().to_owned(), cluster.watch.znode_reads()))
                .collect(),
        };
        let snapshots: Vec<_> = self.clusters.iter().map(Running::snapshot).collect();
        let (stepped, mut reports) = (Now::read(), Vec::new());
        for (running, snapshot) in self.clusters.iter_mut().zip(&snapshots) {
            let (report, transitions) = running.monitor.step(snapshot, stepped);
            transitions.iter().for_each(cluster::log);
            reports.push(report);
        }
        let metrics = Rendered::new(&reports, &facts);
        let overviews: Vec<_> = reports.into_iter().map(|report| Overview::of(&report)).collect();
        let mut clusters = Vec::new();
        for ((running, snapshot), overview) in self.clusters.iter_mut().zip(snapshots).zip(overviews) {
            running.monitor.series_left_out = metrics.left_out;
            let (watch, monitor) = (running.watch.clone(), running.monitor.state().clone());
            clusters.push(ClusterState { watch, snapshot, stepped, monitor, overview });
        }
        Arc::new(DaemonState {
            config: self.config.clone(),
            clusters,
            evaluated,
            last_reload_ok: self.last_reload_ok,
            metrics,
        })
    }
}
