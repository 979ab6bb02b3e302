//! The ensembles' members: which share a host with a server, and how those of a concerned ensemble are now.

use std::collections::BTreeSet;
use std::time::Duration;

use futures::future::join_all;
use serde::de::IgnoredAny;

use super::servers;
use crate::base::failure::Failure;
use crate::base::parse::four_letter::Answer;
use crate::collect::collector::Collector;
use crate::collect::collectors::members::Members;
use crate::collect::watch::Watch;
use crate::gates::evidence::{GateEvidence, Member, Question, Unread};
use crate::gates::{self, Gate};
use crate::model::snapshot::Snapshot;

/// Only a server with a Keeper inside has this metric.
const EMBEDDED_KEEPER: &str =
    "SELECT metric FROM system.asynchronous_metrics WHERE metric = 'KeeperIsLeader'";
const LOOKUP_TIMEOUT: Duration = Duration::from_secs(1);

pub async fn read(watch: &Watch, snapshot: &Snapshot, question: &Question, evidence: &mut GateEvidence) {
    let member = |(ensemble, name): (&str, &str)| Member {
        ensemble: ensemble.to_owned(),
        name: name.to_owned(),
        beside: Vec::new(),
        answer: None,
    };
    evidence.members = watch.setup.members().map(member).collect();
    if question.gate != Gate::Wait {
        find_embedded_keepers(watch, evidence).await;
        find_neighbours(snapshot, &mut evidence.members).await;
        if evidence.members.is_empty() {
            let note =
                "zookeeper.hosts is not set, so an ensemble member on the same host would go unnoticed.";
            evidence.notes.insert(note.to_owned());
        }
    }
    let concerned =
        evidence.members.iter().filter(|member| gates::concerns_member(question, evidence, member));
    let ensembles: BTreeSet<String> = concerned.map(|member| member.ensemble.clone()).collect();
    // The snapshot's answers may predate the stop of another member.
    let asked = evidence.members.iter_mut().filter(|member| ensembles.contains(&member.ensemble));
    let asks: Vec<_> = asked.map(|member| ask(watch, member)).collect();
    join_all(asks).await;
}

async fn ask(watch: &Watch, member: &mut Member) {
    let answer: Result<Answer, Failure> = Members.collect(watch.poll("gate", &member.name)).await;
    member.answer = Some(answer);
}

async fn find_embedded_keepers(watch: &Watch, evidence: &mut GateEvidence) {
    for server in super::readable_named(evidence) {
        match runs_keeper(watch, &server).await {
            Ok(true) => _ = evidence.embedded_keepers.insert(server),
            Ok(false) => {}
            Err(failure) => servers::give_up(evidence, server, Unread::Failed(failure)),
        }
    }
}

async fn runs_keeper(watch: &Watch, server: &str) -> Result<bool, Failure> {
    Ok(!servers::connect(watch, "gate", server)?.client.rows::<IgnoredAny>(EMBEDDED_KEEPER).await?.is_empty())
}

async fn find_neighbours(snapshot: &Snapshot, members: &mut [Member]) {
    if members.is_empty() {
        return;
    }
    let servers: Vec<&str> = snapshot.servers().map(|server| server.name()).collect();
    let addresses = servers.iter().copied().chain(members.iter().map(|member| member.name.as_str()));
    let lookups: Vec<_> = addresses.map(spellings_of_host).collect();
    let hosts = join_all(lookups).await;
    let (of_servers, of_members) = hosts.split_at(servers.len());
    for (member, host) in members.iter_mut().zip(of_members) {
        let beside = servers.iter().zip(of_servers).filter(|(_, other)| !host.is_disjoint(other));
        member.beside = beside.map(|(server, _)| (*server).to_owned()).collect();
    }
}

/// The host of `host:port` as written, and its IP addresses.
async fn spellings_of_host(address: &str) -> BTreeSet<String> {
    let written = address.rsplit_once(':').map_or(address, |(host, _)| host).to_ascii_lowercase();
    let found = tokio::time::timeout(LOOKUP_TIMEOUT, tokio::net::lookup_host(address)).await;
    found.into_iter().flatten().flatten().map(|socket| socket.ip().to_string()).chain([written]).collect()
}
