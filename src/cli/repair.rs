//! `replwatch repair`: joins the executor to the diagnosis that `explain` uses.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use anyhow::{Context, Result, bail};

use super::arguments::RepairArguments;
use super::explain::{NoSuchServer, Scope, Survey, survey};
use super::inspect::{cluster_names, emit, watches};
use super::table_pattern::Selection;
use crate::base::text::{printable, table_name};
use crate::collect::sample::Sampler;
use crate::collect::watch::Watch;
use crate::config::{self, Config};
use crate::model::collector::CollectorId;
use crate::model::server::Address;
use crate::repair::{Diagnosis, Examiner, Identity, Request, default_path, say};

pub async fn repair(config: Arc<Config>, arguments: RepairArguments) -> Result<u8> {
    let RepairArguments { pattern, server, cluster, shard, yes, accept, journal, abandon, zookeeper, output } =
        arguments;
    let Ok([watch]) = <[Watch; 1]>::try_from(watches(&config, cluster.as_deref(), false)?) else {
        bail!("name one of the clusters with --cluster: {}", printable(&cluster_names(&config)))
    };
    // Not left to clap, whose error would quote a value that may hold a password.
    let zookeeper =
        zookeeper.as_deref().map(config::ensemble_from_flag).transpose().context("--zookeeper")?;
    let (cluster, scope) =
        (&watch.setup.cluster, Scope { selection: pattern, server, shard, ..Scope::default() });
    let identity = Identity { cluster: cluster.name.clone(), scope: in_words(&scope) };
    let journal = journal.map_or_else(|| default_path(cluster, &identity.scope), Ok)?;
    let request =
        Request { cluster, timeout: config.timeout, identity, journal, yes, accept, abandon, zookeeper };
    let report = crate::repair::repair(
        &request,
        &Surveyor { config: &config, watch: &watch, scope, has_begun: false.into() },
    )
    .await?;
    // The exit code says what became of the cluster, even if nobody reads the result.
    if let Err(error) = emit(output.format, &report, || report.text()) {
        tracing::error!("{error:#}");
    }
    Ok(report.exit_code())
}

/// Journals record it, so it must not change.
fn in_words(scope: &Scope) -> String {
    let tables = match &scope.selection {
        None => "every table".to_owned(),
        Some(Selection::One((database, table))) => table_name(database, table),
        Some(Selection::Matching(pattern)) => printable(&pattern.to_string()),
    };
    let tables = tables + &scope.shard.map(|number| format!(", shard {number}")).unwrap_or_default();
    match &scope.server {
        Some(server) => format!("{tables} of {}", printable(server)),
        None => tables,
    }
}

struct Surveyor<'a> {
    config: &'a Arc<Config>,
    watch: &'a Watch,
    scope: Scope,
    /// It has diagnosed, or resumed a plan. From then on, a server that is unknown has been retired.
    has_begun: AtomicBool,
}

impl Examiner for Surveyor<'_> {
    async fn diagnose(&self, suspects: Vec<String>) -> Result<Diagnosis> {
        let scope = Scope { suspects, ..self.scope.clone() };
        let mut has_begun = self.has_begun.swap(true, Relaxed);
        let cluster = Some(self.watch.setup.cluster.name.as_str());
        let mut found = survey(self.config, cluster, &scope).await;
        // A retired server stays listed until somebody edits a configuration, and cannot be seen meanwhile.
        let has_only_doubts = |found: &Survey| {
            !found.unknown.is_empty() && found.explanation.shards.iter().all(|entry| entry.healthy)
        };
        if found.as_ref().map_or(has_begun, has_only_doubts) {
            let without = super::explain::retired_servers(self.config, cluster, &self.scope).await?;
            if !without.is_empty() {
                let names = printable(&without.join(", "));
                say(&format!("Down, with no replica left, and so not counted: {names}."));
                has_begun = true;
                found = survey(self.config, cluster, &Scope { without, ..scope }).await;
            }
        }
        match found {
            Ok(Survey { explanation, addresses, unknown }) => {
                Ok(Diagnosis { entries: explanation.shards, addresses, unknown })
            }
            Err(error) if has_begun && error.is::<NoSuchServer>() => {
                Ok(Diagnosis { entries: Vec::new(), addresses: self.addresses().await?, unknown: Vec::new() })
            }
            Err(error) => Err(error),
        }
    }

    async fn addresses(&self) -> Result<Vec<Address>> {
        self.has_begun.store(true, Relaxed);
        let mut sampler = Sampler::new(self.watch, |collector| collector == CollectorId::Discovery);
        sampler.sample().await;
        Ok(sampler.snapshot().addresses().to_vec())
    }
}
