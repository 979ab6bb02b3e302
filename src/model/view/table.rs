//! One shard of a replicated table, and its replicas.

use super::Server;
use crate::model::reading::{ByTable, Readings};
use crate::model::replica::{EntryGroup, ReplicaState, ReplicaStatus, TableQueue};
use crate::model::server::Address;
use crate::model::settings::TableSettings;
use crate::model::snapshot::Snapshot;
use crate::model::writes::Crowding;
use crate::model::znodes::{ReplicaZnodes, TableZnodes};

/// A table's ensemble and path.
pub type TableKey<'a> = (&'a str, &'a str);

pub struct Table<'a> {
    pub ensemble: &'a str,
    pub path: &'a str,
    pub database: &'a str,
    pub name: &'a str,
    /// A table in another ensemble has the same name and path, so only `ensemble` tells their labels apart.
    pub has_namesake: bool,
    /// The materialized view whose inner table it is.
    pub view_name: Option<&'a str>,
    pub(super) has_other_shards: bool,
    /// Sorted by name. Without `znodes`, there may be others.
    pub replicas: Vec<Replica<'a>>,
    pub znodes: Option<&'a TableZnodes>,
}

pub struct Replica<'a> {
    pub name: &'a str,
    pub server: Option<Server<'a>>,
    pub status: ReplicaStatus,
    /// Set for a writable or read-only replica.
    pub state: Option<&'a ReplicaState>,
    /// When its server last listed it.
    pub was_read_only: bool,
    /// The table's name on this replica's server, which need not be its name on the others.
    pub local_name: (&'a str, &'a str),
    /// Set if they were read while the replica looked as it does now.
    pub znodes: Option<&'a ReplicaZnodes>,
    /// Another server that takes writes under this replica's name, while this one is read-only.
    pub rival: Option<&'a Address>,
}

/// How far an inactive replica is from being marked lost.
#[derive(Clone, Copy, Debug)]
pub struct Headroom {
    pub behind: u64,
    pub limit: u64,
}

impl Headroom {
    pub fn left(self) -> u64 {
        self.limit.saturating_sub(self.behind)
    }

    pub fn used(self) -> f64 {
        self.behind as f64 / self.limit.max(1) as f64
    }
}

impl<'a> Table<'a> {
    /// It has no replica yet.
    pub(super) fn new(ensemble: &'a str, path: &'a str, database: &'a str, name: &'a str) -> Self {
        Self {
            ensemble,
            path,
            database,
            name,
            has_namesake: false,
            view_name: None,
            has_other_shards: false,
            replicas: Vec::new(),
            znodes: None,
        }
    }

    pub fn key(&self) -> TableKey<'a> {
        (self.ensemble, self.path)
    }

    pub fn labels(&self) -> [(&'static str, &'a str); 4] {
        let ensemble = ("ensemble", if self.has_namesake { self.ensemble } else { "" });
        [("database", self.database), ("table", self.name), ("zookeeper_path", self.path), ensemble]
    }

    pub fn replica_labels(&self, replica: &'a str) -> [(&'static str, &'a str); 5] {
        let [database, table, path, ensemble] = self.labels();
        [database, table, path, ensemble, ("replica", replica)]
    }

    /// Every registered replica's znodes, if all of them are known. Replicas being dropped are left out.
    pub fn registered(&self) -> Option<Vec<&'a ReplicaZnodes>> {
        self.znodes?;
        let all: Option<Vec<_>> = self.replicas.iter().map(|replica| replica.znodes).collect();
        Some(all?.into_iter().filter(|replica| replica.registered && !replica.being_dropped).collect())
    }

    /// Each leader trims the log by its own setting, so the smallest counts.
    pub fn log_limit(&self) -> Option<u64> {
        let limit = |leaders_only: bool| {
            let leads =
                |replica: &&Replica<'a>| !leaders_only || replica.state.is_some_and(|state| state.is_leader);
            self.replicas.iter().filter(leads).filter_map(|replica| replica.settings()?.log_limit).min()
        };
        limit(true).or_else(|| limit(false))
    }

    pub fn entries_behind(&self, replica: &Replica<'_>) -> Option<u64> {
        Some(self.znodes?.next_log_index?.saturating_sub(replica.znodes?.log_pointer?))
    }

    /// `None` for an active replica, which is never marked.
    pub fn headroom(&self, replica: &Replica<'_>) -> Option<Headroom> {
        replica.is_active().filter(|active| !active)?;
        Some(Headroom { behind: self.entries_behind(replica)?, limit: self.log_limit()? })
    }

    pub fn metadata_is_behind(&self, replica: &Replica<'_>) -> Option<bool> {
        let (table, own) = (self.znodes?.swept.metadata_version, replica.znodes?.metadata_version);
        Some(own.zip(table).is_some_and(|(own, table)| own < table))
    }

    /// Whether a replica's fetches do not get through to a peer.
    pub fn has_blocked_fetches(&self) -> bool {
        let has_queue = |replica: &&Replica<'a>| replica.state.is_some_and(|state| state.queue_size > 0);
        let mut groups = self.replicas.iter().filter(has_queue).flat_map(|replica| replica.entry_groups());
        groups.any(|group| group.interserver_cause().is_some())
    }

    /// Whether the last sweep saw something that may be passing, and so must be read again soon.
    pub fn needs_confirming(&self) -> bool {
        if self.znodes.is_some_and(|znodes| znodes.swept.quorum.is_some()) {
            return true;
        }
        let pins_log = |replica: &Replica<'_>| {
            let behind = self.entries_behind(replica).zip(self.log_limit());
            replica.status == ReplicaStatus::Writable && behind.is_some_and(|(behind, limit)| behind > limit)
        };
        self.replicas
            .iter()
            .any(|replica| self.metadata_is_behind(replica) == Some(true) || pins_log(replica))
    }
}

impl<'a> Replica<'a> {
    pub fn is_active(&self) -> Option<bool> {
        if self.status == ReplicaStatus::Writable {
            Some(true)
        } else {
            self.znodes.map(|znodes| znodes.is_active)
        }
    }

    /// The flag as it is, whether the replica is lost, new or being dropped. `None` without znodes.
    pub fn is_lost(&self) -> Option<bool> {
        self.znodes.filter(|znodes| znodes.registered).map(|znodes| znodes.is_lost)
    }

    pub fn settings(&self) -> Option<&'a TableSettings> {
        self.server?.settings()?.tables.get(self.local_name.0, self.local_name.1)
    }

    /// Its server has the table, and will load it when it is used.
    pub fn is_unloaded(&self) -> bool {
        let (settings, (database, table)) = (self.server.and_then(Server::settings), self.local_name);
        self.status == ReplicaStatus::Missing
            && settings.is_some_and(|settings| settings.unloaded.get(database, table).is_some())
    }

    /// What a collector read of this replica. The outer `None` is unknown, the inner one is "nothing".
    pub fn read<T>(
        &self,
        collector: impl FnOnce(&'a Snapshot) -> &'a Readings<ByTable<T>>,
    ) -> Option<Option<&'a T>> {
        self.state?;
        Some(self.server?.read(collector)?.get(self.local_name.0, self.local_name.1))
    }

    /// `None` if its parts were not read, or are far from every limit.
    pub fn crowding(&self) -> Option<Crowding> {
        let read = self.state.and(self.server)?.read(|snapshot| &snapshot.part_counts)?;
        read.tables.get(self.local_name.0, self.local_name.1)?.crowding()
    }

    pub fn queue(&self) -> Option<Option<&'a TableQueue>> {
        self.read(|snapshot| &snapshot.queue)
    }

    /// None, too, if the queue was not read.
    pub fn entry_groups(&self) -> &'a [EntryGroup] {
        self.queue().flatten().map(|queue| queue.groups.as_slice()).unwrap_or_default()
    }
}
