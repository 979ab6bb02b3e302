//! A task for each Alertmanager, so that one that hangs delays no other.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use tokio::sync::watch::{Receiver, Sender};
use tokio::task::JoinSet;

use crate::alerts::Alert;
use crate::base::clock::Moment;
use crate::base::failure::Failure;
use crate::base::mutex::lock;
use crate::config::{Alertmanager, Config};
use crate::outputs::alertmanager::{Client, Outbox};
use crate::outputs::state::DaemonState;
use crate::rules::finding::Finding;

/// What the tasks report back.
#[derive(Default)]
struct Reports {
    up: BTreeMap<String, bool>,
    adopted: Vec<(Finding, i64)>,
}

#[derive(Default)]
pub struct Paging {
    /// Dropping a set stops its task.
    tasks: Vec<(Alertmanager, JoinSet<()>)>,
    reports: Arc<Mutex<Reports>>,
}

impl Paging {
    /// An Alertmanager whose settings are the same keeps its task, and with it the resolutions still to repeat.
    pub fn configure(&mut self, config: &Config, published: &Sender<Arc<DaemonState>>) {
        let wanted = &config.alerts.alertmanagers;
        let before = self.tasks.len();
        self.tasks.retain(|(target, _)| wanted.contains(target));
        if self.tasks.len() < before {
            lock(&self.reports).up.clear();
        }
        for target in wanted {
            if self.tasks.iter().all(|(running, _)| running != target) {
                let mut task = JoinSet::new();
                task.spawn(page(
                    Client::new(target, config.timeout),
                    published.subscribe(),
                    self.reports.clone(),
                ));
                self.tasks.push((target.clone(), task));
            }
        }
    }

    pub fn health(&self) -> BTreeMap<String, bool> {
        lock(&self.reports).up.clone()
    }

    pub fn take_adopted(&self) -> Vec<(Finding, i64)> {
        std::mem::take(&mut lock(&self.reports).adopted)
    }
}

async fn page(
    client: Result<Client, Failure>,
    mut published: Receiver<Arc<DaemonState>>,
    reports: Arc<Mutex<Reports>>,
) {
    let client = match client {
        Ok(client) => client,
        Err(error) => return tracing::error!(%error, "cannot set up a client for an Alertmanager"),
    };
    let (mut outbox, mut has_adopted, mut adopted_at) = (Outbox::default(), false, None);
    loop {
        // The state is not held over a request: it includes the rendered metrics.
        let (config, mut alerts) = {
            let state = published.borrow_and_update();
            (
                state.config.clone(),
                state
                    .clusters
                    .iter()
                    .flat_map(|cluster| cluster.monitor.alerts.iter().cloned())
                    .collect::<Vec<_>>(),
            )
        };
        if !has_adopted && let Ok(active) = client.active_alerts().await {
            let adopted: Vec<_> = active.iter().filter_map(|alert| alert.adopted(&config)).collect();
            let is_watched = |finding: &Finding| {
                config.clusters.iter().any(|cluster| {
                    Some(cluster.name.as_str()) == finding.labels.get(crate::base::labels::CLUSTER)
                })
            };
            // They are pushed once as they are, so that the first to be found over is sent as resolved.
            let ours = adopted.iter().filter(|(finding, _)| is_watched(finding));
            alerts.extend(
                ours.map(|(finding, starts_at)| Arc::new(Alert::adopted(finding.clone(), *starts_at))),
            );
            lock(&reports).adopted.extend(adopted);
            (has_adopted, adopted_at) = (true, Some(Moment::now()));
        }
        if let Some(result) = outbox.push(&client, &config, &alerts).await {
            let (alertmanager, was_up) =
                (&client.label, lock(&reports).up.insert(client.label.clone(), result.is_ok()));
            match result {
                Err(error) if was_up != Some(false) => {
                    tracing::warn!(alertmanager, %error, "pushing alerts is failing")
                }
                Ok(()) if was_up == Some(false) => tracing::info!(alertmanager, "pushing alerts recovered"),
                _ => {}
            }
        }
        // A state from before the hand-over lacks the adopted alerts, and pushing it would resolve them.
        if let Some(at) = adopted_at.take() {
            let _ = published.wait_for(|state| state.evaluated.moment > at).await;
        } else {
            let _ = tokio::time::timeout(config.alerts.resend_interval / 4, published.changed()).await;
        }
    }
}
