//! Reads a batch of tables' znodes, in as few round trips as their dependencies allow.

use std::collections::HashMap;

use super::agenda::Request;
use super::quorum;
use crate::base::clock::Moment;
use crate::base::failure::Failure;
use crate::base::hash::hash;
use crate::model::replica::ReplicaStatus;
use crate::model::znodes::{Directories, ReplicaZnodes, Swept, TableZnodes};
use crate::sources::keeper::{Route, Znode, Znodes};

type Nodes = HashMap<String, Znode>;

/// Directories grow slowly, so small ones are counted at one sweep in so many.
const SWEEPS_PER_COUNT: u8 = 4;
const SMALL_DIRECTORY: u64 = 15_000;

pub async fn tables(znodes: &Znodes, requests: &[Request]) -> Result<Vec<TableZnodes>, Failure> {
    let directories: Vec<String> =
        requests.iter().map(|request| format!("{}/replicas", request.path)).collect();
    let registered = znodes.list(&directories).await?;
    let mut paths = Vec::new();
    for (request, names) in requests.iter().zip(&registered) {
        paths.extend(paths_of(request, names));
        if counts_children(znodes, request) && !names.is_empty() {
            let growing = Directories::default().each();
            paths.extend(growing.map(|(directory, _)| format!("{}/{directory}", request.path)));
        }
    }
    let found = znodes.get(&paths).await?;
    let nodes: Nodes = paths.into_iter().zip(found).filter_map(|(path, node)| Some((path, node?))).collect();
    let mut tables = Vec::new();
    for (request, names) in requests.iter().zip(&registered) {
        let mut table = assemble(request, names, &nodes);
        if counts_children(znodes, request) {
            count_children(request, &nodes, &mut table.swept);
        }
        complete(znodes, request, &mut table).await?;
        if request.sweep {
            let directory = nodes.get(&format!("{}/quorum", request.path));
            table.swept.quorum = quorum::read(znodes, request, directory).await?;
        }
        tables.push(table);
    }
    Ok(tables)
}

/// `system.zookeeper` gives these stats anyway, with their siblings.
fn counts_children(znodes: &Znodes, request: &Request) -> bool {
    let is_due = |swept: &Swept| {
        swept.sweeps_until_count == 0
            || swept.children.each().iter().any(|(_, children)| *children > SMALL_DIRECTORY)
    };
    let is_free = matches!(znodes.route, Route::ViaClickHouse(_));
    request.sweep && (is_free || request.earlier.as_ref().is_none_or(|earlier| is_due(&earlier.swept)))
}

/// From each directory's stat: none is listed.
fn count_children(request: &Request, nodes: &Nodes, swept: &mut Swept) {
    let [block_numbers, blocks, async_blocks, mutations] =
        Directories::default().each().map(|(directory, _)| {
            let node = nodes.get(&format!("{}/{directory}", request.path));
            node.map_or(0, |node| u32::try_from(node.children).unwrap_or(u32::MAX))
        });
    swept.children = Directories { block_numbers, blocks, async_blocks, mutations };
    swept.sweeps_until_count = match request.earlier {
        Some(_) => SWEEPS_PER_COUNT - 1,
        // All tables are first read together, and must not all be due together.
        None => (hash(&*request.path) % u64::from(SWEEPS_PER_COUNT)) as u8,
    };
}

fn known<'a>(request: &'a Request, name: &str) -> (ReplicaStatus, Option<&'a String>) {
    let found = request.replicas.iter().find(|(known, ..)| known == name);
    found.map_or((ReplicaStatus::Unknown, None), |(_, status, server)| (*status, server.as_ref()))
}

fn paths_of(request: &Request, registered: &[String]) -> Vec<String> {
    let (table, mut paths) = (&request.path, Vec::new());
    if request.sweep && !registered.is_empty() {
        paths.extend(["metadata", "lost_part_count", "log", "quorum"].map(|node| format!("{table}/{node}")));
    }
    for name in registered {
        // A writable replica is active, which saves a read.
        let status = known(request, name).0;
        let unproven = status != ReplicaStatus::Writable;
        let unlisted =
            status == ReplicaStatus::Missing || request.replicas.iter().all(|(known, ..)| known != name);
        let wanted = [
            ("is_lost", true),
            ("log_pointer", true),
            ("is_active", unproven),
            ("creator_info", unlisted),
            ("host", request.addresses),
            ("metadata_version", request.sweep),
        ];
        paths.extend(
            wanted
                .iter()
                .filter(|(_, is_wanted)| *is_wanted)
                .map(|(node, _)| format!("{table}/replicas/{name}/{node}")),
        );
    }
    paths
}

fn assemble(request: &Request, registered: &[String], nodes: &Nodes) -> TableZnodes {
    let node = |path: &str| nodes.get(&format!("{}/{path}", request.path));
    let earlier = request.earlier.as_deref();
    let unregistered =
        request.replicas.iter().map(|(name, ..)| name).filter(|name| !registered.contains(name));
    let replica = |name: &String| {
        let own = |leaf: &str| node(&format!("replicas/{name}/{leaf}"));
        let before = earlier.and_then(|table| table.replicas.iter().find(|replica| replica.name == *name));
        let ((status, server), registered) = (known(request, name), registered.contains(name));
        let missed = status == ReplicaStatus::Writable && !registered;
        ReplicaZnodes {
            name: name.clone(),
            status,
            // A replica that waits to be dropped is in no request, and only its server can say that it still waits.
            server: server.cloned().or_else(|| before?.server.clone()),
            registered,
            is_active: registered && (status == ReplicaStatus::Writable || own("is_active").is_some()),
            is_lost: own("is_lost").is_some_and(|flag| flag.value == "1"),
            is_lost_version: own("is_lost").map_or(0, |flag| flag.version),
            being_dropped: false,
            table_uuid: own("creator_info").and_then(|creator| table_uuid(&creator.value)),
            log_pointer: own("log_pointer")
                .filter(|pointer| !pointer.value.is_empty())
                .and_then(Znode::counter),
            metadata_version: match request.sweep {
                true => own("metadata_version").and_then(Znode::counter),
                false => before.and_then(|replica| replica.metadata_version),
            },
            misses: if missed { before.map_or(0, |replica| replica.misses).saturating_add(1) } else { 0 },
        }
    };
    let mut replicas = Vec::with_capacity(registered.len());
    replicas.extend(registered.iter().chain(unregistered).map(replica));
    let announced = |name: &String| {
        Some((name.clone(), announced_address(&node(&format!("replicas/{name}/host"))?.value)?))
    };
    let swept = || Swept {
        at: Moment::now(),
        lost_parts: node("lost_part_count").and_then(Znode::counter).unwrap_or(0),
        lost_parts_changed_unix_millis: node("lost_part_count").map_or(0, |count| count.modified_unix_millis),
        metadata_version: node("metadata").and_then(|metadata| metadata.version.try_into().ok()),
        log_entries: node("log").map_or(0, |log| log.children),
        quorum: None,
        children: earlier.map(|table| table.swept.children).unwrap_or_default(),
        sweeps_until_count: earlier.map_or(0, |table| table.swept.sweeps_until_count.saturating_sub(1)),
    };
    TableZnodes {
        database: request.database.clone(),
        table: request.table.clone(),
        read_at: Moment::now(),
        log_moved_unix: request.log_moved_unix,
        next_log_index: replicas
            .iter()
            .filter(|replica| replica.is_active)
            .filter_map(|replica| replica.log_pointer)
            .max(),
        replicas,
        swept: earlier.filter(|_| !request.sweep).map_or_else(swept, |table| table.swept.clone()),
        announced: registered.iter().filter(|_| request.addresses).filter_map(announced).collect(),
    }
}

/// From the lines `host: ...` and `port: ...`.
fn announced_address(host_znode: &str) -> Option<String> {
    let field = |prefix: &str| host_znode.lines().find_map(|line| line.strip_prefix(prefix));
    Some(format!("{}:{}", field("host: ")?, field("port: ")?))
}

/// From `<table UUID>|<server UUID>`. A table in an Ordinary database has the nil UUID.
fn table_uuid(creator_info: &str) -> Option<String> {
    let (uuid, _) = creator_info.split_once('|')?;
    (uuid.len() == 36 && !uuid.starts_with("00000000-0000-")).then(|| uuid.to_owned())
}

/// The reads that only some tables need.
async fn complete(znodes: &Znodes, request: &Request, table: &mut TableZnodes) -> Result<(), Failure> {
    // Dropping a replica sets the flag and then deletes `host`.
    for replica in table
        .replicas
        .iter_mut()
        .filter(|replica| replica.is_lost && replica.status != ReplicaStatus::Writable)
    {
        let host = format!("{}/replicas/{}/host", request.path, replica.name);
        replica.being_dropped = znodes.get(&[host]).await?.iter().all(Option::is_none);
    }
    if table.next_log_index.is_some() || !table.replicas.iter().any(|replica| replica.registered) {
        return Ok(());
    }
    // With no active replica the log stands still, so it is listed once.
    let idle =
        request.earlier.as_ref().filter(|earlier| earlier.replicas.iter().all(|replica| !replica.is_active));
    table.next_log_index = idle.and_then(|earlier| earlier.next_log_index);
    if table.next_log_index.is_none() {
        let entries = znodes.children(&format!("{}/log", request.path)).await?;
        let last = entries.iter().filter_map(|name| name.strip_prefix("log-")?.parse::<u64>().ok()).max();
        table.next_log_index = Some(last.map_or(0, |index| index.saturating_add(1)));
    }
    Ok(())
}
