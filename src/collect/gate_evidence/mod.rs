//! The reads that a gate makes beyond the snapshot. The snapshot says which servers there are, and how they are
//! set up. Whatever may have changed in the last second is read afresh.

mod databases;
mod holdings;
mod insert_quorum;
mod local;
mod members;
mod queries;
mod registrations;
mod servers;

use std::collections::BTreeSet;
use std::time::Duration;

use tokio::time::Instant;

use super::watch::Watch;
use crate::base::text::{some_of, table_name};
use crate::gates::evidence::{GateEvidence, Question, Unread};
use crate::gates::{self, Gate, GateAnswer, NameError, Named, ReasonKind};
use crate::model::collector::CollectorId;
use crate::model::snapshot::Snapshot;
use crate::model::view::View;

/// What a command must have sampled before it asks.
pub const BUILDS_ON: [CollectorId; 6] = [
    CollectorId::Discovery,
    CollectorId::Server,
    CollectorId::Replicas,
    CollectorId::Sessions,
    CollectorId::Settings,
    CollectorId::Origins,
];

const FIRST_PAUSE: Duration = Duration::from_millis(150);
const LONGEST_PAUSE: Duration = Duration::from_secs(1);

/// Only one call may run on a watch at a time, since the ids of its queries are fixed.
pub async fn ask(watch: &Watch, gate: Gate, servers: &[String]) -> Result<GateAnswer, NameError> {
    ask_patiently(watch, &Question::new(gate, servers), &mut |_| {}).await
}

/// `show` gets the answer of each look.
pub async fn ask_patiently(
    watch: &Watch,
    question: &Question,
    show: &mut (dyn FnMut(&GateAnswer) + Send),
) -> Result<GateAnswer, NameError> {
    let (started, mut pause) = (Instant::now(), FIRST_PAUSE);
    let mut evidence = first_look(watch, question).await?;
    // However slow the first look was, what it saw in flight gets a second.
    let (mut looks, mut took) = (1, Duration::ZERO);
    loop {
        let answer = gates::judge(&watch.setup.cluster.name, question, &evidence);
        show(&answer);
        let is_over = looks > 1 && started.elapsed() + took >= question.patience;
        if is_over || !answer.reasons.iter().any(|reason| reason.kind.may_pass()) {
            return Ok(answer);
        }
        // Servers that answer slowly are asked less often.
        tokio::time::sleep(
            pause.max(took).min(question.patience.saturating_sub(started.elapsed())).max(FIRST_PAUSE),
        )
        .await;
        let began = Instant::now();
        if answer.reasons.iter().any(|reason| reason.kind == ReasonKind::Unsent) {
            // What was flushed since is in parts that the first look did not fix.
            evidence = first_look(watch, question).await?;
        } else {
            look_again(watch, question.gate, &answer, &mut evidence).await;
        }
        (looks, took, pause) = (looks + 1, began.elapsed(), LONGEST_PAUSE.min(pause * 2));
    }
}

async fn first_look(watch: &Watch, question: &Question) -> Result<GateEvidence, NameError> {
    let (gate, snapshot) = (question.gate, watch.snapshot());
    let view = watch.view(&snapshot);
    let (named, nameless) = (Named::resolve(&view, &question.names)?, gates::nameless_servers(&view));
    let mut evidence = GateEvidence { named, ..GateEvidence::default() };
    if !evidence.named.servers.is_empty() || !evidence.named.unresolved.is_empty() {
        let all: BTreeSet<String> = snapshot.servers().map(|server| server.name().to_owned()).collect();
        let listings = servers::list(watch, all, &mut evidence).await;
        confirm_replica_names(watch, &snapshot, &nameless, &listings, &mut evidence).await?;
        servers::join(watch, &snapshot, gate, &listings, &mut evidence);
        drop(listings);
        registrations::confirm_lacking(watch, &mut evidence).await;
        // Rows move from buffers to parts, so they are read in that order.
        read_local(watch, gate, &mut evidence).await;
        holdings::read_first(watch, gate, &mut evidence).await;
        match gate {
            Gate::OkToStop => insert_quorum::read(watch, &mut evidence).await,
            Gate::OkToDrop => holdings::read_detached(watch, &mut evidence).await,
            Gate::Wait => note_unwatched(&snapshot, question, &mut evidence),
        }
        registrations::read_first(watch, &snapshot, &mut evidence).await;
        read_databases(watch, gate, &mut evidence).await;
        servers::confirm(watch, &mut evidence).await;
    }
    members::read(watch, &snapshot, question, &mut evidence).await;
    name_inner_tables(&view, &mut evidence);
    Ok(evidence)
}

fn name_inner_tables(view: &View<'_>, evidence: &mut GateEvidence) {
    let replicated = evidence.shards.iter().map(|shard| (&shard.database, &shard.table));
    let local =
        evidence.local.values().flat_map(|data| &data.tables).map(|table| (&table.database, &table.table));
    for (database, table) in
        replicated.chain(local).filter(|(database, table)| view.view_of(database, table).is_some())
    {
        evidence.titles.insert((database.clone(), table.clone()), view.table_title(database, table));
    }
}

async fn look_again(watch: &Watch, gate: Gate, answer: &GateAnswer, evidence: &mut GateEvidence) {
    let shards: Vec<usize> = (0..evidence.shards.len())
        .filter(|&index| gates::is_catching_up(gate, evidence, &evidence.shards[index]))
        .collect();
    if answer.reasons.iter().any(|reason| reason.kind == ReasonKind::Database) {
        read_databases(watch, gate, evidence).await;
    }
    registrations::read_again(watch, evidence, &shards).await;
    holdings::read_latest(watch, gate, evidence, &shards).await;
    shards.iter().for_each(|&index| evidence.shards[index].was_read_again = true);
    servers::confirm(watch, evidence).await;
}

/// Shards may use the same replica names, so the server that is meant may be one that does not answer.
async fn confirm_replica_names(
    watch: &Watch,
    snapshot: &Snapshot,
    nameless: &[&str],
    listings: &servers::Listings,
    evidence: &mut GateEvidence,
) -> Result<(), NameError> {
    if nameless.is_empty() || evidence.named.replica_names.is_empty() {
        return Ok(());
    }
    let silent = registrations::silent_names(watch, snapshot, listings).await.unwrap_or_default();
    let servers = some_of(nameless.iter().copied(), 4);
    for name in &evidence.named.replica_names {
        if silent.contains(name) {
            let message = format!(
                "several shards have a replica named {name}, and {servers} cannot be asked; give host:port"
            );
            return Err(NameError::Ambiguous(message));
        }
        if silent.len() < nameless.len() {
            evidence
                .gaps
                .insert(format!("{servers} cannot be asked, and may be named {name} too. Give host:port."));
        }
    }
    Ok(())
}

fn readable_named(evidence: &GateEvidence) -> Vec<String> {
    evidence.named.servers.iter().filter(|server| !evidence.unread.contains_key(*server)).cloned().collect()
}

async fn read_local(watch: &Watch, gate: Gate, evidence: &mut GateEvidence) {
    if gate == Gate::Wait {
        return;
    }
    for server in readable_named(evidence) {
        match local::read(watch, gate, &server).await {
            Ok(data) => _ = evidence.local.insert(server, data),
            Err(failure) => servers::give_up(evidence, server, Unread::Failed(failure)),
        }
    }
}

/// A database holds no rows of its own, so it is nothing to `ok-to-drop`.
async fn read_databases(watch: &Watch, gate: Gate, evidence: &mut GateEvidence) {
    if gate == Gate::OkToDrop {
        return;
    }
    match databases::read(watch, &readable_named(evidence)).await {
        Ok(replicas) => evidence.databases = replicas,
        Err(failure) => _ = evidence.gaps.insert(format!("Replicated databases cannot be read: {failure}.")),
    }
}

/// What `wait` would otherwise pass over: tables that load only when used, and servers that were not found.
fn note_unwatched(snapshot: &Snapshot, question: &Question, evidence: &mut GateEvidence) {
    for server in readable_named(evidence) {
        for (database, table, ()) in
            snapshot.settings.current(&server).iter().flat_map(|all| all.unloaded.each())
        {
            evidence
                .gaps
                .insert(format!("{server} has not loaded {}. Query it there.", table_name(database, table)));
        }
    }
    let discovery = snapshot.discovery.only().filter(|_| question.names.is_empty());
    if let Some(failure) =
        discovery.and_then(|reading| reading.health.failure.as_ref().or(reading.health.gap.as_ref()))
    {
        evidence.gaps.insert(format!("Not every server is known: {failure}."));
    }
}
