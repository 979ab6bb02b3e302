//! `history` and `health`, which ask a running daemon.

use anyhow::{Result, ensure};
use clap::{Args, Subcommand, ValueEnum};

use super::daemon_client::DaemonAddress;
use super::options::Source;
use super::table_pattern::{self, Selection};
use crate::base::clock::Now;
use crate::outputs::history::excerpt::Excerpt;
use crate::outputs::history::filter::{Filter, Tables};
use crate::outputs::history::time::Time;
use crate::outputs::history::{markdown, text};
use crate::record::MAX_EVENTS;
use crate::record::state::EventList;

#[derive(Subcommand)]
pub enum HistoryCommand {
    /// Show what a running daemon has on record: incidents, each cause with its symptoms, and restarts
    #[command(after_help = "Examples:
  replwatch history --config replwatch.yaml --since 24h
  replwatch history shop.orders --url https://ops.example.com/replwatch
  replwatch history --since '2026-01-31 14:00' --until '2026-01-31 16:00' --format markdown")]
    History(Box<HistoryArguments>),
    /// Exit 0 if a daemon answers and 1 if not, for container health checks
    #[command(after_help = "Examples:
  replwatch health --config replwatch.yaml
  replwatch health --url http://127.0.0.1:9917")]
    Health(Box<DaemonAddress>),
}

#[derive(Args)]
pub struct HistoryArguments {
    /// A table, a database, or a pattern such as 'shop.day_*' [default: everything]
    #[arg(value_name = "PATTERN", value_parser = table_pattern::parse)]
    pattern: Option<Selection>,
    /// From so long ago, such as 24h, or from a time in UTC, such as '2026-01-31 14:00'
    #[arg(long, value_name = "TIME", value_parser = parse_time)]
    since: Option<Time>,
    /// Up to this time, written like --since
    #[arg(long, value_name = "TIME", value_parser = parse_time)]
    until: Option<Time>,
    /// Only this cluster
    #[arg(long, value_name = "NAME")]
    cluster: Option<String>,
    /// Only what concerns this server: its host:port, or its replica's name
    #[arg(long, value_name = "SERVER")]
    server: Option<String>,
    /// How the result is written, to stdout
    #[arg(long, value_enum, default_value_t)]
    format: HistoryFormat,
    #[command(flatten)]
    daemon: DaemonAddress,
}

#[derive(Clone, Copy, Default, ValueEnum)]
enum HistoryFormat {
    #[default]
    Text,
    Json,
    /// A timeline for a post-mortem
    #[value(alias = "md")]
    Markdown,
}

pub async fn run(command: HistoryCommand, source: Source) -> Result<u8> {
    match command {
        HistoryCommand::History(arguments) => history(*arguments, &source).await,
        HistoryCommand::Health(daemon) => health(&daemon, &source).await,
    }
}

async fn history(arguments: HistoryArguments, source: &Source) -> Result<u8> {
    let HistoryArguments { pattern, since, until, cluster, server, format, daemon } = arguments;
    ensure!(since.zip(until).is_none_or(|(since, until)| since <= until), "--since is later than --until");
    let tables = pattern.map(|pattern| match pattern {
        Selection::One((database, table)) => Tables::Named { database, table },
        Selection::Matching(pattern) => Tables::Matching(pattern),
    });
    let filter = Filter { since, until, cluster, server, tables };
    // All of it, since an incident's cause may lie outside the filter.
    let everything = [("limit", MAX_EVENTS.to_string())];
    let list: EventList = daemon.client(source)?.get("/api/v1/events", &everything).await?;
    let excerpt = Excerpt::new(&list.events, &list.record, &filter, now());
    super::print(&match format {
        HistoryFormat::Text => text::render(&excerpt),
        HistoryFormat::Json => serde_json::to_string_pretty(&excerpt.json())? + "\n",
        HistoryFormat::Markdown => markdown::render(&excerpt),
    })?;
    Ok(0)
}

/// 1 on failure, which is what Docker expects.
async fn health(daemon: &DaemonAddress, source: &Source) -> Result<u8> {
    let client = daemon.client(source)?;
    let answer = client.probe().await;
    Ok(answer
        .map_err(|error| eprintln!("replwatch: not healthy: {}: {error:#}", client.url()))
        .is_err()
        .into())
}

fn parse_time(text: &str) -> Result<Time, String> {
    Time::parse(text, now())
}

fn now() -> Time {
    Time(Now::read().unix_millis)
}
