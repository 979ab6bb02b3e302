//! `replwatch check`, which reads the clusters itself, and `replwatch status`, which asks a daemon.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use clap::{Args, Subcommand};

use super::daemon_client::DaemonAddress;
use super::inspect::{Sampled, emit, sample, watches};
use super::options::{Format, Output, Source};
use super::table_pattern::{self, Selection};
use crate::base::failure::Cause;
use crate::cluster_report::ClusterReport;
use crate::config::{Config, TablePattern};
use crate::model::definitions::Name;
use crate::outputs::overview::{Overview, Unknown};
use crate::outputs::report::{Entry, Report, narrow};
use crate::plans::lookup::tables_behind;

#[derive(Subcommand)]
pub enum CheckCommand {
    /// Run every collector once, and print the findings
    #[command(
        after_help = "Exits 2 if a finding is critical, else 3 if something could not be seen, else 1 for a warning.

Examples:
  replwatch check
  replwatch check 'shop.*' --cluster prod --deadline 30s --perfdata
  replwatch check --config replwatch.yaml --deep --format json
  replwatch check --from incident.json.gz"
    )]
    Check(CheckArguments),
    /// Print the findings of a running daemon. It reads no cluster
    #[command(
        after_help = "Exits as check does, and 3 if the daemon does not answer, is still starting or is out of date.

Examples:
  replwatch status
  replwatch status --config replwatch.yaml --perfdata
  replwatch status --url https://replwatch.example:9917 --format json"
    )]
    Status {
        #[command(flatten)]
        daemon: DaemonAddress,
        #[command(flatten)]
        output: ReportOutput,
    },
}

#[derive(Args)]
pub struct CheckArguments {
    /// A table, a database, or a pattern such as 'shop.day_*' [default: everything]
    #[arg(value_name = "PATTERN", value_parser = table_pattern::parse)]
    pattern: Option<Selection>,
    /// Only this cluster
    #[arg(long, value_name = "NAME")]
    cluster: Option<String>,
    /// Also compare every object that the replicas use with the bucket's listing
    #[arg(long)]
    deep: bool,
    /// Report what has been read after this long, such as 30s, and the rest as unseen
    #[arg(long, value_name = "DURATION", value_parser = humantime::parse_duration)]
    deadline: Option<Duration>,
    /// Check what `replwatch bundle` saved, and read no cluster
    #[arg(long, value_name = "BUNDLE", conflicts_with = "deadline")]
    from: Option<PathBuf>,
    #[command(flatten)]
    output: ReportOutput,
}

#[derive(Args)]
pub struct ReportOutput {
    #[command(flatten)]
    output: Output,
    /// Add Nagios performance data to the first line of the text
    #[arg(long)]
    perfdata: bool,
}

pub async fn run(command: CheckCommand, source: Source) -> Result<u8> {
    let (CheckCommand::Check(CheckArguments { output, .. }) | CheckCommand::Status { output, .. }) = &command;
    let (format, perfdata) = (output.output.format, output.perfdata);
    ensure!(
        !perfdata || format == Format::Text,
        "--perfdata is part of the text, so leave out --format json"
    );
    let report = match &command {
        CheckCommand::Check(arguments) => check(arguments, &source).await?,
        CheckCommand::Status { daemon, .. } => status(daemon, &source).await?,
    };
    emit(format, &report, || if perfdata { report.text_with_performance_data() } else { report.text() })?;
    Ok(report.status.exit_code())
}

/// A daemon that gives no answer is a result, since Nagios shows only stdout.
async fn status(daemon: &DaemonAddress, source: &Source) -> Result<Report> {
    let client = daemon.client(source)?;
    let why = match client.get::<Report>("/api/v1/findings", &[]).await {
        Ok(report) if report.is_of_a_daemon() => return Ok(report),
        Ok(_) => format!("the answer from {} is not that of a running daemon", client.url()),
        Err(error) => format!("{error:#}"),
    };
    Ok(Report::of_silent_daemon(why))
}

async fn check(arguments: &CheckArguments, source: &Source) -> Result<Report> {
    let pattern = arguments.pattern.as_ref();
    let Some(path) = &arguments.from else {
        return Ok(judge(read(&source.load()?.into(), arguments).await?, pattern));
    };
    let (samples, origin) =
        super::bundle::sampled(path, source, arguments.cluster.as_deref(), arguments.deep)?;
    Ok(judge(samples, pattern).replayed_from(origin))
}

/// With a pattern, the costly reads are only of the tables that it matches.
async fn read(config: &Arc<Config>, arguments: &CheckArguments) -> Result<Vec<Sampled>> {
    let start = Instant::now();
    let look = async |focus: Option<&TablePattern>| {
        let watches = watches(config, arguments.cluster.as_deref(), arguments.deep)?;
        focus.into_iter().for_each(|focus| watches.iter().for_each(|watch| watch.focus_on_matches(focus)));
        let deadline = arguments.deadline.map(|deadline| deadline.saturating_sub(start.elapsed()));
        let samples = sample(config, &watches, |_| true, deadline).await;
        anyhow::Ok((watches, samples))
    };
    let name = match &arguments.pattern {
        None => return Ok(look(None).await?.1),
        Some(Selection::Matching(pattern)) => return Ok(look(Some(pattern)).await?.1),
        Some(Selection::One(name)) => name,
    };
    let (watches, samples) = look(Some(&pattern_around(name))).await?;
    // The table behind a view or a Distributed table may have been out of focus.
    let (mut behind, mut was_in_focus) = (BTreeSet::new(), true);
    for (watch, sampled) in watches.iter().zip(&samples) {
        let names = tables_behind(&watch.view(&sampled.snapshot), name);
        was_in_focus &= names.iter().all(|(database, table)| watch.is_in_focus(database, table));
        behind.extend(names);
    }
    if was_in_focus || samples.iter().any(|sampled| sampled.cut_short) {
        return Ok(samples);
    }
    // Another cluster may have a replicated table of the name itself.
    let only = behind.first().filter(|_| behind.len() == 1 && watches.len() == 1);
    Ok(look(only.map(pattern_around).as_ref()).await?.1)
}

/// It matches this table, and few others if any.
fn pattern_around((database, table): &Name) -> TablePattern {
    TablePattern::new(&format!("{}.{table}", database.replace('.', "?")))
}

fn judge(samples: Vec<Sampled>, pattern: Option<&Selection>) -> Report {
    let (mut findings, mut overview, mut clusters) = (Vec::new(), Overview::default(), Vec::new());
    for mut sampled in samples {
        let (cut_short, mut report) = (sampled.cut_short, sampled.report());
        overview.merge(match pattern {
            Some(pattern) => narrow_to(&mut report, pattern),
            None => Overview::of(&report),
        });
        findings.extend(report.findings());
        let cluster = report.view.cluster();
        if cut_short {
            let message = "the deadline came before the second sample ended".to_owned();
            overview.unknown.push(Unknown::of_cluster(cluster, Cause::Timeout.into(), message));
        }
        clusters.push(cluster.to_owned());
    }
    // A mistyped pattern must not pass for a healthy one.
    if let Some(pattern) = pattern.filter(|_| overview.watched.tables == 0) {
        let message = format!("No watched replicated table that could be seen matches {pattern}.");
        let unmatched =
            |cluster: &String| Unknown::of_cluster(cluster, Cause::NotFound.into(), message.clone());
        overview.unknown.extend(clusters.iter().map(unmatched));
    }
    findings.sort_by(|a, b| a.order().cmp(&b.order()));
    Report::new(findings.into_iter().map(Entry::from).collect(), overview)
}

fn narrow_to(report: &mut ClusterReport<'_>, selection: &Selection) -> Overview {
    match selection {
        Selection::Matching(pattern) => narrow(report, &|database, table| pattern.matches(database, table)),
        Selection::One(name) => {
            let mut names = tables_behind(&report.view, name);
            names.push(name.clone());
            narrow(report, &|database, table| names.iter().any(|name| name.0 == database && name.1 == table))
        }
    }
}
