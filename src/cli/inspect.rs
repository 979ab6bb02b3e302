//! The commands that look at clusters once: `check`, `explain`, `locks` and `doctor`.

use std::time::Duration;

use anyhow::{Result, bail, ensure};
use futures::future::join_all;
use indicatif::{ProgressBar, ProgressStyle};
use serde::Serialize;

use super::arguments::Format;
use crate::collectors::{Scope, Stage};
use crate::config::Config;
use crate::history::History;
use crate::outputs::locks::LockList;
use crate::outputs::report::{Entry, Report, Status, Watched};
use crate::sample::Sampler;
use crate::scheduler::About;
use crate::snapshot::Snapshot;
use crate::text::table_name;
use crate::watch::{Mode, Setup, Watch};
use crate::{doctor, explain, outputs, rules};

fn emit(format: Format, value: &impl Serialize, text: impl FnOnce() -> String) -> Result<()> {
    super::print(&match format {
        Format::Text => text(),
        Format::Json => serde_json::to_string_pretty(value)? + "\n",
    })
}

/// The named cluster, or all of them.
fn watches(config: &Config, only: Option<&str>, deep: bool) -> Result<Vec<Watch>> {
    // It draws only on a terminal.
    let progress =
        ProgressBar::new(0).with_style(ProgressStyle::with_template("{spinner} {bar:20} {wide_msg}")?);
    let clusters = config.clusters.iter().filter(|cluster| only.is_none_or(|name| name == cluster.name));
    let watch = |cluster| {
        let mut watch = Watch::new(Setup::new(config, cluster, Mode::Command { deep }), Snapshot::default());
        watch.progress = progress.clone();
        watch
    };
    let watches: Vec<_> = clusters.map(watch).collect();
    ensure!(
        !watches.is_empty(),
        "no cluster is named {:?}; there are: {}",
        only.unwrap_or_default(),
        cluster_names(config)
    );
    Ok(watches)
}

fn cluster_names(config: &Config) -> String {
    config.clusters.iter().map(|cluster| cluster.name.as_str()).collect::<Vec<_>>().join(", ")
}

struct Sampled {
    history: History,
    cut_short: bool,
}

/// Samples every cluster at once.
async fn sample(
    watches: &[Watch],
    wanted: impl Fn(&About) -> bool,
    deadline: Option<Duration>,
) -> Vec<Sampled> {
    let run = async |watch: &Watch| {
        watch.progress.enable_steady_tick(Duration::from_millis(150));
        let mut sampler = Sampler::new(watch, &wanted);
        let cut_short =
            tokio::time::timeout(deadline.unwrap_or(Duration::MAX), sampler.twice()).await.is_err();
        if cut_short {
            sampler.fold();
        }
        Sampled { history: sampler.history, cut_short }
    };
    let sampled = join_all(watches.iter().map(&run)).await;
    watches.iter().for_each(|watch| watch.progress.finish_and_clear());
    sampled
}

pub async fn check(config: &Config, deep: bool, deadline: Option<Duration>, format: Format) -> Result<u8> {
    let watches = watches(config, None, deep)?;
    let (mut findings, mut unseen, mut watched) = (Vec::new(), Vec::new(), Watched::default());
    for (watch, Sampled { history, cut_short }) in
        watches.iter().zip(sample(&watches, |_| true, deadline).await)
    {
        let snapshot = watch.snapshot();
        let view = watch.view(&snapshot);
        findings.extend(rules::evaluate(&view, &history, &config.alerts.rules).findings);
        unseen.extend(view.unseen());
        unseen.extend(
            cut_short.then(|| view.too_early("the deadline came before the second sample ended".to_owned())),
        );
        let mut loading = view.replicas().filter(|(table, it)| rules::may_be_loading(&history, table, it));
        unseen.extend(loading.next().map(|(table, replica)| {
            view.too_early(format!(
                "{} is read-only on {}, whose server may still be loading",
                table.title(),
                replica.name
            ))
        }));
        watched.add(&view);
    }
    findings.sort_by(|a, b| a.order().cmp(&b.order()));
    let report = Report::new(findings.iter().map(Entry::from).collect(), unseen, watched);
    emit(format, &report, || report.text())?;
    Ok(report.status.exit_code())
}

pub async fn explain(
    config: &Config,
    cluster: Option<&str>,
    table: &(String, String),
    shard: Option<u32>,
    format: Format,
) -> Result<()> {
    let watches = watches(config, cluster, false)?;
    let [watch] = watches.as_slice() else {
        bail!("name one of the clusters with --cluster: {}", cluster_names(config))
    };
    watch.focus_on(table);
    let wanted = |about: &About| !["ddl", "databases"].contains(&about.name);
    let history = sample(&watches, wanted, None).await.pop().map(|it| it.history).unwrap_or_default();
    let explanation = explain::explain(watch, &history, &table.0, &table.1, shard).await?;
    emit(format, &explanation, || outputs::explanation::text(&explanation))
}

pub async fn locks(
    config: &Config,
    cluster: Option<&str>,
    table: Option<&(String, String)>,
    format: Format,
) -> Result<u8> {
    let mut watches = watches(config, cluster, false)?;
    watches.iter_mut().for_each(|watch| watch.lists_every_lock = true);
    table.into_iter().for_each(|table| watches.iter().for_each(|watch| watch.focus_on(table)));
    let needed = ["replicas", "topology", "sessions", "settings", "origins", "locks"];
    let wanted = |about: &About| {
        needed.contains(&about.name) || about.stage == Stage::Discovery || about.scope == Scope::Address
    };
    let (mut list, mut exists) = (LockList::default(), table.is_none());
    for (watch, Sampled { history, .. }) in watches.iter().zip(sample(&watches, wanted, None).await) {
        let snapshot = watch.snapshot();
        let view = watch.view(&snapshot);
        exists |= table.is_some_and(|(database, name)| !view.shards_of(database, name).is_empty());
        list.add(&view, &history, |locks| {
            table.is_none_or(|(database, name)| (database, name) == (&locks.database, &locks.table))
        });
    }
    if let Some((database, name)) = table.filter(|_| !exists && list.status() != Status::Unknown) {
        bail!("no watched server has a replicated table {}", table_name(database, name));
    }
    emit(format, &list, || list.text())?;
    Ok(list.status().exit_code())
}

pub async fn doctor(config: &Config, format: Format) -> Result<u8> {
    let watches = watches(config, None, false)?;
    let mut checks = Vec::new();
    for (watch, Sampled { history, .. }) in watches.iter().zip(sample(&watches, |_| true, None).await) {
        checks.extend(doctor::examine(watch, &history).await);
    }
    checks.extend(doctor::examine_alertmanagers(config).await);
    emit(format, &serde_json::json!({ "checks": checks }), || doctor::text(&checks))?;
    let failed = checks.iter().any(|check| check.status == doctor::Status::Failed);
    Ok(if failed { Status::Unknown } else { Status::Ok }.exit_code())
}
