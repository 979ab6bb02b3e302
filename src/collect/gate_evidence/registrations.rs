//! What ZooKeeper says of the replicas. A gate spends about half a second of the read budget on it.
//!
//! A writable replica is active, pulled the log before it became writable, and cannot be marked lost by ClickHouse.
//! So the shards that do not fit are judged by their servers' word and by their parts.

use std::collections::{BTreeMap, BTreeSet};

use super::servers::Listings;
use crate::base::failure::{Failure, within};
use crate::collect::watch::Watch;
use crate::gates::evidence::{GateEvidence, Registration, ShardCopies};
use crate::model::snapshot::Snapshot;
use crate::sources::keeper::{Route, Znode, Znodes};

const LEAVES: [&str; 3] = ["is_active", "is_lost", "log_pointer"];
/// `system.zookeeper` reads all of a replica's znodes to show any.
const READS_THROUGH_CLICKHOUSE: usize = 20;

type Registered = BTreeMap<String, Registration>;

pub async fn read_first(watch: &Watch, snapshot: &Snapshot, evidence: &mut GateEvidence) {
    let mut shards = Vec::from_iter(0..evidence.shards.len());
    shards.sort_by_key(|&index| std::cmp::Reverse(doubt(snapshot, &evidence.shards[index])));
    read(watch, evidence, shards).await;
    for shard in &mut evidence.shards {
        let pointers = shard.registered.iter().flatten().map(|(_, registration)| registration.log_pointer);
        shard.log_end = pointers.max().unwrap_or(0);
    }
}

/// Keeps only the servers that are registered in a table that they lack. This is one read a table, and none is skipped.
pub async fn confirm_lacking(watch: &Watch, evidence: &mut GateEvidence) {
    let mut by_ensemble: BTreeMap<String, Vec<&mut ShardCopies>> = BTreeMap::new();
    for shard in evidence.shards.iter_mut().filter(|shard| !shard.lacking.is_empty()) {
        by_ensemble.entry(shard.ensemble.clone()).or_default().push(shard);
    }
    for (ensemble, shards) in by_ensemble {
        let paths: Vec<String> = shards.iter().map(|shard| format!("{}/replicas", shard.path)).collect();
        let listed = watch.poll("gate-znodes", &ensemble).urgent_znodes(&ensemble).list(&paths).await;
        if let Err(failure) = &listed {
            evidence.gaps.insert(format!("Ensemble {ensemble} cannot be read: {failure}."));
        }
        let mut lists = listed.into_iter().flatten();
        for shard in shards {
            let registered = lists.next().unwrap_or_default();
            shard.lacking.retain(|(_, name)| registered.contains(name));
        }
    }
    evidence.shards.retain(|shard| shard.named().next().is_some() || !shard.lacking.is_empty());
}

/// Of those shards in which a replica had yet to pull the log.
pub async fn read_again(watch: &Watch, evidence: &mut GateEvidence, shards: &[usize]) {
    let lags = |index: &usize| {
        let shard = &evidence.shards[*index];
        shard
            .copies
            .iter()
            .filter_map(|copy| shard.registration(copy))
            .any(|own| own.log_pointer < shard.log_end)
    };
    let shards = shards.iter().copied().filter(lags).collect();
    read(watch, evidence, shards).await;
}

fn doubt(snapshot: &Snapshot, shard: &ShardCopies) -> [bool; 4] {
    let known =
        snapshot.znodes.remembered(&shard.ensemble).and_then(|read| read.tables.get(shard.path.as_str()));
    [
        known.is_some_and(|table| table.replicas.iter().any(|replica| replica.is_lost)),
        shard.copies.iter().filter(|copy| copy.is_writable).count() < 2,
        !shard.insert_quorums.is_empty(),
        !shard.partitions.is_empty(),
    ]
}

async fn read(watch: &Watch, evidence: &mut GateEvidence, shards: Vec<usize>) {
    let mut by_ensemble: BTreeMap<String, Vec<usize>> = BTreeMap::new();
    for index in shards {
        by_ensemble.entry(evidence.shards[index].ensemble.clone()).or_default().push(index);
    }
    for (ensemble, mut shards) in by_ensemble {
        // Urgent, or a lock scan's debt would hold the gate up.
        let znodes = watch.poll("gate-znodes", &ensemble).urgent_znodes(&ensemble);
        let reads =
            if matches!(znodes.route, Route::Direct(_)) { LEAVES.len() } else { READS_THROUGH_CLICKHOUSE };
        let replicas =
            shards.iter().map(|&index| evidence.shards[index].copies.len()).max().unwrap_or(0).max(2);
        shards.truncate((znodes.meter.per_second() as usize / 2 / (1 + replicas * reads)).max(1));
        let paths: Vec<String> = shards.iter().map(|&index| evidence.shards[index].path.clone()).collect();
        match within(watch.setup.timeout, registered(&znodes, &paths)).await {
            Ok(found) => shards
                .into_iter()
                .zip(found)
                .for_each(|(index, all)| evidence.shards[index].registered = Some(all)),
            Err(failure) => {
                _ = evidence.gaps.insert(format!("Ensemble {ensemble} cannot be read: {failure}."))
            }
        }
    }
}

async fn registered(znodes: &Znodes, tables: &[String]) -> Result<Vec<Registered>, Failure> {
    let directories: Vec<String> = tables.iter().map(|path| format!("{path}/replicas")).collect();
    let names = znodes.list(&directories).await?;
    let mut paths = Vec::new();
    for (directory, names) in directories.iter().zip(&names) {
        paths.extend(names.iter().flat_map(|name| LEAVES.map(|leaf| format!("{directory}/{name}/{leaf}"))));
    }
    let nodes = znodes.get(&paths).await?;
    let mut flags = nodes.as_chunks::<3>().0.iter().map(|[active, lost, pointer]| Registration {
        is_active: active.is_some(),
        is_lost: lost.as_ref().is_some_and(|flag| flag.value == "1"),
        log_pointer: pointer.as_ref().and_then(Znode::counter).unwrap_or(0),
    });
    Ok(names.into_iter().map(|names| names.into_iter().zip(flags.by_ref()).collect()).collect())
}

/// The replica names of servers that do not answer: those that one table of each shard has registered, and no
/// server that answers has. A shard of which no server answers adds none.
pub async fn silent_names(
    watch: &Watch,
    snapshot: &Snapshot,
    listings: &Listings,
) -> Result<Vec<String>, Failure> {
    let mut tables = BTreeMap::new();
    for (server, replicas) in listings {
        let shard = snapshot.server.remembered(server).and_then(|info| info.macros.get("shard"));
        if let Some(state) = replicas.iter().find(|state| state.is_writable()) {
            tables
                .entry(shard)
                .or_insert((snapshot.ensemble_of(server, &state.zookeeper_name), &*state.zookeeper_path));
        }
    }
    let mut names = Vec::new();
    for (ensemble, path) in BTreeSet::from_iter(tables.into_values()) {
        let znodes = watch.poll("gate-znodes", ensemble).urgent_znodes(ensemble);
        let mut registered =
            within(watch.setup.timeout, znodes.children(&format!("{path}/replicas"))).await?;
        for state in listings.values().flatten().filter(|state| *state.zookeeper_path == *path) {
            registered.retain(|name| *name != *state.replica_name);
        }
        names.extend(registered);
    }
    Ok(names)
}
