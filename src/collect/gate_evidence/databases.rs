//! The Replicated databases of the named servers. Only their own shards are read, and ahead of any scan.

use std::collections::{BTreeMap, BTreeSet};

use serde::Deserialize;

use super::servers;
use crate::base::failure::Failure;
use crate::base::parse::{engine, lock_path};
use crate::collect::watch::Watch;
use crate::config::DEFAULT_ENSEMBLE;
use crate::model::ddl::{DatabaseReplica, NextStatement};
use crate::sources::keeper::{Znode, Znodes};

/// One shard of a database: its ensemble, its path, and the shard's name.
type Shard = (String, String, String);

#[derive(Default)]
struct Known {
    database: String,
    /// The named servers, by `shard|replica`.
    servers: BTreeMap<String, String>,
}

pub async fn read(watch: &Watch, named: &[String]) -> Result<Vec<DatabaseReplica>, Failure> {
    let (mut shards, mut replicas) = (BTreeMap::new(), Vec::new());
    for server in named {
        learn_from(watch, server, &mut shards).await?;
    }
    for ((ensemble, path, shard), known) in &shards {
        let znodes = watch.poll("gate-znodes", ensemble).urgent_znodes(ensemble);
        replicas.extend(read_shard(&znodes, path, shard, known).await?);
    }
    Ok(replicas)
}

async fn learn_from(watch: &Watch, name: &str, shards: &mut BTreeMap<Shard, Known>) -> Result<(), Failure> {
    #[derive(Deserialize)]
    struct Row {
        name: String,
        id: String,
        engine_full: String,
    }
    let server = servers::connect(watch, "gate", name)?;
    if !server.info.schema.has("databases", "engine_full") {
        return Ok(());
    }
    let sql =
        "SELECT name, toString(uuid) AS id, engine_full FROM system.databases WHERE engine = 'Replicated'";
    let rows: Vec<Row> = server.client.rows(sql).await?;
    let snapshot = watch.snapshot();
    for row in rows.iter().filter(|row| watch.setup.cluster.tables.allows_database(&row.name)) {
        let lookup = |name: &str| match name {
            "database" => Some(row.name.as_str()),
            "uuid" => Some(row.id.as_str()),
            name => server.info.macros.get(name).map(String::as_str),
        };
        let arguments = engine::arguments(&row.engine_full);
        let expanded: Option<Vec<_>> =
            arguments.iter().map(|argument| engine::expand_macros(argument, lookup)).collect();
        let Some([path, shard, replica]) = expanded.as_deref() else { continue };
        let auxiliary = path.split_once(":/").filter(|_| !path.starts_with('/'));
        let (zookeeper_name, path) = auxiliary.unwrap_or((DEFAULT_ENSEMBLE, path));
        let ensemble = snapshot.ensemble_of(name, zookeeper_name).to_owned();
        let known = shards.entry((ensemble, lock_path::normalized(path), shard.clone())).or_default();
        known.database.clone_from(&row.name);
        known.servers.insert(format!("{shard}|{replica}"), name.to_owned());
    }
    Ok(())
}

async fn read_shard(
    znodes: &Znodes,
    path: &str,
    shard: &str,
    known: &Known,
) -> Result<Vec<DatabaseReplica>, Failure> {
    let mut registered = znodes.children(&format!("{path}/replicas")).await?;
    registered.retain(|name| name.split('|').next() == Some(shard));
    let names: BTreeSet<&String> = registered.iter().chain(known.servers.keys()).collect();
    let mut paths = vec![format!("{path}/max_log_ptr")];
    for name in &names {
        paths.extend(["active", "log_ptr"].map(|leaf| format!("{path}/replicas/{name}/{leaf}")));
    }
    let nodes = znodes.get(&paths).await?;
    let Some((end, nodes)) = nodes.split_first() else { return Ok(Vec::new()) };
    let end = end.as_ref().and_then(Znode::counter).unwrap_or(0);
    let mut replicas = Vec::new();
    for (name, [active, pointer]) in names.into_iter().zip(nodes.as_chunks::<2>().0) {
        let mut replica = DatabaseReplica {
            database: known.database.clone(),
            name: name.clone(),
            server: known.servers.get(name).cloned(),
            registered: registered.contains(name),
            active: active.is_some(),
            ..DatabaseReplica::default()
        };
        // A new replica starts at 0, and takes a snapshot instead of the log.
        let done = pointer.as_ref().and_then(Znode::counter).filter(|done| (1..end).contains(done));
        if let Some(done) = done.filter(|_| replica.active) {
            replica.next_statement = next_statement(znodes, path, done, end).await?;
        }
        replicas.push(replica);
    }
    Ok(replicas)
}

/// Replicas pass over entries that are empty or were never committed, without moving their pointers.
async fn next_statement(
    znodes: &Znodes,
    path: &str,
    done: u64,
    end: u64,
) -> Result<Option<NextStatement>, Failure> {
    const SEARCHED: usize = 10;
    for number in (done + 1..end).take(SEARCHED).chain([end]) {
        let znode = format!("{path}/log/query-{number:010}");
        if let [Some(entry), Some(_)] =
            znodes.get(&[znode.clone(), format!("{znode}/committed")]).await?.as_slice()
            && !entry.value.lines().any(|line| line.trim_end() == "query:")
        {
            return Ok(Some(NextStatement { znode, due_since_unix_millis: entry.created_unix_millis }));
        }
    }
    Ok(None)
}
