//! Which tables keep their locks where. Tables that are excluded from watching are here too: their locks
//! must not look ownerless.

use std::collections::{BTreeMap, BTreeSet};

use futures::future::join_all;

use crate::base::failure::{Cause, Failure};
use crate::base::parse::lock_path::DISK_TYPE_PREFIX;
use crate::collect::collectors::replicas;
use crate::collect::collectors::settings;
use crate::collect::watch::{Connection, Poll};
use crate::model::locks::TableLocks;
use crate::model::replica::ReplicaState;
use crate::model::settings::{RemoteSettings, ServerSettings};
use crate::sources::keeper::Znodes;

/// A server with a remote disk.
pub struct Host {
    pub connection: Connection,
    pub settings: ServerSettings,
}

pub struct HostedReplica {
    pub host: usize,
    pub name: String,
    pub database: String,
    pub table: String,
    pub settings: RemoteSettings,
}

/// One shard of a table on remote storage.
pub struct Owner {
    pub path: String,
    /// Never empty.
    pub replicas: Vec<HostedReplica>,
}

pub struct Directory {
    pub path: String,
    /// The copy of the locks under the table's own path, which only some replicas may keep.
    pub is_mirror: bool,
}

/// The locks under one shared id. Shards created with one UUID share it.
#[derive(Default)]
pub struct Subtree {
    pub shared_id: String,
    pub owners: Vec<Owner>,
    pub directories: Vec<Directory>,
}

#[derive(Default)]
pub struct Inventory {
    pub hosts: Vec<Host>,
    pub subtrees: Vec<Subtree>,
    pub unread_servers: Vec<String>,
    pub unread_shards: Vec<String>,
    /// `system.clusters` lists more hosts than are watched.
    pub has_unwatched_hosts: bool,
    pub gap: Option<Failure>,
    lockless: Vec<Owner>,
}

impl Owner {
    /// Whether two of its replicas may share objects, under a root that is known.
    pub fn may_share(&self) -> bool {
        self.replicas.len() > 1
            && self.replicas.iter().any(|replica| replica.settings.zero_copy)
            && self.replicas.iter().all(|replica| replica.settings.lock_root.is_some())
    }

    pub fn blank_report(&self, inventory: &Inventory) -> TableLocks {
        let (database, table) = self
            .replicas
            .first()
            .map(|replica| (replica.database.clone(), replica.table.clone()))
            .unwrap_or_default();
        let sees_frozen_parts = inventory.sees_frozen_parts();
        TableLocks { database, table, path: self.path.clone(), sees_frozen_parts, ..TableLocks::default() }
    }
}

impl Subtree {
    /// Every replica that a server lists, with its owner's index.
    pub fn replicas(&self) -> impl Iterator<Item = (usize, &HostedReplica)> {
        self.owners
            .iter()
            .enumerate()
            .flat_map(|(index, owner)| owner.replicas.iter().map(move |replica| (index, replica)))
    }
}

impl Inventory {
    /// Costs nothing on a cluster without remote disks.
    pub async fn read(poll: Poll<'_>, znodes: &Znodes) -> Result<Self, Failure> {
        let mut inventory = Self::default();
        let owners = inventory.read_servers(poll).await;
        if inventory.hosts.is_empty() {
            return Ok(inventory);
        }
        if let Some(failure) = poll.watch.snapshot.borrow().znodes.failure(poll.target) {
            return Err(failure.clone());
        }
        let defaults = inventory.hosts.iter().map(|host| &host.settings.defaults);
        let settings =
            defaults.chain(owners.iter().flat_map(|owner| &owner.replicas).map(|replica| &replica.settings));
        let roots: Vec<String> = settings
            .flat_map(|remote| [remote.lock_root.clone(), remote.written_root.clone()])
            .flatten()
            .collect::<BTreeSet<_>>()
            .into_iter()
            .collect();
        let mut subtrees: BTreeMap<String, Subtree> = BTreeMap::new();
        let by_disk_type: Vec<String> = disk_type_directories(znodes, &roots).await?.concat();
        for (directory, ids) in by_disk_type.iter().zip(znodes.list(&by_disk_type).await?) {
            for id in ids {
                let directory = Directory { path: format!("{directory}/{id}"), is_mirror: false };
                subtrees.entry(id).or_default().directories.push(directory);
            }
        }
        inventory.assign(znodes, owners, subtrees).await?;
        Ok(inventory)
    }

    async fn read_servers(&mut self, poll: Poll<'_>) -> Vec<Owner> {
        let snapshot = poll.watch.snapshot();
        let names: Vec<String> = snapshot.servers().map(|server| server.name().to_owned()).collect();
        let is_local = |name: &str| {
            snapshot.settings.current(name).is_some_and(|settings| settings.remote_disks.is_empty())
        };
        let reads: Vec<_> = names.iter().map(|name| read_host(poll, name, is_local(name))).collect();
        let mut owners: BTreeMap<String, Vec<HostedReplica>> = BTreeMap::new();
        for (name, result) in names.iter().zip(join_all(reads).await) {
            let (host, states) = match result {
                Ok(Some(read)) => read,
                Ok(None) => continue,
                Err(failure) => {
                    self.unread_servers.push(name.clone());
                    // A server that is down is reported as such.
                    if failure.cause != Cause::Unreachable && snapshot.server.current(name).is_some() {
                        self.gap = Some(failure.context(name));
                    }
                    continue;
                }
            };
            for state in states
                .into_iter()
                .filter(|state| snapshot.ensemble_of(name, &state.zookeeper_name) == poll.target)
            {
                let [database, table, name, zookeeper_path] =
                    [state.database, state.table, state.replica_name, state.zookeeper_path]
                        .map(|text| text.to_string());
                let Some(settings) =
                    host.settings.tables.get(&database, &table).and_then(|of_table| of_table.remote.clone())
                else {
                    continue;
                };
                let replica =
                    HostedReplica { host: self.hosts.len(), name, database, table, settings: *settings };
                owners.entry(zookeeper_path).or_default().push(replica);
            }
            self.hosts.push(host);
        }
        self.unread_shards = snapshot
            .shards_without(|server| !self.unread_servers.iter().any(|unread| unread == server.name()));
        let shards = snapshot.cluster_entries().flat_map(|entry| &entry.shards);
        let mut hosts: BTreeMap<&str, BTreeSet<&String>> = BTreeMap::new();
        shards.for_each(|shard| hosts.entry(&shard.cluster).or_default().extend(&shard.hosts));
        self.has_unwatched_hosts = hosts.values().any(|hosts| hosts.len() > names.len());
        let mut read = self.hosts.iter().map(|host| &host.connection.name);
        if let Some(name) = read.find(|name| snapshot.topology.remembered(name).is_none()) {
            self.unread_shards.push(format!("whatever system.clusters on {name} lists"));
        }
        owners.into_iter().map(|(path, replicas)| Owner { path, replicas }).collect()
    }

    async fn assign(
        &mut self,
        znodes: &Znodes,
        owners: Vec<Owner>,
        mut subtrees: BTreeMap<String, Subtree>,
    ) -> Result<(), Failure> {
        let mirrors = |owner: &Owner| owner.replicas.iter().any(|replica| replica.settings.compatible_layout);
        if subtrees.is_empty() && !owners.iter().any(|owner| mirrors(owner) || owner.may_share()) {
            self.lockless = owners;
            return Ok(());
        }
        let id_paths: Vec<String> =
            owners.iter().map(|owner| format!("{}/table_shared_id", owner.path)).collect();
        for (owner, id) in owners.into_iter().zip(znodes.get(&id_paths).await?) {
            // Its whole subtree may have been deleted.
            if let Some(id) = id.as_ref().filter(|_| owner.may_share()) {
                subtrees.entry(id.value.clone()).or_default();
            }
            // Servers from before shared ids keep locks under the table only.
            let id = id.map_or_else(|| owner.path.clone(), |id| id.value);
            if mirrors(&owner) {
                let is_mirror = owner.replicas.iter().any(|replica| replica.settings.written_root.is_some());
                let found = disk_type_directories(znodes, std::slice::from_ref(&owner.path)).await?.concat();
                let directories =
                    found.iter().map(|path| Directory { path: format!("{path}/shared"), is_mirror });
                subtrees.entry(id.clone()).or_default().directories.extend(directories);
            }
            let roots: BTreeSet<_> = owner
                .replicas
                .iter()
                .filter(|replica| replica.settings.zero_copy)
                .map(|replica| &replica.settings.lock_root)
                .collect();
            if roots.len() > 1
                && subtrees.get(&id).is_some_and(|subtree| {
                    subtree.directories.iter().filter(|directory| !directory.is_mirror).count() > 1
                })
            {
                let message = format!(
                    "the replicas of {} have different lock roots, so no lock protects one from another",
                    owner.path
                );
                self.gap = Some(Failure::new(Cause::Other, message));
            }
            match subtrees.get_mut(&id) {
                Some(subtree) => subtree.owners.push(owner),
                None => self.lockless.push(owner),
            }
        }
        self.subtrees =
            subtrees.into_iter().map(|(shared_id, subtree)| Subtree { shared_id, ..subtree }).collect();
        Ok(())
    }

    pub fn sees_frozen_parts(&self) -> bool {
        self.hosts.iter().all(|host| host.settings.sees_frozen_parts)
    }

    /// Zero-copy tables that have no lock yet.
    pub fn tables_without_locks(&self) -> impl Iterator<Item = TableLocks> {
        let zero_copy = self
            .lockless
            .iter()
            .filter(|owner| owner.replicas.iter().any(|replica| replica.settings.zero_copy));
        zero_copy.map(|owner| owner.blank_report(self))
    }
}

/// Settings are read afresh: a switch that was thrown a minute ago is what this audit is for.
async fn read_host(
    poll: Poll<'_>,
    name: &str,
    is_local: bool,
) -> Result<Option<(Host, Vec<ReplicaState>)>, Failure> {
    let connection = poll.server_named(name)?;
    connection.require_every_table()?;
    if is_local {
        return Ok(None);
    }
    let states = replicas::read(&connection, Some).await?;
    let settings = settings::read(&connection).await?;
    Ok(Some((Host { connection, settings }, states)))
}

/// Each parent's `zero_copy_<disk type>` children, as paths.
pub async fn disk_type_directories(znodes: &Znodes, parents: &[String]) -> Result<Vec<Vec<String>>, Failure> {
    let lists = parents.iter().zip(znodes.list(parents).await?);
    let paths = |(parent, names): (&String, Vec<String>)| {
        names
            .iter()
            .filter(|name| name.starts_with(DISK_TYPE_PREFIX))
            .map(|name| format!("{parent}/{name}"))
            .collect()
    };
    Ok(lists.map(paths).collect())
}
