//! The extra reads that plans rest on. A read that fails leaves its value unknown, and is listed as a gap.

use std::collections::{BTreeMap, BTreeSet};

use futures::future::join_all;
use futures::stream::{self, StreamExt};
use serde::Deserialize;

use super::watch::{Poll, Watch};
use super::{block_evidence, table_listing};
use crate::base::clock::Now;
use crate::base::failure::Failure;
use crate::base::parse::log_entry::{Merge, entries};
use crate::base::text::literal;
use crate::model::evidence::{Evidence, Local, Part, Registration, TableRecords};
use crate::model::replica::ReplicaStatus;
use crate::model::view::{Replica, Table, TableKey};
use crate::sources::keeper::{Znode, Znodes};

/// In one log, queue or list of mutations: 40 s of the default read budget.
const MAX_ENTRIES: usize = 20_000;
/// A server is asked about so many tables in one query.
const BATCH: usize = 100;
/// The read budget bounds their znodes, and this their queries.
const TABLES_AT_ONCE: usize = 4;

/// In the order of `shards`, and all with one stamp.
pub async fn gather(watch: &Watch, shards: &[&Table<'_>]) -> Vec<Evidence> {
    gather_with(watch, shards, false).await
}

/// Also reads of each shard what only a plan for that one table rests on.
pub async fn gather_in_full(watch: &Watch, shards: &[&Table<'_>]) -> Vec<Evidence> {
    gather_with(watch, shards, true).await
}

async fn gather_with(watch: &Watch, shards: &[&Table<'_>], in_full: bool) -> Vec<Evidence> {
    let stamp = Now::read().unix_millis;
    let mut all: Vec<_> = shards.iter().map(|shard| Evidence::new(shard, stamp)).collect();
    for (tables, evidence) in shards.chunks(BATCH).zip(all.chunks_mut(BATCH)) {
        // Znodes go first: a part that is fetched meanwhile then shows in a queue and as a part, never as neither.
        let (wiped, mut reads) = (without_znodes(watch, tables).await, Vec::new());
        for (table, evidence) in tables.iter().zip(evidence.iter_mut()) {
            if wiped.contains(&table.key()) {
                (evidence.registered, evidence.records) =
                    (Some(BTreeMap::new()), Some(TableRecords::default()));
            } else {
                reads.push(add_znodes(watch, table, evidence));
            }
        }
        stream::iter(reads).buffer_unordered(TABLES_AT_ONCE).count().await;
        add_servers(watch, tables, evidence).await;
        let mut reads = Vec::new();
        for (table, evidence) in tables.iter().zip(evidence.iter_mut()) {
            reads.push(add_particulars(watch, table, evidence, in_full));
        }
        stream::iter(reads).buffer_unordered(TABLES_AT_ONCE).count().await;
        watch.progress.inc(tables.len() as u64);
    }
    all
}

/// After a wipe, one read for each table shows that there is nothing more to read.
async fn without_znodes<'a>(watch: &Watch, tables: &[&Table<'a>]) -> BTreeSet<TableKey<'a>> {
    let mut suspects: BTreeMap<&str, Vec<TableKey<'a>>> = BTreeMap::new();
    let is_unregistered = |replica: &Replica<'_>| {
        replica.status != ReplicaStatus::Writable && replica.znodes.is_some_and(|znodes| !znodes.registered)
    };
    for table in tables.iter().filter(|table| table.replicas.iter().all(is_unregistered)) {
        suspects.entry(table.ensemble).or_default().push(table.key());
    }
    let mut gone = BTreeSet::new();
    for (ensemble, keys) in suspects {
        let paths: Vec<String> = keys.iter().map(|key| key.1.to_owned()).collect();
        // After a failure each table is read by itself, and says what went wrong.
        let roots = watch.poll("explain", ensemble).znodes(ensemble).get(&paths).await.unwrap_or_default();
        gone.extend(keys.into_iter().zip(roots).filter(|(_, root)| root.is_none()).map(|(key, _)| key));
    }
    gone
}

/// Reads that run at once need targets of their own.
fn target(table: &Table<'_>) -> String {
    format!("{}:{}", table.ensemble, table.path)
}

async fn add_znodes(watch: &Watch, table: &Table<'_>, evidence: &mut Evidence) {
    let znodes = watch.poll("explain", &target(table)).znodes(table.ensemble);
    if let Err(failure) = read_znodes(&znodes, table, evidence).await {
        evidence.gaps.push(format!("The table's znodes could not be read: {failure}"));
    }
}

async fn add_servers(watch: &Watch, tables: &[&Table<'_>], evidence: &mut [Evidence]) {
    // For each server: its replicas, and the position of each one's table.
    let mut hosted: BTreeMap<&str, (Vec<&Replica<'_>>, Vec<usize>)> = BTreeMap::new();
    for (position, table) in tables.iter().enumerate() {
        for replica in table.replicas.iter().filter(|replica| replica.status != ReplicaStatus::Unknown) {
            if let Some(server) = replica.server {
                let (replicas, positions) = hosted.entry(server.name()).or_default();
                replicas.push(replica);
                positions.push(position);
            }
        }
    }
    let (target, mut reads) = (tables.first().map(|table| target(table)).unwrap_or_default(), Vec::new());
    for (server, (replicas, _)) in &hosted {
        reads.push(read_server(watch.poll("explain", &target), server, replicas));
    }
    for ((replicas, positions), answers) in hosted.values().zip(join_all(reads).await) {
        for ((replica, &position), answer) in replicas.iter().zip(positions).zip(answers) {
            let (name, evidence) = (replica.name, &mut evidence[position]);
            match answer {
                Ok(local) => evidence.local.extend([(name.to_owned(), local)]),
                Err(failure) => {
                    evidence.gaps.push(format!("The parts of {name} could not be read: {failure}"))
                }
            }
        }
    }
}

async fn read_server(poll: Poll<'_>, name: &str, replicas: &[&Replica<'_>]) -> Vec<Result<Local, Failure>> {
    match poll.server_named(name) {
        Ok(server) => table_listing::read(&server, replicas).await,
        Err(failure) => replicas.iter().map(|_| Err(failure.clone())).collect(),
    }
}

/// What only some faults call for.
async fn add_particulars(watch: &Watch, table: &Table<'_>, evidence: &mut Evidence, in_full: bool) {
    let target = target(table);
    let poll = watch.poll("explain", &target);
    for replica in table.replicas.iter().filter(|replica| replica.is_lost() == Some(true)) {
        // Without them, a plan only leaves its own leftovers in place.
        if let Some(clones) = read_clones(poll, replica, evidence).await {
            evidence.clones.insert(replica.name.to_owned(), clones);
        }
    }
    let is_called_for = block_evidence::is_called_for(poll, table);
    let is_writable = table.replicas.iter().all(|replica| replica.status == ReplicaStatus::Writable);
    evidence.blocks_are_extra = in_full && !is_called_for && is_writable && table.replicas.len() > 1;
    if let Some(registered) =
        evidence.registered.as_ref().filter(|_| is_called_for || evidence.blocks_are_extra)
    {
        // A plan that lacks it says so. A healthy table does not need it.
        let (znodes, names) = (poll.znodes(table.ensemble), Vec::from_iter(registered.keys().cloned()));
        if let Ok(records) = read_records(&znodes, table.path, &names).await {
            evidence.blocks = block_evidence::read(poll, table, records).await.ok();
        }
    }
    match super::fault_evidence::read(poll, table, evidence).await {
        Ok(found) => evidence.of_faults = found,
        Err(failure) => {
            evidence.gaps.push(format!("What this fault's plan needs could not be read: {failure}"))
        }
    }
}

async fn read_znodes(znodes: &Znodes, table: &Table<'_>, evidence: &mut Evidence) -> Result<(), Failure> {
    let replicas = format!("{}/replicas", table.path);
    let names = znodes.children(&replicas).await?;
    read_remains(znodes, table, &names, evidence).await?;
    let mut registered = BTreeMap::new();
    for name in &names {
        let paths = ["is_lost", "log_pointer"].map(|leaf| format!("{}/replicas/{name}/{leaf}", table.path));
        let mut nodes = znodes.get(&paths).await?.into_iter();
        let (flag, pointer) = (nodes.next().flatten().unwrap_or_default(), nodes.next().flatten());
        let log_pointer = pointer.as_ref().and_then(Znode::counter);
        let registration =
            Registration { is_lost: flag.value == "1", is_lost_version: flag.version, log_pointer };
        registered.insert(name.clone(), registration);
    }
    let is_troubled = registered.values().any(|registration| registration.is_lost)
        || table
            .replicas
            .iter()
            .any(|replica| replica.status != ReplicaStatus::Writable && replica.is_active() != Some(true));
    evidence.registered = Some(registered);
    if is_troubled {
        let mut records = read_records(znodes, table.path, &names).await?;
        if table.replicas.iter().any(|replica| replica.status == ReplicaStatus::ReadOnly) {
            read_hashes(znodes, table.path, &mut records).await?;
        }
        evidence.records = Some(records);
    }
    Ok(())
}

/// What a removal that was cut short has left.
async fn read_remains(
    znodes: &Znodes,
    table: &Table<'_>,
    registered: &[String],
    evidence: &mut Evidence,
) -> Result<(), Failure> {
    if registered.is_empty() && znodes.get(&[table.path.to_owned()]).await?.iter().any(Option::is_some) {
        let children = znodes.children(table.path).await?;
        evidence.has_leftover_znodes = children.iter().any(|name| name == "replicas");
        evidence.stump = Some(children).filter(|_| !evidence.has_leftover_znodes);
    }
    let read_only = table.replicas.iter().filter(|replica| replica.status == ReplicaStatus::ReadOnly);
    for replica in read_only.filter(|replica| registered.iter().any(|name| name == replica.name)) {
        let paths = ["host", "columns", "parts", "queue"]
            .map(|leaf| format!("{}/replicas/{}/{leaf}", table.path, replica.name));
        if znodes.get(&paths).await?.iter().any(Option::is_none) {
            evidence.half_removed.insert(replica.name.to_owned());
        }
    }
    Ok(())
}

async fn read_records(znodes: &Znodes, table: &str, replicas: &[String]) -> Result<TableRecords, Failure> {
    let mut records = TableRecords::default();
    let mut log_start = None;
    for (name, text) in directory(znodes, &format!("{table}/log")).await? {
        let Some(index) = name.strip_prefix("log-").and_then(|index| index.parse::<u64>().ok()) else {
            continue;
        };
        log_start = log_start.or(Some(index));
        records.log_end = records.log_end.max(index.saturating_add(1));
        records.logged_merges.extend(Merge::parse(&text).map(|merge| (index, merge)));
        records.log.extend(entries(&text).into_iter().map(|entry| (index, entry)));
    }
    records.log_start = log_start.unwrap_or(0);
    for name in replicas {
        let queue = directory(znodes, &format!("{table}/replicas/{name}/queue")).await?;
        records.queues.insert(name.clone(), queue.iter().flat_map(|(_, text)| entries(text)).collect());
        let merges = queue.iter().filter_map(|(_, text)| Merge::parse(text));
        records.queued_merges.insert(name.clone(), merges.collect());
        let parts = znodes.children(&format!("{table}/replicas/{name}/parts")).await?;
        records.parts.insert(name.clone(), parts.iter().filter_map(|part| Part::named(part)).collect());
    }
    for (_, text) in directory(znodes, &format!("{table}/mutations")).await? {
        records.mutations.add(&text);
    }
    let metadata = znodes.get(&[format!("{table}/metadata")]).await?.pop().flatten();
    records.created_unix = metadata.map(|znode| znode.created_unix_millis / 1000);
    Ok(records)
}

/// The names are `<partition>_<hash>`, or `<partition>_replace_from_<hash>`.
async fn read_hashes(znodes: &Znodes, table: &str, records: &mut TableRecords) -> Result<(), Failure> {
    for name in znodes.children(&format!("{table}/blocks")).await? {
        let Some((partition, hash)) = name.split_once('_') else { continue };
        if !hash.starts_with("replace_from_") {
            records.inserted_into.insert(partition.to_owned());
        }
    }
    Ok(())
}

/// The name and value of each child, in order.
async fn directory(znodes: &Znodes, path: &str) -> Result<Vec<(String, String)>, Failure> {
    let names = znodes.children(path).await?;
    if names.len() > MAX_ENTRIES {
        return Err(Failure::limit("entries", MAX_ENTRIES).context(path));
    }
    let paths: Vec<String> = names.iter().map(|name| format!("{path}/{name}")).collect();
    let nodes = znodes.get(&paths).await?;
    Ok(names.into_iter().zip(nodes).filter_map(|(name, node)| Some((name, node?.value))).collect())
}

async fn read_clones(poll: Poll<'_>, replica: &Replica<'_>, evidence: &Evidence) -> Option<BTreeSet<String>> {
    #[derive(Deserialize)]
    struct Row {
        name: String,
    }
    let Local::Table { detached_parts, .. } = evidence.local.get(replica.name)? else { return None };
    if (*detached_parts)? == 0 {
        return Some(BTreeSet::new());
    }
    let (database, table) = (literal(replica.local_name.0), literal(replica.local_name.1));
    let sql = format!(
        "SELECT name FROM system.detached_parts WHERE database = {database} AND table = {table} \
         AND startsWith(name, 'clone_')"
    );
    let rows = poll.server_named(replica.server?.name()).ok()?.client.rows::<Row>(&sql).await.ok()?;
    Some(rows.into_iter().map(|row| row.name).collect())
}
