//! The extra reads of one shard. A read that fails leaves its value unknown, and is listed as a gap.

use std::collections::BTreeMap;

use futures::future::join_all;
use serde::Deserialize;

use super::watch::{Connection, Poll, Watch};
use crate::base::clock::Now;
use crate::base::failure::{Cause, Failure};
use crate::base::parse::log_entry::{entries, part_name};
use crate::base::row::number;
use crate::base::text::literal;
use crate::model::evidence::{
    Definition, Evidence, Local, Part, RESCUE_DATABASE, Registration, TableRecords, side_table_prefix,
};
use crate::model::replica::ReplicaStatus;
use crate::model::view::{Replica, Table};
use crate::sources::keeper::{Znode, Znodes};

/// In one log, queue or list of mutations: 40 s of the default read budget.
const MAX_ENTRIES: usize = 20_000;

pub async fn gather(watch: &Watch, shards: &[&Table<'_>]) -> Vec<Evidence> {
    let mut all = Vec::new();
    for shard in shards {
        all.push(of_shard(watch.poll("explain", &shard.title()), shard).await);
    }
    all
}

/// Znodes go first: a part that is fetched meanwhile then shows in a queue and as a part, never as neither.
async fn of_shard(poll: Poll<'_>, table: &Table<'_>) -> Evidence {
    let mut evidence = Evidence::new(table, Now::read().unix_millis);
    if let Err(failure) = read_znodes(&poll.znodes(table.ensemble), table, &mut evidence).await {
        evidence.gaps.push(format!("The table's znodes could not be read: {failure}"));
    }
    let mut reads = Vec::new();
    for replica in &table.replicas {
        reads.push(read_server(poll, replica));
    }
    for (replica, read) in table.replicas.iter().zip(join_all(reads).await) {
        match read {
            Ok(local) => evidence.local.extend(local.map(|local| (replica.name.to_owned(), local))),
            Err(failure) => {
                evidence.gaps.push(format!("The parts of {} could not be read: {failure}", replica.name))
            }
        }
    }
    evidence
}

async fn read_znodes(znodes: &Znodes, table: &Table<'_>, evidence: &mut Evidence) -> Result<(), Failure> {
    let replicas = format!("{}/replicas", table.path);
    let names = znodes.children(&replicas).await?;
    evidence.has_leftover_znodes =
        names.is_empty() && znodes.get(&[replicas]).await?.iter().any(Option::is_some);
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

async fn read_records(znodes: &Znodes, table: &str, replicas: &[String]) -> Result<TableRecords, Failure> {
    let mut records = TableRecords::default();
    let mut log_start = None;
    for (name, text) in directory(znodes, &format!("{table}/log")).await? {
        let Some(index) = name.strip_prefix("log-").and_then(|index| index.parse::<u64>().ok()) else {
            continue;
        };
        log_start = log_start.or(Some(index));
        records.log.extend(entries(&text).into_iter().map(|entry| (index, entry)));
    }
    records.log_start = log_start.unwrap_or(0);
    for name in replicas {
        let queue = directory(znodes, &format!("{table}/replicas/{name}/queue")).await?;
        records.queues.insert(name.clone(), queue.iter().flat_map(|(_, text)| entries(text)).collect());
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
        let partitions = if hash.starts_with("replace_from_") {
            &mut records.attached_into
        } else {
            &mut records.inserted_into
        };
        partitions.insert(partition.to_owned());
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

async fn read_server(poll: Poll<'_>, replica: &Replica<'_>) -> Result<Option<Local>, Failure> {
    let Some(server) = replica.server.filter(|_| replica.status != ReplicaStatus::Unknown) else {
        return Ok(None);
    };
    let server = poll.server_named(server.name())?;
    let (database, table) = (literal(replica.local_name.0), literal(replica.local_name.1));
    let of_table = format!("WHERE database = {database} AND table = {table}");
    let in_tables = format!("FROM system.tables WHERE database = {database} AND name = {table}");
    let (client, schema) = (&server.client, &server.info.schema);
    if replica.status == ReplicaStatus::Missing {
        if !schema.has_table("detached_tables") || count(&server, &in_tables).await? > 0 {
            return Ok(Some(Local::Doubtful));
        }
        let is_gone = count(&server, &format!("FROM system.detached_tables {of_table}")).await? == 0;
        return Ok(Some(if is_gone { Local::Gone } else { Local::Detached }));
    }
    let (patches, parts) = read_parts(&server, &of_table).await?.into_iter().partition(Part::is_patch);
    let (mut detached_parts, mut detached_namesakes) = (None, None);
    if schema.has_table("detached_parts") {
        let detached = format!("FROM system.detached_parts {of_table}");
        detached_parts = Some(count(&server, &detached).await?);
        let namesakes =
            format!("{detached} AND name IN (SELECT name FROM system.parts {of_table} AND active)");
        detached_namesakes =
            if detached_parts == Some(0) { Some(0) } else { Some(count(&server, &namesakes).await?) };
    }
    let side_tables = read_side_tables(&server, replica).await?;
    let sql = format!(
        "SELECT create_table_query, engine_full, notEmpty(dependencies_table) AS feeds_views, \
         (SELECT any(engine) FROM system.databases WHERE name = {database}) AS database_engine {in_tables}"
    );
    // Without it, the steps that need it become advice.
    let definition = client.row::<Definition>(&sql).await.ok().filter(Definition::is_shown);
    Ok(Some(Local::Table { parts, patches, detached_parts, detached_namesakes, side_tables, definition }))
}

async fn read_side_tables(server: &Connection, replica: &Replica<'_>) -> Result<Vec<String>, Failure> {
    #[derive(Deserialize)]
    struct Row {
        name: String,
    }
    let sql = format!("SELECT name FROM system.tables WHERE database = {}", literal(RESCUE_DATABASE));
    let prefix = side_table_prefix(replica);
    let is_unattached =
        |name: &String| name.strip_prefix(&prefix).is_some_and(|stamp| stamp.parse::<i64>().is_ok());
    Ok(server.client.rows::<Row>(&sql).await?.into_iter().map(|row| row.name).filter(is_unattached).collect())
}

async fn count(server: &Connection, from: &str) -> Result<u64, Failure> {
    #[derive(Deserialize)]
    struct Row {
        #[serde(deserialize_with = "number")]
        found: u64,
    }
    Ok(server.client.row::<Row>(&format!("SELECT count() AS found {from}")).await?.found)
}

async fn read_parts(server: &Connection, of_table: &str) -> Result<Vec<Part>, Failure> {
    #[derive(Deserialize)]
    struct Row {
        name: String,
        #[serde(deserialize_with = "number")]
        rows: u64,
        content: Option<String>,
        #[serde(deserialize_with = "number")]
        modified_unix: i64,
    }
    let content = server.info.schema.column_or("parts", "uncompressed_hash_of_compressed_files", "NULL");
    let sql = format!(
        "SELECT name, rows, {content} AS content, toUnixTimestamp(modification_time) AS modified_unix \
         FROM system.parts {of_table} AND active"
    );
    let rows = server.client.rows::<Row>(&sql).await?;
    let part = |Row { name, rows, content, modified_unix }: Row| match part_name(&name) {
        Some(range) => Ok(Part { name, range, rows, content, modified_unix }),
        None => Err(Failure::new(Cause::BadReply, format!("{name} is not a part's name"))),
    };
    rows.into_iter().map(part).collect()
}
