//! `replwatch ok-to-stop`, `ok-to-drop` and `wait`.

use std::time::Duration;

use anyhow::{Result, bail};
use clap::builder::NonEmptyStringValueParser;
use clap::{Args, Subcommand};
use futures::future::join_all;
use tokio::time::Instant;

use super::inspect::{cluster_names, emit, watches};
use super::options::{Output, Source};
use crate::base::text::span;
use crate::collect::gate_evidence::{BUILDS_ON, ask_patiently};
use crate::collect::sample::Sampler;
use crate::collect::watch::Watch;
use crate::config::Config;
use crate::gates::evidence::{GateEvidence, Question};
use crate::gates::{self, Gate, GateAnswer, NameError, Named, Verdict};
use crate::model::collector::CollectorId;
use crate::model::view::View;
use crate::outputs;

/// Between the rounds of `wait`, at least.
const PAUSE: Duration = Duration::from_secs(1);
/// A replica that always trails by more than this has not caught up.
const LONGEST_PATIENCE: Duration = Duration::from_secs(60);
/// Progress that has not changed is repeated this often.
const REMINDER: Duration = Duration::from_secs(30);

#[derive(Subcommand)]
pub enum GateCommand {
    /// Can these servers be stopped now, with every row still served and quorum kept?
    #[command(after_help = "Exits 0 for yes, 2 for no, and 3 if that cannot be told.

Examples:
  replwatch ok-to-stop ch1:8123 && systemctl restart clickhouse-server
  replwatch ok-to-stop r1 r3 --format json
  replwatch ok-to-stop zk2:2181")]
    OkToStop(Removal),
    /// Can these servers' disks be thrown away, with no row lost?
    #[command(after_help = "Exits 0 for yes, 2 for no, and 3 if that cannot be told.

Examples:
  replwatch ok-to-drop ch3:8123")]
    OkToDrop(Removal),
    /// Wait until a server is up, writable and has caught up
    #[command(after_help = "Exits 0 once it has, and 2 at the deadline. Progress goes to stderr.

Examples:
  replwatch wait ch1:8123
  replwatch wait --deadline 2h")]
    Wait {
        /// Its host:port or replica name, or a member of the ensemble [default: every server]
        #[arg(value_name = "SERVER", value_parser = NonEmptyStringValueParser::new())]
        server: Option<String>,
        /// Give up after this long
        #[arg(long, value_name = "DURATION", default_value = "30m", value_parser = humantime::parse_duration)]
        deadline: Duration,
        /// Needed if the configuration has several, and SERVER does not tell which
        #[arg(long, value_name = "NAME")]
        cluster: Option<String>,
        #[command(flatten)]
        output: Output,
    },
}

#[derive(Args)]
pub struct Removal {
    /// A host:port or a replica name, or a member of the ensemble
    #[arg(value_name = "SERVER", required = true, value_parser = NonEmptyStringValueParser::new())]
    servers: Vec<String>,
    /// How long a peer is given to get what was written before the call
    #[arg(long, value_name = "DURATION", default_value = "3s", value_parser = humantime::parse_duration)]
    patience: Duration,
    /// Only ClickHouse goes, and not an ensemble member on the same host
    #[arg(long)]
    host_stays_up: bool,
    /// Needed if the configuration has several, and SERVER does not tell which
    #[arg(long, value_name = "NAME")]
    cluster: Option<String>,
    #[command(flatten)]
    output: Output,
}

pub async fn run(command: GateCommand, source: Source) -> Result<u8> {
    let config = source.load()?;
    let (answer, output) = match command {
        GateCommand::OkToStop(removal) => (ask(&config, Gate::OkToStop, &removal).await?, removal.output),
        GateCommand::OkToDrop(removal) => (ask(&config, Gate::OkToDrop, &removal).await?, removal.output),
        GateCommand::Wait { server, deadline, cluster, output } => {
            (wait(&config, cluster.as_deref(), &Vec::from_iter(server), deadline).await?, output)
        }
    };
    emit(output.format, &answer, || outputs::gates::text(&answer))?;
    Ok(answer.answer.exit_code())
}

async fn ask(config: &Config, gate: Gate, removal: &Removal) -> Result<GateAnswer> {
    let watch = cluster_of(config, removal.cluster.as_deref(), &removal.servers).await?;
    let (patience, host_stays_up) = (removal.patience, removal.host_stays_up);
    let question = Question { patience, host_stays_up, ..Question::new(gate, &removal.servers) };
    sample(&watch, &BUILDS_ON).await;
    Ok(ask_patiently(&watch, &question, &mut |_| {}).await?)
}

async fn sample(watch: &Watch, collectors: &[CollectorId]) {
    Sampler::new(watch, |collector| collectors.contains(&collector)).sample().await;
}

/// The one cluster that has these servers. A replica name may also be that of a server that does not answer.
async fn cluster_of(config: &Config, only: Option<&str>, names: &[String]) -> Result<Watch> {
    let mut watches = watches(config, only, false)?;
    if watches.len() > 1 && !names.is_empty() {
        let has = |watch: &Watch, test: fn(&View<'_>, &str) -> bool| {
            let snapshot = watch.snapshot();
            let view = watch.view(&snapshot);
            names.iter().any(|name| test(&view, name))
        };
        // A configured address needs no question to any other cluster.
        if !watches.iter().any(|watch| has(watch, gates::has_address)) {
            join_all(
                watches.iter().map(|watch| sample(watch, &[CollectorId::Discovery, CollectorId::Server])),
            )
            .await;
        }
        if watches.iter().any(|watch| has(watch, gates::has_address)) {
            watches.retain(|watch| has(watch, gates::has_address));
        } else {
            watches.retain(|watch| {
                has(watch, |view, name| gates::knows(view, name) || !gates::nameless_servers(view).is_empty())
            });
        }
    }
    match watches.pop() {
        Some(watch) if watches.is_empty() => Ok(watch),
        Some(_) => bail!("give --cluster, with one of: {}", cluster_names(config)),
        None => bail!("no cluster has a server or an ensemble member named {names:?}"),
    }
}

async fn wait(
    config: &Config,
    only: Option<&str>,
    names: &[String],
    deadline: Duration,
) -> Result<GateAnswer> {
    let started = Instant::now();
    let watch = cluster_of(config, only, names).await?;
    let (mut latest, mut shown) = (None, (String::new(), started));
    let mut show = |answer: &GateAnswer| {
        if let Some(line) = outputs::gates::progress(answer)
            && (line != shown.0 || shown.1.elapsed() >= REMINDER)
        {
            eprintln!("Waiting ({}s): {line}", started.elapsed().as_secs());
            shown = (line, Instant::now());
        }
        latest = Some(answer.clone());
    };
    let rounds = until_ready(&watch, names, &mut show);
    if let Ok(result) = tokio::time::timeout(deadline.saturating_sub(started.elapsed()), rounds).await {
        return Ok(result?);
    }
    let answer = latest.unwrap_or_else(|| {
        let (snapshot, gap) =
            (watch.snapshot(), format!("The servers were not read within {}.", span(deadline)));
        let named = Named::resolve(&watch.view(&snapshot), names).unwrap_or_default();
        let evidence = GateEvidence { named, gaps: [gap].into(), ..GateEvidence::default() };
        gates::judge(&watch.setup.cluster.name, &Question::new(Gate::Wait, names), &evidence)
    });
    Ok(GateAnswer { answer: Verdict::No, ..answer })
}

/// Each round fixes anew what must be held, so that a long catching up does not end at a goal that is as old.
async fn until_ready(
    watch: &Watch,
    names: &[String],
    show: &mut (dyn FnMut(&GateAnswer) + Send),
) -> Result<GateAnswer, NameError> {
    let mut question = Question::new(Gate::Wait, names);
    loop {
        let began = Instant::now();
        sample(watch, &BUILDS_ON).await;
        let sampling = began.elapsed();
        let answer = ask_patiently(watch, &question, show).await?;
        if answer.answer == Verdict::Yes {
            return Ok(answer);
        }
        if answer.reasons.iter().all(|reason| reason.kind.may_pass()) {
            question.patience = LONGEST_PATIENCE.min(question.patience * 2);
        }
        tokio::time::sleep(PAUSE.max(sampling * 2).min(watch.setup.interval.max(PAUSE))).await;
    }
}
