//! The ensembles' members: which share a host with a server, and how those of a concerned ensemble are now.

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;
use std::time::Duration;

use futures::future::join_all;
use serde::Deserialize;

use super::servers;
use crate::base::failure::{Cause, Failure};
use crate::base::row::flag;
use crate::collect::collector::Collector;
use crate::collect::collectors::members::Members;
use crate::collect::watch::Watch;
use crate::gates::evidence::{GateEvidence, Member, Question, Unread};
use crate::gates::{self, Gate};
use crate::model::snapshot::Snapshot;

/// Only a server with a Keeper inside has this metric.
const ABOUT_HOST: &str = "SELECT hostName() AS host, count() AS runs_keeper FROM system.asynchronous_metrics \
    WHERE metric = 'KeeperIsLeader'";
const LOOKUP_TIMEOUT: Duration = Duration::from_secs(2);

#[derive(Deserialize)]
struct AboutHost {
    host: String,
    #[serde(deserialize_with = "flag")]
    runs_keeper: bool,
}

/// By server, for those that had not failed before.
type Hosts = BTreeMap<String, Result<AboutHost, Failure>>;

#[derive(Default)]
struct Spellings {
    names: BTreeSet<String>,
    ips: BTreeSet<IpAddr>,
    timed_out: bool,
}

pub async fn read(watch: &Watch, snapshot: &Snapshot, question: &Question, evidence: &mut GateEvidence) {
    let member = |(ensemble, name): (&str, &str)| Member {
        ensemble: ensemble.to_owned(),
        name: name.to_owned(),
        beside: Vec::new(),
        answer: None,
    };
    evidence.members = watch.setup.members().map(member).collect();
    if question.gate != Gate::Wait {
        let hosts = read_hosts(watch, snapshot, evidence).await;
        if evidence.members.is_empty() {
            let note =
                "zookeeper.hosts is not set, so an ensemble member on the same host would go unnoticed.";
            evidence.notes.insert(note.to_owned());
        } else {
            find_neighbours(snapshot, question, &hosts, evidence).await;
        }
        note_keepers(hosts, evidence);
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
    member.answer = Some(Members.collect(watch.poll("gate", &member.name)).await);
}

async fn read_hosts(watch: &Watch, snapshot: &Snapshot, evidence: &GateEvidence) -> Hosts {
    let mut servers: Vec<String> = snapshot.servers().map(|server| server.name().to_owned()).collect();
    servers.retain(|server| !evidence.unread.contains_key(server));
    let reads: Vec<_> = servers.iter().map(|server| read_host(watch, server)).collect();
    let results = join_all(reads).await;
    servers.into_iter().zip(results).collect()
}

async fn read_host(watch: &Watch, server: &str) -> Result<AboutHost, Failure> {
    servers::connect(watch, "gate", server)?.client.row(ABOUT_HOST).await
}

/// A Keeper inside a server stops with it, and the server with the Keeper.
fn note_keepers(hosts: Hosts, evidence: &mut GateEvidence) {
    for (server, host) in hosts {
        let is_beside = |member: &Member| {
            evidence.named.members.contains(&member.name) && member.beside.contains(&server)
        };
        let (is_named, is_beside) =
            (evidence.named.servers.contains(&server), evidence.members.iter().any(is_beside));
        match host {
            Ok(host) if !host.runs_keeper => {}
            Ok(_) if is_named => _ = evidence.embedded_keepers.insert(server),
            Err(failure) if is_named => servers::give_up(evidence, server, Unread::Failed(failure)),
            Err(failure) if failure.cause == Cause::Unreachable => {}
            _ if is_beside => {
                evidence.gaps.insert(format!(
                    "The member may run inside {server}, which would stop too. Name that as well."
                ));
            }
            _ => {}
        }
    }
}

async fn find_neighbours(
    snapshot: &Snapshot,
    question: &Question,
    hosts: &Hosts,
    evidence: &mut GateEvidence,
) {
    let servers: Vec<&str> = snapshot.servers().map(|server| server.name()).collect();
    let of_servers = servers.iter().map(|server| addresses_of(snapshot, hosts, server));
    let of_members = evidence.members.iter().map(|member| vec![member.name.clone()]);
    let lookups: Vec<_> = of_servers.chain(of_members).map(spellings).collect();
    let found = join_all(lookups).await;
    let (of_servers, of_members) = found.split_at(servers.len());
    for (member, host) in evidence.members.iter_mut().zip(of_members) {
        let is_same =
            |other: &Spellings| !host.names.is_disjoint(&other.names) || !host.ips.is_disjoint(&other.ips);
        let beside = servers.iter().zip(of_servers).filter(|(_, other)| is_same(other));
        member.beside = beside.map(|(server, _)| (*server).to_owned()).collect();
    }
    let is_routable = |host: &Spellings| host.ips.iter().any(|ip| !ip.is_loopback());
    for (server, host) in servers.iter().zip(of_servers) {
        let is_placed =
            evidence.members.iter().any(|member| member.beside.iter().any(|other| other == server));
        let is_unsure =
            of_members.iter().any(|member| member.timed_out || (is_routable(member) && !is_routable(host)));
        if evidence.named.servers.contains(*server) && !question.host_stays_up && !is_placed && is_unsure {
            evidence.gaps.insert(format!(
                "DNS does not tell whether an ensemble member is on the host of {server}. \
                 If none stops, pass --host-stays-up."
            ));
        }
    }
}

/// Every address at which the server is watched, and the name that it gives its own host.
fn addresses_of(snapshot: &Snapshot, hosts: &Hosts, server: &str) -> Vec<String> {
    let identity = |name: &str| snapshot.server.remembered(name).map(|info| (&info.uuid, &info.macros));
    let own = identity(server).filter(|(uuid, _)| !uuid.is_empty());
    let names = snapshot.addresses().iter().map(|address| &address.name);
    let aliases = names.filter(|name| *name == server || (own.is_some() && identity(name) == own)).cloned();
    aliases.chain(hosts.get(server).into_iter().flatten().map(|about| format!("{}:0", about.host))).collect()
}

/// The hosts of these `host:port`s as written, and their IP addresses.
async fn spellings(addresses: Vec<String>) -> Spellings {
    let mut spellings = Spellings::default();
    for address in &addresses {
        let host = address.rsplit_once(':').map_or(address.as_str(), |(host, _)| host);
        spellings.names.insert(host.to_ascii_lowercase());
        match tokio::time::timeout(LOOKUP_TIMEOUT, tokio::net::lookup_host(address.as_str())).await {
            Ok(found) => spellings.ips.extend(found.into_iter().flatten().map(|socket| socket.ip())),
            Err(_) => spellings.timed_out = true,
        }
    }
    spellings
}
