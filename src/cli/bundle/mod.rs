//! `replwatch bundle`, and opening a bundle for `check --from` and `explain --from`.

#[cfg(test)]
mod tests;

use std::collections::BTreeSet;
use std::io::{IsTerminal, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use clap::Subcommand;
use futures::future::join_all;

use super::inspect::{Sampled, sample, watches};
use super::options::Source;
use crate::base::clock::Now;
use crate::base::text::{bytes, count, printable};
use crate::bundle::{Bundle, Capture, ClusterSettings, Origin, Settings, SourceFlag, TimedSnapshot, file};
use crate::collect::watch::Watch;
use crate::collect::{catalog, evidence};
use crate::config::{Config, TablePattern};
use crate::model::collector::CollectorId;
use crate::model::setup::{Mode, Setup};
use crate::plans::incident;
use crate::plans::reach::Reach;

#[derive(Subcommand)]
pub enum BundleCommand {
    /// Save what `check` and `explain` read, to ask them later or elsewhere with --from
    #[command(after_help = "A bundle holds names, counts and states, but no password and no row.

Examples:
  replwatch bundle --output incident.json.gz
  replwatch check --from incident.json.gz
  replwatch explain shop.orders --from incident.json.gz")]
    Bundle {
        /// Where to save it, or - for stdout. Only an earlier bundle is replaced
        #[arg(long, value_name = "FILE")]
        output: PathBuf,
        /// Only this cluster
        #[arg(long, value_name = "NAME")]
        cluster: Option<String>,
        /// Also compare every object that the replicas use with the bucket's listing
        #[arg(long)]
        deep: bool,
        /// Leave out the parts and logs of healthy tables, which take long to read if there are many
        #[arg(long)]
        quick: bool,
    },
}

pub async fn run(command: BundleCommand, source: Source) -> Result<u8> {
    let BundleCommand::Bundle { output, cluster, deep, quick } = command;
    let config = Arc::new(source.load()?);
    let is_for_stdout = output == Path::new("-");
    if is_for_stdout {
        ensure!(!std::io::stdout().is_terminal(), "a bundle is not text; redirect it, or name a file");
    } else {
        file::check_destination(&output)?;
    }
    // It looks as closely as any `explain` does, and leaves only the listing of buckets to `--deep`.
    let watches = watches(&config, cluster.as_deref(), true)?;
    watches.iter().for_each(|watch| watch.focus_on_matches(&TablePattern::new("*")));
    let samples =
        sample(&config, &watches, |collector| deep || collector != CollectorId::DataScan, None).await;
    let now = Now::read();
    let captures = watches.iter().zip(samples).map(|(watch, sampled)| capture(watch, sampled, now, quick));
    let clusters = join_all(captures).await;
    watches.iter().for_each(|watch| watch.progress.finish_and_clear());
    let (clusters, notes): (Vec<_>, Vec<_>) =
        clusters.into_iter().collect::<Result<Vec<_>>>()?.into_iter().unzip();
    let (origin, source_flags) = (Origin::at(now), source_flags(&config, source.config.as_deref()));
    let bundle = Bundle { origin, source_flags, is_deep: deep, settings: Settings::of(&config), clusters };
    let content = file::encode(&bundle)?;
    if is_for_stdout {
        let mut stdout = std::io::stdout();
        stdout.write_all(&content).and_then(|()| stdout.flush()).context("cannot write the bundle")?;
    } else {
        file::write(&output, &content)?;
    }
    let name = if is_for_stdout { "the bundle".to_owned() } else { printable(&output.to_string_lossy()) };
    eprintln!("Saved {name} ({}).\n{}", bytes(content.len() as u64), notes.join("\n"));
    Ok(0)
}

/// With a line on what it holds.
async fn capture(watch: &Watch, mut sampled: Sampled, now: Now, quick: bool) -> Result<(Capture, String)> {
    let (first, last) = (sampled.first.take(), TimedSnapshot { at: now, snapshot: sampled.snapshot.clone() });
    sampled.at = Some(now);
    let report = sampled.report();
    let reach = Reach::new(&report, None, None);
    // Those in trouble go first, while the snapshot is fresh.
    let mut tables = incident::troubled(&reach, |_| false);
    if !quick {
        let troubled: BTreeSet<_> = tables.iter().map(|table| table.key()).collect();
        tables.extend(report.view.tables.iter().filter(|table| !troubled.contains(&table.key())));
    }
    watch.progress.reset();
    watch.progress.set_length(tables.len() as u64);
    watch.progress.set_message("Reading the tables' parts and logs");
    watch.progress.enable_steady_tick(Duration::from_millis(150));
    let catalogs = catalog::gather(watch, &report).await;
    let evidence = evidence::gather_in_full(watch, &tables).await;
    let plans = [
        incident::of_all(&reach, &catalogs, &evidence),
        incident::of_table(&report, &tables, &catalogs, &evidence),
    ];

    let cluster = &watch.setup.cluster;
    let mut capture = Capture { settings: ClusterSettings::of(cluster), first, last, catalogs, evidence };
    let has_definitions = capture.redact(cluster, &plans)?;
    let servers = &report.view.servers;
    let mut note = format!(
        "{}: {} of {} answered, {}.",
        printable(&cluster.name),
        servers.iter().filter(|server| server.info().is_some()).count(),
        count(servers.len(), "server"),
        count(report.findings().len(), "finding")
    );
    if has_definitions {
        note += " A plan creates tables or views again, so their definitions are in the bundle as written.";
    }
    Ok((capture, note))
}

/// What tells another command to read the same clusters. `file` is where `config` came from, if from a file.
pub(super) fn source_flags(config: &Config, file: Option<&Path>) -> Vec<(SourceFlag, String)> {
    let urls = config.clusters.iter().flat_map(|cluster| &cluster.clickhouse.urls);
    match file {
        Some(file) => vec![(SourceFlag::Config, file.to_string_lossy().into_owned())],
        None => urls.map(|url| (SourceFlag::ClickHouse, url.as_configured.clone())).collect(),
    }
}

/// Keeps only the named cluster, if one is.
pub(super) fn open(path: &Path, source: &Source, cluster: Option<&str>) -> Result<Bundle> {
    if source.config.is_some() || !source.clickhouse.is_empty() {
        eprintln!(
            "replwatch: --config and --clickhouse are ignored with --from: a bundle has its own settings"
        );
    }
    let mut bundle = file::read(path)?;
    let names = cluster_names(&bundle);
    bundle.clusters.retain(|capture| cluster.is_none_or(|name| name == capture.settings.name));
    ensure!(
        !bundle.clusters.is_empty(),
        "no cluster is named {:?}; there are: {names}",
        cluster.unwrap_or_default()
    );
    Ok(bundle)
}

pub(super) fn cluster_names(bundle: &Bundle) -> String {
    let names: Vec<_> = bundle.clusters.iter().map(|capture| printable(&capture.settings.name)).collect();
    names.join(", ")
}

/// The cluster as it was sampled, with the clock stopped at that time.
pub(super) fn replay(bundle: &Bundle, capture: &Capture) -> Sampled {
    let config = Arc::new(bundle.settings.config());
    let setup = Setup::new(&config, &capture.settings.cluster(), Mode::Command { deep: bundle.is_deep });
    Sampled::replayed(setup, config, capture.first.as_ref(), &capture.last)
}

/// For `check --from`, in place of `sample`.
pub(super) fn sampled(
    path: &Path,
    source: &Source,
    cluster: Option<&str>,
    deep: bool,
) -> Result<(Vec<Sampled>, Origin)> {
    let bundle = open(path, source, cluster)?;
    let lacks_listing =
        !bundle.is_deep && bundle.clusters.iter().any(|capture| capture.settings.has_bucket());
    ensure!(
        !(deep && lacks_listing),
        "the bundle was made without --deep, so it has no listing of the bucket"
    );
    Ok((bundle.clusters.iter().map(|capture| replay(&bundle, capture)).collect(), bundle.origin))
}
