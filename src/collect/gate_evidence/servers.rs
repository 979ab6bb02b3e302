//! Reads each server's replicas afresh, and joins those that concern the named servers into shards.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use futures::future::join_all;
use serde::de::IgnoredAny;

use crate::base::failure::{Cause, Failure};
use crate::base::text::{count, table_name};
use crate::collect::collector::Collector;
use crate::collect::collectors::loading::Loading;
use crate::collect::collectors::replicas;
use crate::collect::watch::{Connection, Watch};
use crate::gates::Gate;
use crate::gates::evidence::{GateEvidence, ReplicaCopy, ShardCopies, Unread};
use crate::model::replica::ReplicaState;
use crate::model::snapshot::Snapshot;

/// By server.
pub type Listings = BTreeMap<String, Vec<ReplicaState>>;

const LOADING: &str = "SELECT job FROM system.asynchronous_loader WHERE status = 'PENDING' LIMIT 1";

/// Queries that run at once need different readers.
pub fn connect(watch: &Watch, reader: &str, server: &str) -> Result<Connection, Failure> {
    let connection = watch.poll(reader, server).server()?;
    connection.info.gap().map_or(Ok(connection), Err)
}

/// A server that cannot be read is put down as unread, and its copies no longer count.
pub async fn list(watch: &Watch, servers: BTreeSet<String>, evidence: &mut GateEvidence) -> Listings {
    let reads: Vec<_> = servers.iter().map(|server| list_one(watch, server)).collect();
    let (results, mut listings) = (join_all(reads).await, Listings::new());
    for (server, result) in servers.into_iter().zip(results) {
        match result {
            Ok(replicas) => _ = listings.insert(server, replicas),
            Err(unread) => give_up(evidence, server, unread),
        }
    }
    listings
}

pub fn give_up(evidence: &mut GateEvidence, server: String, unread: Unread) {
    evidence.shards.iter_mut().for_each(|shard| shard.copies.retain(|copy| copy.server != server));
    evidence.unread.insert(server, unread);
}

/// `system.replicas` waits for the tables that still load, so the loader is asked first.
async fn list_one(watch: &Watch, name: &str) -> Result<Vec<ReplicaState>, Unread> {
    let server = connect(watch, "gate", name).map_err(Unread::Failed)?;
    if server.info.schema.has_table("asynchronous_loader")
        && !server.client.rows::<IgnoredAny>(LOADING).await.map_err(Unread::Failed)?.is_empty()
    {
        return Err(Unread::Loading);
    }
    match replicas::read(&server, Some).await {
        Err(failure) if failure.code.is_some() => {
            Err(Unread::Failed(failed_table(watch, name).await.unwrap_or(failure)))
        }
        listing => listing.map_err(Unread::Failed),
    }
}

/// One such table fails `system.replicas`, with an error that quotes its definition.
async fn failed_table(watch: &Watch, server: &str) -> Option<Failure> {
    let failed = Loading.collect(watch.poll("gate", server)).await.ok()?.into_iter().next()?;
    let table = table_name(&failed.database, &failed.table);
    Some(Failure::new(Cause::Other, format!("{table} failed to load: {}", failed.error)))
}

/// Rows are lost whether or not they are watched, so `ok-to-drop` ignores the configuration's `tables`.
pub fn join(
    watch: &Watch,
    snapshot: &Snapshot,
    gate: Gate,
    listings: &Listings,
    evidence: &mut GateEvidence,
) {
    let mut shards: BTreeMap<(&str, &str), ShardCopies> = BTreeMap::new();
    for (server, replicas) in listings {
        let is_named = evidence.named.servers.contains(server);
        for state in replicas {
            let (ensemble, path) =
                (snapshot.ensemble_of(server, &state.zookeeper_name), &*state.zookeeper_path);
            let shard = shards.entry((ensemble, path)).or_default();
            if is_named || shard.copies.is_empty() {
                (shard.ensemble, shard.path) = (ensemble.to_owned(), path.to_owned());
                (shard.database, shard.table) = (state.database.to_string(), state.table.to_string());
            }
            shard.copies.push(copy_of(snapshot, server, is_named, state));
        }
    }
    let mut left_out = 0_usize;
    for mut shard in shards.into_values() {
        let is_held = shard.named().next().is_some();
        if gate != Gate::OkToDrop && !watch.setup.cluster.tables.allows(&shard.database, &shard.table) {
            left_out += usize::from(is_held);
            continue;
        }
        if gate == Gate::Wait {
            // A table of the same name is its own shard's. Listings are sorted by name.
            let name = (shard.database.as_str(), shard.table.as_str());
            let lacks = |replicas: &Vec<ReplicaState>| {
                replicas.binary_search_by(|state| (&*state.database, &*state.table).cmp(&name)).is_err()
            };
            let named =
                evidence.named.servers.iter().filter(|server| listings.get(*server).is_some_and(lacks));
            shard.lacking = named.filter_map(|server| expected_in(snapshot, &shard, server)).collect();
        }
        if is_held || !shard.lacking.is_empty() {
            evidence.shards.push(shard);
        }
    }
    if left_out > 0 {
        let tables = count(left_out, "replicated table");
        evidence
            .notes
            .insert(format!("Not checked, since the configuration's `tables` leaves them out: {tables}."));
    }
}

fn copy_of(snapshot: &Snapshot, server: &str, is_named: bool, state: &ReplicaState) -> ReplicaCopy {
    let settings =
        snapshot.settings.remembered(server).and_then(|all| all.tables.get(&state.database, &state.table));
    ReplicaCopy {
        server: server.to_owned(),
        name: state.replica_name.to_string(),
        local_name: (state.database.to_string(), state.table.to_string()),
        is_named,
        is_writable: state.is_writable(),
        has_backlog: state.queue_size > state.merges_in_queue.saturating_add(state.part_mutations_in_queue),
        is_zero_copy: settings.is_some_and(|settings| settings.is_zero_copy()),
        log_limit: settings.and_then(|settings| settings.log_limit),
        ..ReplicaCopy::default()
    }
}

/// A server that came back with an empty disk has no table to be behind in. Its shard's tables tell.
fn expected_in(snapshot: &Snapshot, shard: &ShardCopies, server: &str) -> Option<(String, String)> {
    let macro_of = |server: &str, name: &str| snapshot.server.remembered(server)?.macros.get(name);
    let name = macro_of(server, "replica")?;
    let is_sibling = |copy: &ReplicaCopy| {
        copy.server != server
            && copy.name != *name
            && macro_of(&copy.server, "shard") == macro_of(server, "shard")
    };
    shard.copies.iter().all(is_sibling).then(|| (server.to_owned(), name.clone()))
}

/// After the parts: a table that was detached or restarted meanwhile has shown none.
pub async fn confirm(watch: &Watch, evidence: &mut GateEvidence) {
    let servers = holders(evidence);
    let listings = list(watch, servers, evidence).await;
    let mut states = HashMap::new();
    for (server, replicas) in &listings {
        states
            .extend(replicas.iter().map(|state| ((server.as_str(), &*state.database, &*state.table), state)));
    }
    evidence.shards.retain_mut(|shard| {
        let mut exists = false;
        for copy in &mut shard.copies {
            let state =
                states.get(&(copy.server.as_str(), copy.local_name.0.as_str(), copy.local_name.1.as_str()));
            exists |= state.is_some();
            // One that has only just become writable had pulled nothing at the first look.
            copy.is_writable &=
                state.is_some_and(|state| *state.zookeeper_path == shard.path && state.is_writable());
        }
        exists
    });
}

pub fn holders(evidence: &GateEvidence) -> BTreeSet<String> {
    let names: BTreeSet<&String> =
        evidence.shards.iter().flat_map(|shard| &shard.copies).map(|copy| &copy.server).collect();
    names.into_iter().cloned().collect()
}
