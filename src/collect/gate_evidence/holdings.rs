//! What each replica holds. Digests narrow the listing down to the partitions in which replicas differ, and
//! each step is one query a server.

use std::collections::{BTreeMap, BTreeSet};

use futures::future::join_all;
use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::queries::{self, EntryRow, PartRow, PartitionDigest, TableDigest};
use super::servers;
use crate::base::failure::{Cause, Failure};
use crate::base::limits::COMPARED_PARTS;
use crate::base::parse::log_entry::part_name;
use crate::collect::collector::OfTable;
use crate::collect::watch::Watch;
use crate::gates::Gate;
use crate::gates::evidence::{GateEvidence, HeldPart, Holding, ReplicaCopy, Unread};
use crate::model::server::Schema;

/// By server, then by database and table.
struct Rows<T>(BTreeMap<String, BTreeMap<(String, String), Vec<T>>>);

impl<T> Rows<T> {
    fn take(&mut self, copy: &ReplicaCopy) -> Vec<T> {
        self.0.get_mut(&copy.server).and_then(|tables| tables.remove(&copy.local_name)).unwrap_or_default()
    }
}

type Sql<'a> = &'a (dyn Fn(&Schema, &str) -> String + Sync);

/// Asks each server about its copies of the shards with these indices.
async fn read<T: DeserializeOwned>(
    watch: &Watch,
    evidence: &mut GateEvidence,
    shards: &[usize],
    sql: Sql<'_>,
) -> Rows<T> {
    let mut wanted: BTreeMap<String, BTreeSet<(String, String)>> = BTreeMap::new();
    for copy in shards.iter().flat_map(|&index| &evidence.shards[index].copies) {
        wanted.entry(copy.server.clone()).or_default().insert(copy.local_name.clone());
    }
    let reads: Vec<_> = wanted.iter().map(|(server, tables)| read_one(watch, server, tables, sql)).collect();
    let (results, mut rows) = (join_all(reads).await, Rows(BTreeMap::new()));
    for (server, result) in wanted.into_keys().zip(results) {
        match result {
            Ok(tables) => _ = rows.0.insert(server, tables),
            Err(failure) => servers::give_up(evidence, server, Unread::Failed(failure)),
        }
    }
    rows
}

async fn read_one<T: DeserializeOwned>(
    watch: &Watch,
    server: &str,
    tables: &BTreeSet<(String, String)>,
    sql: Sql<'_>,
) -> Result<BTreeMap<(String, String), Vec<T>>, Failure> {
    let server = servers::connect(watch, "gate", server)?;
    let (mut rows, mut kept) = (BTreeMap::<_, Vec<T>>::new(), 0);
    let visit = |row: OfTable<T>| {
        let name = (row.database, row.table);
        if tables.contains(&name) {
            rows.entry(name).or_default().push(row.value);
            kept += 1;
        }
        if kept > COMPARED_PARTS {
            Err(Failure::limit("parts or queue entries to compare", COMPARED_PARTS))
        } else {
            Ok(())
        }
    };
    server.client.each_row(&sql(&server.info.schema, &queries::among(tables.iter())), visit).await?;
    Ok(rows)
}

/// The first look, which fixes what must be held.
pub async fn read_first(watch: &Watch, gate: Gate, evidence: &mut GateEvidence) {
    // Parts of one name and different content are both served. Only dropping one of them loses anything.
    let compares_content = gate == Gate::OkToDrop;
    let differing = differing_shards(watch, evidence, compares_content).await;
    let sql = |schema: &Schema, tables: &str| queries::partition_digests(schema, tables, compares_content);
    let mut rows = read::<PartitionDigest>(watch, evidence, &differing, &sql).await;
    for index in differing {
        let shard = &mut evidence.shards[index];
        let mut alike: BTreeMap<(String, u64), usize> = BTreeMap::new();
        for row in shard.copies.iter().flat_map(|copy| rows.take(copy)) {
            *alike.entry((row.partition_id, row.digest)).or_default() += 1;
        }
        alike.retain(|_, copies| *copies < shard.copies.len());
        shard.partitions = alike.into_keys().map(|(partition, _)| partition).collect();
    }
    let mut unsettled = Vec::new();
    for (index, shard) in evidence.shards.iter().enumerate() {
        if !shard.partitions.is_empty() || shard.copies.iter().any(|copy| copy.has_backlog) {
            unsettled.push(index);
        }
    }
    read_latest(watch, gate, evidence, &unsettled).await;
    for copy in evidence.shards.iter_mut().flat_map(|shard| &mut shard.copies) {
        copy.first = copy.latest.clone();
    }
}

async fn differing_shards(watch: &Watch, evidence: &mut GateEvidence, compares_content: bool) -> Vec<usize> {
    let all = Vec::from_iter(0..evidence.shards.len());
    let sql = |schema: &Schema, tables: &str| queries::table_digests(schema, tables, compares_content);
    let mut rows = read::<TableDigest>(watch, evidence, &all, &sql).await;
    let mut differing = Vec::new();
    for (index, shard) in evidence.shards.iter_mut().enumerate() {
        let mut digests = BTreeSet::new();
        for copy in &mut shard.copies {
            let row =
                rows.take(copy).pop().unwrap_or(TableDigest { digest: 0, active_rows: 0, parts_an_hour: 0 });
            (copy.rows, copy.log_entries_per_second) = (row.active_rows, row.parts_an_hour as f64 / 3600.0);
            digests.insert(row.digest);
        }
        if digests.len() > 1 {
            differing.push(index);
        }
    }
    differing
}

/// Work moves from the queue to the parts, so they are read in that order.
pub async fn read_latest(watch: &Watch, gate: Gate, evidence: &mut GateEvidence, shards: &[usize]) {
    let mut entries = read::<EntryRow>(watch, evidence, shards, &|_, tables| queries::queue(tables)).await;
    let differing: Vec<usize> =
        shards.iter().copied().filter(|&index| !evidence.shards[index].partitions.is_empty()).collect();
    let partitions: Vec<String> =
        differing.iter().flat_map(|&index| evidence.shards[index].partitions.clone()).collect();
    let sql = |schema: &Schema, tables: &str| {
        queries::parts(schema, tables, &partitions.iter().collect(), gate == Gate::OkToDrop)
    };
    let mut rows = read::<PartRow>(watch, evidence, &differing, &sql).await;
    let mut unreadable = Vec::new();
    for &index in shards {
        let shard = &mut evidence.shards[index];
        for copy in &mut shard.copies {
            let listed =
                rows.take(copy).into_iter().filter(|row| shard.partitions.contains(&row.partition_id));
            match listed.map(held_part).collect::<Result<Vec<_>, _>>() {
                Ok(mut parts) => {
                    parts.sort_unstable_by(|one, other| one.name.cmp(&other.name));
                    copy.latest =
                        Holding { parts, queue: entries.take(copy).into_iter().map(Into::into).collect() };
                }
                Err(failure) => unreadable.push((copy.server.clone(), failure)),
            }
        }
    }
    for (server, failure) in unreadable {
        servers::give_up(evidence, server, Unread::Failed(failure));
    }
}

fn held_part(row: PartRow) -> Result<HeldPart, Failure> {
    let name = part_name(&row.name);
    let name =
        name.ok_or_else(|| Failure::new(Cause::BadReply, format!("{} is not a part's name", row.name)))?;
    Ok(HeldPart { name, rows: row.rows, content: row.content, keeps_rows: row.keeps_rows })
}

/// The peers' detached parts, in the tables in which a named server has some.
pub async fn read_detached(watch: &Watch, evidence: &mut GateEvidence) {
    #[derive(Deserialize)]
    struct Directory {
        name: String,
    }
    let mut shards = Vec::new();
    for (index, shard) in evidence.shards.iter().enumerate() {
        let has_some = |own: &ReplicaCopy| {
            evidence
                .local
                .get(&own.server)
                .is_some_and(|data| data.detached_parts.contains_key(&own.local_name))
        };
        if shard.named().any(has_some) {
            shards.push(index);
        }
    }
    // Only what a person detached is alike on every replica.
    let sql = |schema: &Schema, tables: &str| match schema.has_table("detached_parts") {
        true => {
            format!("SELECT database, table, name FROM system.detached_parts WHERE {tables} AND reason = ''")
        }
        false => "SELECT 1 WHERE 0".to_owned(),
    };
    let mut rows = read::<Directory>(watch, evidence, &shards, &sql).await;
    for copy in evidence.shards.iter_mut().flat_map(|shard| &mut shard.copies) {
        copy.detached = rows.take(copy).into_iter().map(|directory| directory.name).collect();
    }
}
