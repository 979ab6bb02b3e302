//! The Replicated databases of the named servers. Only their own shards are read, and ahead of any scan.

use std::collections::{BTreeMap, BTreeSet};

use super::servers;
use crate::base::failure::Failure;
use crate::collect::collectors::databases::{Membership, memberships, next_statement};
use crate::collect::watch::Watch;
use crate::model::ddl::DatabaseReplica;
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
    let server = servers::connect(watch, "gate", name)?;
    if !server.info.schema.has("databases", "engine_full") {
        return Ok(());
    }
    for Membership { database, ensemble, path, shard, replica } in memberships(watch, &server).await? {
        let known = shards.entry((ensemble, path, shard)).or_default();
        known.database = database;
        known.servers.insert(replica, name.to_owned());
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
        if let Some((done, pointer)) = done.filter(|_| replica.active).zip(pointer.as_ref()) {
            replica.next_statement = next_statement(znodes, path, pointer, end - done).await?;
        }
        replicas.push(replica);
    }
    Ok(replicas)
}
