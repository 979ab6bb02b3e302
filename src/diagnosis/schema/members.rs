//! The servers whose tables and place in the cluster are known, and which of them share a shard.

use std::time::Duration;

use crate::model::definitions::Definitions;
use crate::model::server::{ServerInfo, Shard};
use crate::model::settings::ServerSettings;
use crate::model::view::{Replica, Server, View};

pub struct Member<'a> {
    pub name: &'a str,
    pub info: &'a ServerInfo,
    pub settings: &'a ServerSettings,
    pub definitions: &'a Definitions,
    /// When the definitions were read, by our clock.
    pub read_unix_millis: i64,
    /// Every shard of each `system.clusters` entry that has this server.
    pub entries: &'a [Shard],
    /// The other members of its shard, by index.
    peers: Vec<usize>,
}

pub struct Members<'a> {
    /// Sorted by name.
    pub all: Vec<Member<'a>>,
    pub is_complete: bool,
}

impl<'a> Members<'a> {
    pub fn of(view: &View<'a>) -> Self {
        let mut all: Vec<_> = view.servers.iter().filter_map(|&server| Member::read(view, server)).collect();
        all.sort_unstable_by_key(|member| member.name);
        let peers_of = |member: &Member<'a>| -> Vec<usize> {
            let others = all.iter().enumerate().filter(|(_, other)| other.name != member.name);
            others.filter(|(_, other)| member.shares_shard_with(other)).map(|(index, _)| index).collect()
        };
        let peers: Vec<_> = all.iter().map(peers_of).collect();
        for (member, peers) in all.iter_mut().zip(peers) {
            member.peers = peers;
        }
        let is_complete =
            all.len() == view.servers.len() && all.iter().all(|member| member.settings.gap.is_none());
        Self { all, is_complete }
    }

    pub fn peers_of(&self, member: &Member<'a>) -> impl Iterator<Item = &Member<'a>> {
        member.peers.iter().map(move |&index| &self.all[index])
    }

    /// The member that lists this replica now.
    pub fn holder_of(&self, replica: &Replica<'_>) -> Option<&Member<'a>> {
        let name = replica.state.and(replica.server)?.name();
        self.all.get(self.all.binary_search_by(|member| member.name.cmp(name)).ok()?)
    }
}

impl<'a> Member<'a> {
    fn read(view: &View<'a>, server: Server<'a>) -> Option<Self> {
        server.replicas()?;
        let settings = server.read(|snapshot| &snapshot.settings)?;
        Some(Self {
            name: server.name(),
            info: server.info().filter(|info| info.hidden_scopes.is_empty())?,
            settings,
            definitions: &settings.definitions,
            read_unix_millis: view.snapshot.settings.get(server.name())?.health.last_success_unix_millis?,
            entries: server.read(|snapshot| &snapshot.topology)?.as_slice(),
            peers: Vec::new(),
        })
    }

    /// How old one of this server's stamps was at a time of our clock.
    pub fn age_at(&self, unix_millis: i64, stamp_unix: u32) -> Duration {
        let then = (unix_millis / 1000).saturating_add(self.info.clock_skew_seconds);
        Duration::from_secs(then.saturating_sub(stamp_unix.into()).try_into().unwrap_or(0))
    }

    pub fn own_shards(&self) -> impl Iterator<Item = &'a Shard> + use<'a> {
        self.entries.iter().filter(|shard| shard.is_own && shard.is_real())
    }

    /// `None` too if it is in several, as with circular replication.
    pub fn only_shard_in(&self, cluster: &str) -> Option<&'a Shard> {
        let mut own = self.own_shards().filter(|shard| shard.cluster == cluster);
        own.next().filter(|_| own.next().is_none())
    }

    /// Its shards in `remote_servers`. The entry of a Replicated database speaks for that database alone.
    pub fn configured_shards(&self) -> impl Iterator<Item = &'a Shard> + use<'a> {
        let definitions = self.definitions;
        self.own_shards().filter(move |shard| {
            !definitions.is_replicated(shard.cluster.strip_prefix("all_groups.").unwrap_or(&shard.cluster))
        })
    }

    /// Whether a Replicated database is sharded as none of this server's clusters is.
    pub fn has_own_layout(&self, database: &str) -> bool {
        let shards_in = |cluster: &str| self.entries.iter().filter(|shard| shard.cluster == cluster).count();
        self.definitions.is_replicated(database)
            && self.configured_shards().all(|shard| shards_in(&shard.cluster) != shards_in(database))
    }

    /// Whether a Replicated database does without this server: it has several others, and this one is not empty.
    pub fn is_left_out_of(&self, database: &str, peer: &Member<'_>) -> bool {
        let shards = peer.entries.iter().filter(|shard| shard.cluster == database);
        peer.definitions.is_replicated(database)
            && !self.definitions.databases.contains_key(database)
            && shards.map(|shard| shard.hosts.len()).sum::<usize>() > 1
            && self.settings.tables.each().next().is_some()
    }

    /// Whether it has a table of this name that can take inserts and pass them to views.
    pub fn has_table(&self, database: &str, table: &str) -> bool {
        self.replicates(database, table)
            || self.definitions.plain.get(database, table).is_some()
            || self.definitions.null.get(database, table).is_some()
            || self.definitions.distributed.get(database, table).is_some()
    }

    pub fn replicates(&self, database: &str, table: &str) -> bool {
        self.settings.tables.get(database, table).is_some()
    }

    /// Every entry that has both must put them in one shard, and neither may be in two shards of one entry.
    fn shares_shard_with(&self, other: &Self) -> bool {
        let verdicts = self.configured_shards().filter_map(|ours| {
            let theirs = other.configured_shards().find(|theirs| theirs.cluster == ours.cluster)?;
            let are_alike = ours.hosts == theirs.hosts;
            // By a loopback address, each server means itself.
            (!are_alike || !ours.is_loopback()).then_some(are_alike)
        });
        let is_in_one = |member: &Self| {
            member.configured_shards().all(|shard| member.only_shard_in(&shard.cluster).is_some())
        };
        verdicts.reduce(|all, together| all && together) == Some(true) && is_in_one(self) && is_in_one(other)
    }
}
