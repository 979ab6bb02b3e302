//! Reads every part of a shard's replicas: active, outdated and detached.

use serde::Deserialize;

use super::watch::{Connection, Poll};
use crate::base::failure::{Cause, Failure};
use crate::base::row::{flag, number};
use crate::base::text::literal;
use crate::model::evidence::{BlockEvidence, Directory, OnDisk, Part, TableRecords};
use crate::model::replica::ReplicaStatus;
use crate::model::view::{Replica, Table};

/// A table that is asked about by name is always read: a merge may just have covered rows on every replica.
pub fn is_called_for(poll: Poll<'_>, table: &Table<'_>) -> bool {
    let snapshot = poll.watch.snapshot();
    let comparison = snapshot.verification.current(table.ensemble).and_then(|all| all.tables.get(table.path));
    let has_signs = |replica: &Replica<'_>| {
        let detached = replica.read(|snapshot| &snapshot.broken_parts).flatten();
        detached.is_some_and(|found| !found.set_aside.parts.is_empty())
            || replica.entry_groups().iter().any(|group| group.stopped() == Some("MERGES"))
    };
    table.replicas.iter().all(|replica| replica.status == ReplicaStatus::Writable)
        && ((poll.watch.has_focus() && table.replicas.len() > 1)
            || poll.watch.is_suspect(table)
            || comparison.is_some_and(|comparison| !comparison.differences.is_empty())
            || table.replicas.iter().any(has_signs))
}

pub async fn read(
    poll: Poll<'_>,
    table: &Table<'_>,
    records: TableRecords,
) -> Result<BlockEvidence, Failure> {
    #[derive(Deserialize)]
    struct Clock {
        time: String,
    }
    let mut found = BlockEvidence { records, ..BlockEvidence::default() };
    for replica in &table.replicas {
        let Some(server) = replica.server else { continue };
        let server = poll.server_named(server.name())?;
        if found.server_time.is_empty() {
            found.server_time = server.client.row::<Clock>("SELECT toString(now()) AS time").await?.time;
        }
        // Plans compare contents, and name directories by their paths.
        if server.info.schema.has("parts", CONTENT)
            && server.info.schema.has("detached_parts", "modification_time")
        {
            found.disks.insert(replica.name.to_owned(), read_disk(&server, replica).await?);
        }
    }
    Ok(found)
}

const CONTENT: &str = "uncompressed_hash_of_compressed_files";

#[derive(Deserialize)]
struct PartRow {
    name: String,
    #[serde(deserialize_with = "flag")]
    active: bool,
    #[serde(deserialize_with = "number")]
    rows: u64,
    content: String,
    #[serde(deserialize_with = "number")]
    modified_unix: i64,
}

#[derive(Deserialize)]
struct DirectoryRow {
    name: String,
    path: String,
    #[serde(deserialize_with = "number")]
    modified_unix: i64,
}

async fn read_disk(server: &Connection, replica: &Replica<'_>) -> Result<OnDisk, Failure> {
    let (database, table) = (literal(replica.local_name.0), literal(replica.local_name.1));
    let from = |system_table: &str| {
        format!(
            "toUnixTimestamp(modification_time) AS modified_unix FROM system.{system_table} \
             WHERE database = {database} AND table = {table}"
        )
    };
    let mut disk = OnDisk::default();
    let sql = format!("SELECT name, active, rows, {CONTENT} AS content, {}", from("parts"));
    for PartRow { name, active, rows, content, modified_unix } in server.client.rows(&sql).await? {
        let named = Part::named(&name)
            .ok_or_else(|| Failure::new(Cause::BadReply, format!("{name} is not a part's name")))?;
        let parts = if active { &mut disk.active } else { &mut disk.outdated };
        parts.push(Part { rows, content: Some(content), modified_unix, ..named });
    }
    let sql = format!("SELECT name, path, {}", from("detached_parts"));
    for DirectoryRow { name, path, modified_unix } in server.client.rows(&sql).await? {
        disk.detached.push(Directory { name, path, modified_unix });
    }
    Ok(disk)
}
