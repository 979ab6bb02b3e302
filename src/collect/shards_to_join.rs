//! Reads who is registered for the shards that a server is to join, and what its peers hold.
//!
//! A command's focus hides those of a table's views from the snapshot, so nothing here rests on its znodes.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use serde::Deserialize;

use super::watch::Poll;
use crate::base::failure::{Cause, Failure};
use crate::base::row::number;
use crate::base::text::literals;
use crate::model::catalog::{Catalogs, Enrolment, ShardRecord};
use crate::model::evidence::Part;
use crate::model::view::Table;
use crate::sources::keeper::Znodes;

/// Znodes go first, so that a part which a peer fetches meanwhile counts as held.
pub async fn read(poll: Poll<'_>, shards: &[&Table<'_>], catalogs: &mut Catalogs) {
    let mut records = BTreeMap::new();
    for shard in shards {
        match read_registered(&poll.znodes(shard.ensemble), shard.path).await {
            Ok(registered) => {
                _ = records.insert(key(shard), ShardRecord { registered, held: BTreeMap::new() })
            }
            Err(failure) => {
                catalogs.gaps.push(format!("The znodes of {} could not be read: {failure}", shard.title()));
                break;
            }
        }
    }
    let mut by_server = BTreeMap::<_, HashMap<_, _>>::new();
    for shard in shards {
        for replica in shard.replicas.iter().filter(|replica| replica.state.is_some()) {
            let Some(server) = replica.server else { continue };
            let name = (replica.local_name.0.to_owned(), replica.local_name.1.to_owned());
            by_server.entry(server.name()).or_default().insert(name, (key(shard), replica.name));
        }
    }
    for (server, replicas) in by_server {
        let tables = replicas.keys().map(|name| (name.clone(), Vec::new())).collect();
        match read_parts(poll, server, tables).await {
            Ok(tables) => {
                for (name, parts) in tables {
                    let Some((shard, replica)) = replicas.get(&name) else { continue };
                    records.entry(shard.clone()).and_modify(|record| {
                        record.held.insert((*replica).to_owned(), parts);
                    });
                }
            }
            Err(failure) => catalogs.gaps.push(format!("The parts on {server} could not be read: {failure}")),
        }
    }
    catalogs.shards = records;
}

fn key(shard: &Table<'_>) -> (String, String) {
    (shard.ensemble.to_owned(), shard.path.to_owned())
}

async fn read_registered(znodes: &Znodes, table: &str) -> Result<BTreeMap<String, Enrolment>, Failure> {
    let mut registered = BTreeMap::new();
    for name in znodes.children(&format!("{table}/replicas")).await? {
        let path = |leaf: &str| format!("{table}/replicas/{name}/{leaf}");
        let mut flags = znodes.get(&[path("is_active"), path("is_lost")]).await?.into_iter();
        let is_active = flags.next().flatten().is_some();
        let is_lost = flags.next().flatten().is_some_and(|flag| flag.value == "1");
        let names = if is_active { Vec::new() } else { znodes.children(&path("parts")).await? };
        let listed = names.iter().map(|part| named(part)).collect::<Result<_, _>>()?;
        registered.insert(name, Enrolment { is_active, is_lost, listed });
    }
    Ok(registered)
}

fn named(name: &str) -> Result<Part, Failure> {
    Part::named(name).ok_or_else(|| Failure::new(Cause::BadReply, format!("{name} is not a part's name")))
}

type Parts = HashMap<(String, String), Vec<Part>>;

/// Fills in the active parts of `tables`, with one query.
async fn read_parts(poll: Poll<'_>, server: &str, mut tables: Parts) -> Result<Parts, Failure> {
    #[derive(Deserialize)]
    struct Row {
        database: String,
        table: String,
        name: String,
        #[serde(deserialize_with = "number")]
        rows: u64,
        content: Option<String>,
    }
    /// Beyond this, a list of names makes the query too long, and saves little.
    const NAMED_TABLES: usize = 300;
    let server = poll.server_named(server)?;
    let content = server.info.schema.column_or("parts", "uncompressed_hash_of_compressed_files", "NULL");
    let mut sql = format!(
        "SELECT database, table, name, rows, {content} AS content FROM system.parts WHERE active AND database IN ({})",
        literals(tables.keys().map(|name| &name.0).collect::<BTreeSet<_>>())
    );
    if tables.len() <= NAMED_TABLES {
        sql += &format!(" AND table IN ({})", literals(tables.keys().map(|name| &name.1)));
    }
    let visit = |Row { database, table, name, rows, content }: Row| {
        if let Some(parts) = tables.get_mut(&(database, table)) {
            parts.push(Part { rows, content, ..named(&name)? });
        }
        Ok(())
    };
    server.client.scan(&sql, visit).await?;
    Ok(tables)
}
