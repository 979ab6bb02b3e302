//! What a server has of some tables, in a few queries for all of them.

use std::collections::BTreeMap;

use serde::Deserialize;

use super::watch::Connection;
use crate::base::failure::{Cause, Failure};
use crate::base::parse::log_entry::part_name;
use crate::base::row::number;
use crate::base::text::{literal, literals};
use crate::model::evidence::{Definition, Local, Part, RESCUE_DATABASE, side_table_prefix};
use crate::model::replica::ReplicaStatus;
use crate::model::view::Replica;

/// What is read of one table, beside the table's name.
#[derive(Deserialize)]
struct Named<T> {
    database: String,
    of_table: String,
    #[serde(flatten)]
    value: T,
}

type ByName<T> = BTreeMap<(String, String), Vec<T>>;

#[derive(Deserialize)]
struct PartRow {
    name: String,
    #[serde(deserialize_with = "number")]
    rows: u64,
    content: Option<String>,
    #[serde(deserialize_with = "number")]
    modified_unix: i64,
}

#[derive(Default, Deserialize)]
struct DetachedCount {
    #[serde(deserialize_with = "number")]
    found: u64,
    #[serde(deserialize_with = "number")]
    namesakes: u64,
}

#[derive(Deserialize)]
struct Presence {}

/// One answer for each of `replicas`, which are all this server's.
pub async fn read(server: &Connection, replicas: &[&Replica<'_>]) -> Vec<Result<Local, Failure>> {
    match read_together(server, replicas).await {
        Ok(all) => all,
        // One table may be too large or broken. A server that hangs is not asked again.
        Err(failure)
            if replicas.len() > 1 && !matches!(failure.cause, Cause::Timeout | Cause::Unreachable) =>
        {
            let mut all = Vec::new();
            for replica in replicas {
                all.extend(
                    read_together(server, &[*replica]).await.unwrap_or_else(|failure| vec![Err(failure)]),
                );
            }
            all
        }
        Err(failure) => replicas.iter().map(|_| Err(failure.clone())).collect(),
    }
}

async fn read_together(
    server: &Connection,
    replicas: &[&Replica<'_>],
) -> Result<Vec<Result<Local, Failure>>, Failure> {
    let (missing, held): (Vec<&Replica<'_>>, Vec<&Replica<'_>>) =
        replicas.iter().partition(|replica| replica.status == ReplicaStatus::Missing);
    let mut of_missing = read_missing(server, &missing).await?.into_iter().map(Ok);
    let mut of_held = read_held(server, &held).await?.into_iter();
    let next = |replica: &&Replica<'_>| match replica.status {
        ReplicaStatus::Missing => of_missing.next(),
        _ => of_held.next(),
    };
    Ok(replicas.iter().filter_map(next).collect())
}

async fn read_missing(server: &Connection, replicas: &[&Replica<'_>]) -> Result<Vec<Local>, Failure> {
    if replicas.is_empty() || !server.info.schema.has_table("detached_tables") {
        return Ok(replicas.iter().map(|_| Local::Doubtful).collect());
    }
    let sql =
        format!("SELECT database, name AS of_table FROM system.tables WHERE {}", picking("name", replicas));
    let attached = by_name::<Presence>(server, &sql).await?;
    let sql = format!(
        "SELECT database, table AS of_table FROM system.detached_tables WHERE {}",
        picking("table", replicas)
    );
    let detached = by_name::<Presence>(server, &sql).await?;
    let local = |replica: &&Replica<'_>| match key(replica) {
        name if attached.contains_key(&name) => Local::Doubtful,
        name if detached.contains_key(&name) => Local::Detached,
        _ => Local::Gone,
    };
    Ok(replicas.iter().map(local).collect())
}

async fn read_held(
    server: &Connection,
    replicas: &[&Replica<'_>],
) -> Result<Vec<Result<Local, Failure>>, Failure> {
    if replicas.is_empty() {
        return Ok(Vec::new());
    }
    let (schema, picked) = (&server.info.schema, picking("table", replicas));
    let content = schema.column_or("parts", "uncompressed_hash_of_compressed_files", "NULL");
    let active = format!("FROM system.parts WHERE {picked} AND active");
    let sql = format!(
        "SELECT database, table AS of_table, name, rows, {content} AS content, \
         toUnixTimestamp(modification_time) AS modified_unix {active}"
    );
    let mut all_parts = by_name::<PartRow>(server, &sql).await?;
    let mut all_detached = None;
    if schema.has_table("detached_parts") {
        let sql = format!(
            "SELECT database, table AS of_table, count() AS found, \
             countIf((database, table, name) IN (SELECT database, table, name {active})) AS namesakes \
             FROM system.detached_parts WHERE {picked} GROUP BY database, table"
        );
        all_detached = Some(by_name::<DetachedCount>(server, &sql).await?);
    }
    let rescue_tables = read_rescue_tables(server).await?;
    // Without them, the steps that need them become advice.
    let mut definitions = read_definitions(server, replicas).await.unwrap_or_default();
    let local = |replica: &&Replica<'_>| {
        let name = key(replica);
        let parts: Result<Vec<_>, _> = all_parts.remove(&name).into_iter().flatten().map(part).collect();
        let (patches, parts) = parts?.into_iter().partition(Part::is_patch);
        let detached = all_detached.as_mut().map(|all| only(all, &name).unwrap_or_default());
        let prefix = side_table_prefix(replica);
        let is_unattached =
            |name: &&String| name.strip_prefix(&prefix).is_some_and(|stamp| stamp.parse::<i64>().is_ok());
        Ok(Local::Table {
            parts,
            patches,
            detached_parts: detached.as_ref().map(|detached| detached.found),
            detached_namesakes: detached.as_ref().map(|detached| detached.namesakes),
            side_tables: rescue_tables.iter().filter(is_unattached).cloned().collect(),
            definition: only(&mut definitions, &name).filter(Definition::is_shown),
        })
    };
    Ok(replicas.iter().map(local).collect())
}

fn part(PartRow { name, rows, content, modified_unix }: PartRow) -> Result<Part, Failure> {
    match part_name(&name) {
        Some(range) => Ok(Part { name, range, rows, content, modified_unix }),
        None => Err(Failure::new(Cause::BadReply, format!("{name} is not a part's name"))),
    }
}

async fn read_rescue_tables(server: &Connection) -> Result<Vec<String>, Failure> {
    #[derive(Deserialize)]
    struct Row {
        name: String,
    }
    let sql = format!("SELECT name FROM system.tables WHERE database = {}", literal(RESCUE_DATABASE));
    Ok(server.client.rows::<Row>(&sql).await?.into_iter().map(|row| row.name).collect())
}

async fn read_definitions(
    server: &Connection,
    replicas: &[&Replica<'_>],
) -> Result<ByName<Definition>, Failure> {
    #[derive(Deserialize)]
    struct Database {
        name: String,
        engine: String,
    }
    let sql = format!(
        "SELECT database, name AS of_table, create_table_query, engine_full, \
         '' AS database_engine FROM system.tables WHERE {}",
        picking("name", replicas)
    );
    let mut definitions = by_name::<Definition>(server, &sql).await?;
    let names = literals(replicas.iter().map(|replica| replica.local_name.0));
    let sql = format!("SELECT name, engine FROM system.databases WHERE name IN ({names})");
    for Database { name, engine } in server.client.rows(&sql).await? {
        let own = definitions.iter_mut().filter(|((database, _), _)| *database == name);
        own.flat_map(|(_, found)| found)
            .for_each(|definition| definition.database_engine.clone_from(&engine));
    }
    Ok(definitions)
}

/// The first two tests let the server skip other tables without opening them.
fn picking(column: &str, replicas: &[&Replica<'_>]) -> String {
    let names = || replicas.iter().map(|replica| replica.local_name);
    if let [replica] = replicas {
        let (database, table) = replica.local_name;
        return format!("database = {} AND {column} = {}", literal(database), literal(table));
    }
    let pairs: Vec<_> =
        names().map(|(database, table)| format!("({})", literals([database, table]))).collect();
    format!(
        "database IN ({}) AND {column} IN ({}) AND (database, {column}) IN ({})",
        literals(names().map(|name| name.0)),
        literals(names().map(|name| name.1)),
        pairs.join(", ")
    )
}

async fn by_name<T: serde::de::DeserializeOwned>(
    server: &Connection,
    sql: &str,
) -> Result<ByName<T>, Failure> {
    let mut all = ByName::new();
    let keep = |row: Named<T>| {
        all.entry((row.database, row.of_table)).or_default().push(row.value);
        Ok(())
    };
    server.client.each_row(sql, keep).await?;
    Ok(all)
}

fn only<T>(all: &mut ByName<T>, name: &(String, String)) -> Option<T> {
    all.remove(name)?.pop()
}

fn key(replica: &Replica<'_>) -> (String, String) {
    (replica.local_name.0.to_owned(), replica.local_name.1.to_owned())
}
