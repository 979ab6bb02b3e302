//! Whether servers that use one name for their ensemble see the same znodes.
//!
//! No table shows a server's chroot or the identity of its ensemble. The creation stamps of the top-level
//! znodes do, for a few reads a server rather than for some for each table. Two ensembles that were set up
//! in the same second can have the same stamps, so servers must also see each other's replicas.

use std::collections::BTreeMap;
use std::time::Duration;

use futures::future::join_all;

use crate::base::failure::{Cause, Failure};
use crate::base::hash::hash;
use crate::collect::collector::{Collector, server_run};
use crate::collect::watch::Poll;
use crate::config::DEFAULT_ENSEMBLE;
use crate::model::collector::CollectorId;
use crate::model::server::{EnsembleComparison, Stamps};
use crate::model::setup::Setup;
use crate::model::snapshot::Snapshot;
use crate::sources::keeper::{Route, ViaClickHouse, Znodes};

#[derive(Default)]
pub struct Origins;

impl Collector for Origins {
    type Output = EnsembleComparison;
    const ID: CollectorId = CollectorId::Origins;
    const SAMPLED_TWICE: bool = false;

    fn period(setup: &Setup, _: &str) -> Option<Duration> {
        Some(setup.slow_interval())
    }

    fn trigger(snapshot: &Snapshot, _: &str) -> u64 {
        let sessions = snapshot.sessions.each_current();
        hash(sessions.map(|(server, _, all)| (server, server_run(snapshot, server), all)).collect::<Vec<_>>())
    }

    async fn collect(&mut self, poll: Poll<'_>) -> Result<EnsembleComparison, Failure> {
        let snapshot = poll.watch.snapshot();
        let mut stamps = snapshot
            .origins
            .remembered(poll.target)
            .map(|comparison| comparison.stamps.clone())
            .unwrap_or_default();
        stamps
            .values_mut()
            .for_each(|servers| servers.retain(|server, _| snapshot.sessions.get(server).is_some()));
        let mut users: BTreeMap<&str, Vec<&str>> = BTreeMap::new();
        for (server, _, sessions) in
            snapshot.sessions.each_current().filter(|_| snapshot.sessions.0.len() > 1)
        {
            sessions
                .iter()
                .filter(|(_, up)| **up)
                .for_each(|(name, _)| users.entry(name).or_default().push(server));
        }
        let mut sightings = BTreeMap::new();
        for (name, servers) in users {
            // A replica that is dropped meanwhile must not tell servers apart.
            let seen = sight_witnesses(poll, &snapshot, name, &servers).await;
            let differ = seen.values().any(|sighting| Some(sighting) != seen.values().next());
            if differ && seen == sight_witnesses(poll, &snapshot, name, &servers).await {
                sightings.insert(name, seen);
            }
            let reads: Vec<_> = servers.iter().map(|server| read_stamps(poll, server, name)).collect();
            let (known, mut fresh) = (stamps.entry(name.to_owned()).or_default(), BTreeMap::new());
            for (server, result) in servers.iter().zip(join_all(reads).await) {
                match result {
                    Ok(read) => drop(fresh.insert(server.to_string(), read)),
                    Err(failure) if failure.cause == Cause::MissingGrant => return Err(failure),
                    // The collectors of that server report why it does not answer.
                    Err(_) => {}
                }
            }
            // After an ensemble was rebuilt, the stamps of a server that is down prove nothing.
            if fresh.iter().any(|(server, new)| known.get(server).is_some_and(|old| !same_tree(old, new))) {
                known.clear();
            }
            known.extend(fresh);
        }
        let apart = stamps
            .iter()
            .map(|(name, servers)| (name.clone(), apart(name, servers, sightings.get(name.as_str()))));
        Ok(EnsembleComparison { apart: apart.filter(|(_, servers)| !servers.is_empty()).collect(), stamps })
    }
}

/// By server, which of a few writable replicas it finds registered.
type Sightings = BTreeMap<String, Vec<bool>>;

async fn sight_witnesses(poll: Poll<'_>, snapshot: &Snapshot, name: &str, servers: &[&str]) -> Sightings {
    const WITNESSES: usize = 8;
    let witness = |server: &&str| {
        let replica = snapshot
            .replicas
            .current(server)?
            .replicas
            .iter()
            .find(|replica| replica.is_writable() && *replica.zookeeper_name == *name)?;
        Some(format!("{}/replicas/{}", replica.zookeeper_path, replica.replica_name))
    };
    let paths: Vec<String> = servers.iter().filter_map(witness).take(WITNESSES).collect();
    let reads: Vec<_> =
        servers.iter().map(|server| async { through(poll, server, name)?.get(&paths).await }).collect();
    let found = servers.iter().zip(join_all(reads).await);
    found
        .filter_map(|(server, nodes)| {
            Some((server.to_string(), nodes.ok()?.iter().map(Option::is_some).collect()))
        })
        .collect()
}

fn through(poll: Poll<'_>, server: &str, name: &str) -> Result<Znodes, Failure> {
    let gateways = poll.server_named(server)?.gateway(name).into_iter().collect();
    let via = ViaClickHouse::new(gateways, (name != DEFAULT_ENSEMBLE).then(|| name.to_owned()));
    Ok(Znodes { route: Route::ViaClickHouse(via), meter: poll.meter(name) })
}

async fn read_stamps(poll: Poll<'_>, server: &str, name: &str) -> Result<Stamps, Failure> {
    let znodes = through(poll, server, name)?;
    let mut names = znodes.children("/").await?;
    names.retain(|name| name != "zookeeper" && name != "keeper");
    let nodes = znodes.get(&names.iter().map(|name| format!("/{name}")).collect::<Vec<_>>()).await?;
    let stamped = names.into_iter().zip(nodes);
    Ok(stamped
        .filter_map(|(name, node)| node.map(|node| (name, (node.czxid, node.created_unix_millis))))
        .collect())
}

/// Top-level znodes come and go between two reads, so one in common is enough.
fn same_tree(a: &Stamps, b: &Stamps) -> bool {
    a.is_empty() || b.is_empty() || a.iter().any(|(name, stamp)| b.get(name) == Some(stamp))
}

fn apart(
    name: &str,
    servers: &BTreeMap<String, Stamps>,
    sightings: Option<&Sightings>,
) -> BTreeMap<String, String> {
    let stamped = || servers.iter().filter(|(_, stamps)| !stamps.is_empty());
    let first = stamped().next().map(|(server, _)| server);
    let sights = |server: &String| sightings.and_then(|by_server| by_server.get(server));
    let founder_of = |server, stamps| {
        let sees_the_same = |other| sights(other).zip(sights(server)).is_none_or(|(a, b)| a == b);
        stamped()
            .find(|(other, theirs)| same_tree(theirs, stamps) && sees_the_same(other))
            .map(|(other, _)| other)
    };
    let founders = stamped().filter_map(|(server, stamps)| Some((server, founder_of(server, stamps)?)));
    let others = founders.filter(|(_, founder)| Some(*founder) != first);
    others.map(|(server, founder)| (server.clone(), format!("{name}@{founder}"))).collect()
}
