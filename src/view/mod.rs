//! The snapshot, joined into tables and replicas. Everything that is not known is `None`.

mod build;
mod server;
mod table;

use std::time::Duration;

use serde::Serialize;

use self::server::CLOCK_NOISE_SECONDS;
pub use self::server::{Server, clock_lead};
pub use self::table::{Replica, Sight, Table};
use crate::audits::locks::{Scan, TableLocks};
use crate::clock::Now;
use crate::collectors::Scope;
use crate::failure::{Cause, Failure};
use crate::snapshot::Snapshot;
use crate::watch::Setup;

pub struct View<'a> {
    pub setup: &'a Setup,
    pub snapshot: &'a Snapshot,
    pub now: Now,
    /// Two URLs of one server count once.
    pub servers: Vec<Server<'a>>,
    /// One for each ensemble and `zookeeper_path`, so one for each shard. Sorted by name.
    pub tables: Vec<Table<'a>>,
    clock_skew_millis: i64,
}

/// Something that was to be seen and was not, or only in part.
#[derive(Clone, Debug, Serialize)]
pub struct Unseen {
    pub cluster: String,
    pub target: String,
    pub collector: &'static str,
    pub cause: Cause,
    pub message: String,
    #[serde(skip)]
    pub scope: Scope,
    /// Its first poll has not ended.
    #[serde(skip)]
    pub waiting: bool,
}

impl<'a> View<'a> {
    pub fn new(setup: &'a Setup, snapshot: &'a Snapshot, now: Now) -> Self {
        let servers: Vec<_> = snapshot.servers().collect();
        let mut skews: Vec<i64> =
            servers.iter().filter_map(|it| Some(it.info()?.clock_skew_seconds)).collect();
        skews.push(0);
        skews.sort_unstable();
        let skew = Some(skews[(skews.len() - 1) / 2])
            .filter(|skew| skew.unsigned_abs() > CLOCK_NOISE_SECONDS)
            .unwrap_or(0);
        let tables = build::tables(setup, snapshot, &servers);
        Self { setup, snapshot, now, servers, tables, clock_skew_millis: skew.saturating_mul(1000) }
    }

    pub fn cluster(&self) -> &'a str {
        &self.setup.cluster.name
    }

    /// The age of a znode's stamp, by the median of our clock and the servers', so one wrong clock is outvoted.
    pub fn age_of(&self, unix_millis: i64) -> Duration {
        let now = self.now.unix_millis.saturating_add(self.clock_skew_millis);
        Duration::from_millis(now.saturating_sub(unix_millis).try_into().unwrap_or(0))
    }

    pub fn replicas(&self) -> impl Iterator<Item = (&Table<'a>, &Replica<'a>)> {
        self.tables.iter().flat_map(|table| table.replicas.iter().map(move |replica| (table, replica)))
    }

    /// Every shard of the table with this name.
    pub fn shards_of(&self, database: &str, name: &str) -> &[Table<'a>] {
        let start = self.tables.partition_point(|it| (it.database, it.name) < (database, name));
        let end = self.tables.partition_point(|it| (it.database, it.name) <= (database, name));
        &self.tables[start..end]
    }

    /// The latest lock scan of each ensemble, table by table.
    pub fn table_locks(&self) -> impl Iterator<Item = (&'a Scan, &'a TableLocks)> + use<'a> {
        let scans = self.snapshot.locks.each_current();
        scans.flat_map(|(_, _, scan)| scan.tables.iter().map(move |table| (scan, table)))
    }

    /// Whether a table that is not here can be taken as gone.
    pub fn lists_every_table(&self) -> bool {
        let discovered = self.snapshot.discovery.only().is_none_or(|it| it.remembered().is_some());
        let listed = |server: &Server<'_>| {
            self.snapshot.replicas.remembered(server.name()).is_some()
                && server.info().is_none_or(|info| info.hidden_scopes.is_empty())
        };
        discovered && self.servers.iter().all(listed)
    }

    /// A server that does not answer is listed once, not for each of its collectors.
    pub fn unseen(&self) -> Vec<Unseen> {
        let not_yet = Failure::new(Cause::Timeout, "not read yet");
        let is_up = |server: &str| self.snapshot.server.current(server).is_some();
        let entries = self.snapshot.health().filter(|it| it.scope != Scope::Server || is_up(it.target));
        let unseen = entries.filter_map(|entry| {
            let (health, waiting) = (entry.health, entry.health.is_waiting());
            let failure = health.failure.as_ref().or(health.gap.as_ref()).or(waiting.then_some(&not_yet))?;
            Some(Unseen {
                cluster: self.cluster().to_owned(),
                target: entry.target.to_owned(),
                collector: entry.collector,
                cause: failure.cause,
                message: failure.message.clone(),
                scope: entry.scope,
                waiting,
            })
        });
        unseen.collect()
    }

    /// What a command reports where the daemon would wait and see.
    pub fn too_early(&self, message: String) -> Unseen {
        let cluster = self.cluster().to_owned();
        let (collector, cause, scope) = ("check", Cause::Timeout, Scope::Cluster);
        Unseen { target: cluster.clone(), cluster, collector, cause, message, scope, waiting: true }
    }

    /// `system.clusters` shards of which no server was read, as "cluster shard N".
    pub fn unread_shards(&self) -> Vec<String> {
        self.snapshot.shards_without(|server| server.replicas().is_some())
    }
}
