//! Reads how every database and table is defined, for the plans that need it. A read that fails is listed as a gap.

use std::collections::{BTreeMap, BTreeSet};

use futures::future::join_all;
use serde::Deserialize;

use super::collector::IN_OWN_DATABASES;
use super::shards_to_join;
use super::watch::{Connection, Poll, Watch};
use crate::base::failure::Failure;
use crate::base::hash::hash;
use crate::base::parse::{definition, engine, lock_path};
use crate::base::row::number;
use crate::base::text::literals;
use crate::cluster_report::ClusterReport;
use crate::config::DEFAULT_ENSEMBLE;
use crate::diagnosis::condition::{Condition, Kind};
use crate::model::catalog::{
    Catalog, Catalogs, Database, DatabaseReplicaName, DatabaseZnodes, Object, fingerprint_sql,
};
use crate::model::definitions::Name;
use crate::model::evidence::RESCUE_DATABASE;
use crate::plans;
use crate::sources::keeper::Znodes;

const LEFT_OUT: [&str; 4] = ["system", "information_schema", "INFORMATION_SCHEMA", RESCUE_DATABASE];

pub async fn gather(watch: &Watch, report: &ClusterReport<'_>) -> Catalogs {
    gather_for(watch, report, &|database, table| watch.is_in_focus(database, table)).await
}

/// `wanted` picks the tables whose plans are asked for, by database and name.
pub async fn gather_for(
    watch: &Watch,
    report: &ClusterReport<'_>,
    wanted: &(dyn Fn(&str, &str) -> bool + Sync),
) -> Catalogs {
    let mut catalogs = Catalogs::default();
    if !report.diagnosis.conditions.iter().any(calls_for_catalogs) {
        return catalogs;
    }
    let poll = watch.poll("catalog", "");
    let servers = poll.servers().unwrap_or_default();
    let mut reads = Vec::new();
    for server in &servers {
        reads.push(read_server(poll, server));
    }
    for (server, read) in servers.iter().zip(join_all(reads).await) {
        match read {
            Ok(catalog) => _ = catalogs.servers.insert(server.name.clone(), catalog),
            Err(failure) => {
                catalogs
                    .gaps
                    .push(format!("The definitions on {} could not be read: {failure}", server.name));
            }
        }
    }
    let databases = catalogs.servers.values().flat_map(|catalog| catalog.databases.values());
    let replicas = databases.filter_map(|database| database.replica.as_ref());
    let places: BTreeSet<_> = replicas.map(|name| (name.ensemble.clone(), name.path.clone())).collect();
    for (ensemble, path) in places {
        match read_znodes(&poll.znodes(&ensemble), &path).await {
            Ok(znodes) => _ = catalogs.znodes.insert((ensemble, path), znodes),
            Err(failure) => catalogs.gaps.push(format!("A database's znodes could not be read: {failure}")),
        }
    }
    let shards = plans::server::shards_to_join(report, &catalogs, wanted);
    shards_to_join::read(poll, &shards, &mut catalogs).await;
    catalogs
}

fn calls_for_catalogs(condition: &Condition<'_>) -> bool {
    matches!(condition.kind, Kind::SchemaDrift | Kind::Inactive | Kind::DatabaseReplica)
        && condition.fact().is_some()
}

async fn read_znodes(znodes: &Znodes, path: &str) -> Result<DatabaseZnodes, Failure> {
    let names = znodes.children(&format!("{path}/replicas")).await?;
    let flags: Vec<_> = names.iter().map(|name| format!("{path}/replicas/{name}/active")).collect();
    let active = znodes.get(&flags).await?.into_iter().map(|flag| flag.is_some());
    let has_definitions = names.is_empty() && !znodes.children(&format!("{path}/metadata")).await?.is_empty();
    Ok(DatabaseZnodes { replicas: names.into_iter().zip(active).collect(), has_definitions })
}

async fn read_server(poll: Poll<'_>, server: &Connection) -> Result<Catalog, Failure> {
    #[derive(Deserialize)]
    struct Row {
        database: String,
        table: String,
    }
    server.require_every_table()?;
    let (databases, objects) = (read_databases(poll, server).await?, read_objects(server).await?);
    let mut detached = None;
    if server.info.schema.has_table("detached_tables") {
        let sql = format!("SELECT database, table FROM system.detached_tables WHERE {IN_OWN_DATABASES}");
        let rows = server.client.rows::<Row>(&sql).await?;
        detached = Some(rows.into_iter().map(|row| (row.database, row.table)).collect());
    }
    let can_restore_databases = databases.values().any(|database| database.replica.is_some())
        && can_restore_databases(server).await?;
    Ok(Catalog { databases, objects, detached, can_restore_databases })
}

async fn can_restore_databases(server: &Connection) -> Result<bool, Failure> {
    let sql = "SELECT 1 AS found FROM system.privileges WHERE toString(privilege) = 'SYSTEM RESTORE DATABASE REPLICA'";
    Ok(!server.client.rows::<serde::de::IgnoredAny>(sql).await?.is_empty())
}

/// It goes into statements, so nothing but a UUID passes.
fn uuid(text: String) -> Option<String> {
    let is_uuid = text.len() == 36 && text.chars().all(|c| c.is_ascii_hexdigit() || c == '-');
    (is_uuid && text.contains(|c| c != '0' && c != '-')).then_some(text)
}

async fn read_databases(poll: Poll<'_>, server: &Connection) -> Result<BTreeMap<String, Database>, Failure> {
    #[derive(Deserialize)]
    struct Row {
        name: String,
        engine: String,
        id: String,
        clause: String,
    }
    let schema = &server.info.schema;
    let sql = format!(
        "SELECT name, engine, toString({}) AS id, if(engine IN ('Atomic', 'Replicated'), {}, '') AS clause \
         FROM system.databases WHERE name NOT IN ({})",
        schema.column_or("databases", "uuid", "''"),
        schema.column_or("databases", "engine_full", "''"),
        literals(LEFT_OUT)
    );
    let rows = server.client.rows::<Row>(&sql).await?;
    let snapshot = poll.watch.snapshot();
    let replica_of = |row: &Row| {
        let lookup = |name: &str| match name {
            "database" => Some(row.name.as_str()),
            "uuid" => Some(row.id.as_str()),
            name => server.info.macros.get(name).map(String::as_str),
        };
        let arguments = engine::arguments(&row.clause);
        let mut expanded = arguments.iter().map(|argument| engine::expand_macros(argument, lookup));
        let (path, shard, replica) = (expanded.next()??, expanded.next()??, expanded.next()??);
        let auxiliary = path.split_once(":/").filter(|_| !path.starts_with('/'));
        let (zookeeper_name, path) = auxiliary.unwrap_or((DEFAULT_ENSEMBLE, &path));
        let ensemble = snapshot.ensemble_of(&server.name, zookeeper_name).to_owned();
        Some(DatabaseReplicaName { ensemble, path: lock_path::normalized(path), shard, replica })
    };
    let database = |row: Row| {
        let replica = replica_of(&row);
        let engine_full = if row.clause.contains("disk(") { String::new() } else { row.clause };
        (row.name, Database { engine: row.engine, uuid: uuid(row.id), engine_full, replica })
    };
    Ok(rows.into_iter().map(database).collect())
}

#[derive(Deserialize)]
struct ObjectRow {
    database: String,
    name: String,
    engine: String,
    id: String,
    statement: String,
    fed_databases: Vec<String>,
    fed_tables: Vec<String>,
    needed_databases: Vec<String>,
    needed_tables: Vec<String>,
    #[serde(deserialize_with = "number")]
    changed_unix: u32,
    #[serde(deserialize_with = "number")]
    fingerprint: u64,
}

async fn read_objects(server: &Connection) -> Result<BTreeMap<Name, Object>, Failure> {
    let column = |name| server.info.schema.column_or("tables", name, "emptyArrayString()");
    let sql = format!(
        "SELECT database, name, engine, toString({}) AS id, create_table_query AS statement, \
         {} AS fed_databases, {} AS fed_tables, {} AS needed_databases, {} AS needed_tables, \
         toUnixTimestamp(metadata_modification_time) AS changed_unix, {} AS fingerprint \
         FROM system.tables WHERE {IN_OWN_DATABASES} AND database NOT IN ({})",
        server.info.schema.column_or("tables", "uuid", "''"),
        column("dependencies_database"),
        column("dependencies_table"),
        column("loading_dependencies_database"),
        column("loading_dependencies_table"),
        fingerprint_sql(server.info.schema.column_or("tables", "uuid", "''")),
        literals(LEFT_OUT)
    );
    let rows = server.client.rows::<ObjectRow>(&sql).await?;
    let names: BTreeSet<Name> = rows.iter().map(|row| (row.database.clone(), row.name.clone())).collect();
    Ok(rows.into_iter().map(|row| object(row, &names)).collect())
}

fn object(row: ObjectRow, existing: &BTreeSet<Name>) -> (Name, Object) {
    let (name, uuid) = ((row.database, row.name), uuid(row.id));
    let statement = definition::without_uuids(&row.statement);
    let arguments = || definition::engine_clause(&statement).map(engine::names).unwrap_or_default();
    let named_at = |first: usize| match arguments().get(first..)? {
        [database, table, ..] if database.is_empty() => Some((name.0.clone(), table.clone())),
        [database, table, ..] => Some((database.clone(), table.clone())),
        _ => None,
    };
    let writes_to = match row.engine.as_str() {
        "MaterializedView" => engine::view_target_and_query(&statement).0.or_else(|| {
            let inner = uuid.as_ref().map_or(format!(".inner.{}", name.1), |id| format!(".inner_id.{id}"));
            Some((name.0.clone(), inner))
        }),
        "Distributed" => named_at(1),
        "Buffer" => named_at(0),
        _ => None,
    };
    let needed = row.needed_databases.into_iter().zip(row.needed_tables);
    let named = definition::possible_names(&statement, &name.0).into_iter().chain(needed);
    let is_shown = !statement.is_empty() && !definition::may_hold_secret(&row.engine, &statement);
    let object = Object {
        refers_to: named.filter(|other| *other != name && existing.contains(other)).collect(),
        writes_to,
        feeds: row.fed_databases.into_iter().zip(row.fed_tables).collect(),
        refreshes: definition::refresh_clause(&statement).is_some(),
        digest: hash(&statement),
        changed_unix: row.changed_unix,
        fingerprint: row.fingerprint,
        statement: is_shown.then_some(statement),
        engine: row.engine,
        uuid,
    };
    (name, object)
}
