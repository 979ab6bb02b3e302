//! The reads of `explain` that only one fault calls for. A table that shows none of them costs nothing.

use std::collections::BTreeSet;

use serde::Deserialize;

use super::watch::Poll;
use crate::base::failure::Failure;
use crate::base::text::literal;
use crate::model::evidence::{Evidence, Local};
use crate::model::fault_evidence::{FaultEvidence, StoredEntry, partitions_in_use};
use crate::model::replica::ReplicaStatus;
use crate::model::view::Table;
use crate::sources::keeper::Znodes;

/// In all queues and the unread log together.
const MAX_ENTRIES: usize = 5_000;
/// Fewer children of `block_numbers` without a part are not worth a listing.
const FEWEST_LEFTOVERS: usize = 1_000;

/// `evidence` has the rest of what is read of the table.
pub async fn read(poll: Poll<'_>, table: &Table<'_>, evidence: &Evidence) -> Result<FaultEvidence, Failure> {
    let (znodes, mut found) = (poll.znodes(table.ensemble), FaultEvidence::default());
    if let Some(quorum) = table.znodes.and_then(|znodes| znodes.swept.quorum.as_ref()) {
        let status = znodes.get(&[format!("{}/quorum/status", table.path)]).await?.pop().flatten();
        found.quorum_version =
            status.filter(|status| status.czxid == quorum.czxid).map(|status| status.version);
    }
    if table.replicas.iter().filter_map(|replica| replica.state).any(|state| state.has_intersecting_parts()) {
        found.entries = Some(entries(&znodes, table, evidence).await?);
    }
    if has_many_leftovers(table, evidence) {
        found.unused_partitions = Some(unused_partitions(poll, &znodes, table).await?);
    }
    Ok(found)
}

async fn entries(
    znodes: &Znodes,
    table: &Table<'_>,
    evidence: &Evidence,
) -> Result<Vec<StoredEntry>, Failure> {
    let registered = || evidence.registered.iter().flatten();
    let mut entries = Vec::new();
    for name in znodes.children(&format!("{}/log", table.path)).await? {
        let index = name.strip_prefix("log-").and_then(|index| index.parse::<u64>().ok());
        let readers = registered().filter(|(_, replica)| index >= Some(replica.log_pointer.unwrap_or(0)));
        let due_on: Vec<_> = readers.map(|(name, _)| name.clone()).collect();
        if !due_on.is_empty() {
            entries.push(StoredEntry {
                path: format!("{}/log/{name}", table.path),
                due_on,
                ..Default::default()
            });
        }
    }
    for (replica, _) in registered() {
        let queue = format!("{}/replicas/{replica}/queue", table.path);
        entries.extend(znodes.children(&queue).await?.iter().map(|name| StoredEntry {
            path: format!("{queue}/{name}"),
            queue_of: Some(replica.clone()),
            due_on: vec![replica.clone()],
            ..Default::default()
        }));
    }
    if entries.len() > MAX_ENTRIES {
        return Err(Failure::limit("entries", MAX_ENTRIES).context("its queues and unread log"));
    }
    let paths: Vec<_> = entries.iter().map(|entry| entry.path.clone()).collect();
    let read = entries.into_iter().zip(znodes.get(&paths).await?);
    Ok(read
        .filter_map(|(entry, znode)| {
            znode.map(|znode| StoredEntry { version: znode.version, text: znode.value, ..entry })
        })
        .collect())
}

fn has_many_leftovers(table: &Table<'_>, evidence: &Evidence) -> bool {
    let children = table.znodes.map_or(0, |znodes| znodes.swept.children.block_numbers) as usize;
    let held = evidence.local.values().filter_map(|local| match local {
        Local::Table { parts, .. } => Some(parts),
        _ => None,
    });
    let partitions = || held.flatten().map(|part| &part.range.partition).collect::<BTreeSet<_>>().len();
    let can_forget = table.replicas.iter().all(|replica| {
        replica.status == ReplicaStatus::Writable
            && replica
                .server
                .and_then(|server| server.info())
                .is_some_and(|info| info.schema.can_forget_partitions())
    });
    can_forget && children >= FEWEST_LEFTOVERS && children >= partitions() + FEWEST_LEFTOVERS
}

async fn unused_partitions(
    poll: Poll<'_>,
    znodes: &Znodes,
    table: &Table<'_>,
) -> Result<BTreeSet<String>, Failure> {
    #[derive(Deserialize)]
    struct Row {
        id: String,
    }
    let mut unused = BTreeSet::from_iter(znodes.children(&format!("{}/block_numbers", table.path)).await?);
    // ClickHouse refuses any other id, and a patch's is tied to the blocks of another partition.
    unused
        .retain(|id| id.chars().all(|c| c.is_ascii_alphanumeric() || c == '-') && !id.starts_with("patch-"));
    for replica in &table.replicas {
        let server = poll.server_named(replica.server.map_or("", |server| server.name()))?;
        let (database, name) = (literal(replica.local_name.0), literal(replica.local_name.1));
        let in_use = partitions_in_use(&format!("database = {database} AND table = {name}"));
        for row in server.client.rows::<Row>(&format!("SELECT DISTINCT id FROM {in_use}")).await? {
            unused.remove(&row.id);
        }
    }
    Ok(unused)
}
