//! Joins what servers report with what their ensembles hold.

use std::collections::HashMap;

use super::fleet::Fleet;
use super::{Replica, Server, Table};
use crate::model::replica::ReplicaStatus;
use crate::model::setup::Setup;
use crate::model::snapshot::Snapshot;
use crate::model::znodes::{ReplicaZnodes, TableZnodes};

/// The most that a table is given room for in advance. Before the znodes are read, the estimate is far too high.
const USUAL_REPLICAS: usize = 3;

/// A list with an index, which takes less memory than a map of tables that becomes a list.
struct Tables<'a> {
    list: Vec<Table<'a>>,
    by_ensemble_and_path: HashMap<(&'a str, &'a str), usize>,
    replicas_each: usize,
}

impl<'a> Tables<'a> {
    /// For about so many tables, and replicas of them all.
    fn with_capacity(tables: usize, replicas: usize) -> Self {
        Self {
            list: Vec::with_capacity(tables),
            by_ensemble_and_path: HashMap::with_capacity(tables),
            replicas_each: replicas.div_ceil(tables.max(1)).min(USUAL_REPLICAS),
        }
    }

    fn entry(
        &mut self,
        ensemble: &'a str,
        path: &'a str,
        database: &'a str,
        name: &'a str,
    ) -> &mut Table<'a> {
        let index = *self.by_ensemble_and_path.entry((ensemble, path)).or_insert(self.list.len());
        if index == self.list.len() {
            let replicas = Vec::with_capacity(self.replicas_each);
            self.list.push(Table { replicas, ..Table::new(ensemble, path, database, name) });
        }
        &mut self.list[index]
    }
}

pub fn tables<'a>(
    setup: &Setup,
    snapshot: &'a Snapshot,
    servers: &[Server<'a>],
    fleet: &Fleet<'a>,
) -> Vec<Table<'a>> {
    let read = snapshot.znodes.0.values().filter_map(|reading| reading.remembered());
    let listings = snapshot.replicas.0.values().filter_map(|reading| reading.remembered());
    let mut tables = Tables::with_capacity(
        read.map(|ensemble| ensemble.tables.len()).sum(),
        listings.map(|listing| listing.replicas.len()).sum(),
    );
    for &server in servers {
        add_server(&mut tables, snapshot, server);
    }
    for (ensemble, reading) in &snapshot.znodes.0 {
        for (path, read) in reading.remembered().into_iter().flat_map(|znodes| &znodes.tables) {
            // A table that no server lists is still watched while its znodes last.
            let table = tables.entry(ensemble, path, &read.database, &read.table);
            add_znodes(table, read, reading.health.is_up(), fleet);
        }
    }
    let watched = |table: &Table<'_>| {
        !table.replicas.is_empty() && setup.cluster.tables.allows(table.database, table.name)
    };
    let mut tables = tables.list;
    tables.retain(watched);
    tables.sort_unstable_by_key(|table| (table.database, table.name, table.path, table.ensemble));
    for alike in tables.chunk_by_mut(|a, b| (a.database, a.name, a.path) == (b.database, b.name, b.path)) {
        let has_namesake = alike.len() > 1;
        alike.iter_mut().for_each(|table| table.has_namesake = has_namesake);
    }
    tables
}

/// A server that is down still has the replicas that it had when last seen.
fn add_server<'a>(tables: &mut Tables<'a>, snapshot: &'a Snapshot, server: Server<'a>) {
    let is_current = server.replicas().is_some();
    for state in snapshot.replicas.remembered(server.name()).into_iter().flat_map(|listing| &listing.replicas)
    {
        let (ensemble, path) =
            (snapshot.ensemble_of(server.name(), &state.zookeeper_name), &state.zookeeper_path);
        let table = tables.entry(ensemble, path, &state.database, &state.table);
        let replica = Replica {
            name: &state.replica_name,
            server: Some(server),
            status: match (is_current, state.is_writable()) {
                (false, _) => ReplicaStatus::Unknown,
                (true, true) => ReplicaStatus::Writable,
                (true, false) => ReplicaStatus::ReadOnly,
            },
            state: is_current.then_some(state),
            local_name: (&state.database, &state.table),
            was_read_only: !state.is_writable(),
            znodes: None,
            rival: None,
        };
        match position(table, replica.name) {
            Ok(index) => settle_claims(&mut table.replicas[index], replica),
            Err(index) => table.replicas.insert(index, replica),
        }
    }
}

/// Where a replica is, or belongs, in the order of names.
fn position(table: &Table<'_>, name: &str) -> Result<usize, usize> {
    table.replicas.binary_search_by_key(&name, |replica| replica.name)
}

/// Two servers list one replica.
fn settle_claims<'a>(earlier: &mut Replica<'a>, later: Replica<'a>) {
    let holder = |replica: &Replica<'a>| {
        replica.server.filter(|_| replica.status == ReplicaStatus::Writable).map(|server| server.address)
    };
    if earlier.state.is_none() && later.state.is_some() {
        // The replica has moved to another server.
        *earlier = later;
    } else if later.status == ReplicaStatus::ReadOnly {
        // The one that lost must not go unnoticed.
        *earlier = Replica { rival: holder(earlier).or(earlier.rival), ..later };
    } else if earlier.status == ReplicaStatus::ReadOnly {
        earlier.rival = holder(&later).or(earlier.rival);
    }
}

fn add_znodes<'a>(table: &mut Table<'a>, read: &'a TableZnodes, is_current: bool, fleet: &Fleet<'a>) {
    // No znodes for a writable replica means that the wrong tree was read, or a table dropped just now.
    let trusted = is_current && read.replicas.iter().all(|replica| replica.misses == 0);
    table.znodes = trusted.then_some(read);
    for znodes in &read.replicas {
        let index = match position(table, &znodes.name) {
            Ok(index) => index,
            Err(_) if !znodes.registered => continue,
            Err(index) => {
                let Some(replica) = unlisted(table, znodes, fleet) else { continue };
                table.replicas.insert(index, replica);
                index
            }
        };
        let replica = &mut table.replicas[index];
        replica.znodes = Some(znodes).filter(|read| trusted && read.status == replica.status);
    }
    // A dead server's memory of a replica that has since been dropped. One that was read-only may have
    // been so for want of znodes, which its absence does not cure.
    let may_exist = |name| {
        read.replicas.iter().any(|znodes| znodes.name == name && (znodes.registered || znodes.misses > 0))
    };
    table
        .replicas
        .retain(|replica| replica.state.is_some() || replica.was_read_only || may_exist(replica.name));
}

/// A registered replica that no server lists. `None` if its table was dropped and its znodes will follow.
fn unlisted<'a>(table: &Table<'a>, znodes: &'a ReplicaZnodes, fleet: &Fleet<'a>) -> Option<Replica<'a>> {
    let peers = || table.replicas.iter().filter_map(|replica| replica.server);
    // Shards may use the same replica names.
    let could_hold = |server: &Server<'a>| {
        peers().all(|peer| {
            peer.name() != server.name() && peer.macro_value("shard") == server.macro_value("shard")
        })
    };
    let remembered = znodes.server.as_deref().and_then(|name| fleet.named(name));
    let server =
        remembered.or_else(|| fleet.with_replica_macro(&znodes.name, peers().next()).find(could_hold));
    let is_dropping =
        |server: Server<'a>| server.settings()?.is_dropping((table.database, table.name), table.path, znodes);
    if server.and_then(is_dropping) == Some(true) {
        return None;
    }
    let lists_all = |server: Server<'a>| {
        server.replicas().is_some() && server.info().is_some_and(|info| info.hidden_scopes.is_empty())
    };
    let status = if server.is_some_and(lists_all) { ReplicaStatus::Missing } else { ReplicaStatus::Unknown };
    Some(Replica {
        name: &znodes.name,
        server,
        status,
        state: None,
        was_read_only: false,
        local_name: (table.database, table.name),
        znodes: None,
        rival: None,
    })
}
