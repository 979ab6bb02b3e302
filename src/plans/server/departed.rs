//! Sorts the inactive replicas by the server that they were on.

use std::collections::BTreeMap;

use super::retirement::{self, Retirement};
use super::vacancy::{Wanted, may_have_been};
use crate::cluster_report::ClusterReport;
use crate::diagnosis::condition::{Condition, Kind};
use crate::diagnosis::subject::Subject;
use crate::model::catalog::{Catalogs, DatabaseReplicaName};
use crate::model::cause::FaultCause;
use crate::model::evidence::Evidence;
use crate::model::reading::Reading;
use crate::model::view::{Server, View};
use crate::plans::case::Case;

#[derive(Default)]
pub struct Departed<'a> {
    /// `None` unless it has said which replicas are its own.
    pub server: Option<Server<'a>>,
    pub replica: &'a str,
    pub retirement: Retirement<'a>,
    pub conditions: Vec<&'a Condition<'a>>,
    /// The tables and databases that no good replica can drop it from.
    pub stranded: Vec<String>,
    /// No server of its shard was read, so nothing tells what its tables hold.
    pub is_of_unseen_shard: bool,
}

/// No server that answers has the replica.
pub fn is_departure(cause: Option<FaultCause>) -> bool {
    matches!(cause, Some(FaultCause::ServerDown | FaultCause::UnknownServer))
}

/// The servers that a replica may be on: its own if that is known, and else any that has not listed its replicas.
pub fn candidates<'a>(view: &View<'a>, known: Option<Server<'a>>) -> Vec<Server<'a>> {
    let has_never_listed = |server: &Server<'_>| view.snapshot.replicas.remembered(server.name()).is_none();
    known.map_or_else(
        || view.servers.iter().copied().filter(has_never_listed).collect(),
        |server| vec![server],
    )
}

/// The configuration or discovery still lists the server, or discovery cannot tell.
pub fn may_return(view: &View<'_>, known: Option<Server<'_>>) -> bool {
    let discovery = &view.setup.cluster.clickhouse.discovery;
    let found = view.snapshot.discovery.only().and_then(Reading::current);
    let misses_members =
        discovery.cluster.is_some() && found.is_none_or(|found| !found.not_allowed.is_empty());
    // A pod loses its DNS record while it restarts.
    !candidates(view, known).is_empty() || misses_members || discovery.dns
}

/// The servers that are down while no replica is inactive and every shard is seen. One among the configured `urls`
/// counts only if it is the only such server, and a server `is_named`.
pub fn retired(report: &ClusterReport<'_>, is_named: bool) -> Vec<String> {
    let view = &report.view;
    let is_absence = |condition: &Condition<'_>| {
        matches!(condition.kind, Kind::Inactive | Kind::DatabaseReplica | Kind::ClusterUnreachable)
    };
    if report.diagnosis.conditions.iter().any(is_absence) || !view.unread_shards().is_empty() {
        return Vec::new();
    }
    let down = view.servers.iter().copied().filter(|server| server.answers() == Some(false));
    let (configured, mut retired): (Vec<_>, Vec<_>) =
        down.partition(|server| view.snapshot.configured.iter().any(|seed| seed.url == server.address.url));
    if is_named && configured.len() == 1 {
        retired.extend(configured);
    }
    retired.iter().map(|server| server.name().to_owned()).collect()
}

/// By the server's name, or else the replica's.
pub fn find<'a>(
    report: &'a ClusterReport<'a>,
    catalogs: &'a Catalogs,
    evidence: &'a [Evidence],
    wanted: Wanted<'_>,
) -> BTreeMap<&'a str, Departed<'a>> {
    let (view, mut all) = (&report.view, BTreeMap::<_, Departed<'a>>::new());
    for condition in report.diagnosis.conditions.iter().filter(|condition| condition.is_fault()) {
        let Subject::Replica { table, name, .. } = condition.subject else { continue };
        if condition.kind != Kind::Inactive || !is_departure(condition.cause()) {
            continue;
        }
        let mut shards = view.shards_of(table.database, table.name).iter();
        let Some(shard) = shards.find(|shard| shard.key() == (table.ensemble, table.path)) else { continue };
        let Some(replica) = shard.replicas.iter().find(|replica| replica.name == name) else { continue };
        if !shard.replicas.iter().any(|replica| wanted(replica.local_name.0, replica.local_name.1)) {
            continue;
        }
        let case = Case::new(report, shard, evidence.iter().find(|evidence| evidence.is_of(shard)));
        // The table's own entry says how to do it by hand.
        if !case.is_modern() {
            continue;
        }
        let departed = all.entry(replica.server.map_or(name, Server::name)).or_default();
        (departed.server, departed.replica) = (replica.server, name);
        departed.conditions.push(condition);
        match retirement::is_possible(&case) {
            true => departed.retirement.add(&case, replica),
            false => departed.stranded.push(shard.title()),
        }
    }
    for condition in report.diagnosis.conditions.iter().filter(|condition| condition.is_fault()) {
        let Subject::DatabaseReplica { database, name, server } = condition.subject else { continue };
        let server = view.servers.iter().copied().find(|known| Some(known.name()) == server);
        let is_here = server.is_some_and(|server| server.answers() != Some(false))
            || view.servers.iter().any(|&server| may_have_been(catalogs, server, database, name));
        let found = inactive_in(view, catalogs, database, name).filter(|_| !is_here && wanted(database, ""));
        let (Some((replica, peer)), Some((_, short_name))) = (found, name.split_once('|')) else { continue };
        let departed = all.entry(server.map_or(short_name, Server::name)).or_default();
        (departed.server, departed.replica) = (server, short_name);
        departed.conditions.push(condition);
        let mut seen =
            catalogs.servers.values().filter_map(|catalog| catalog.databases.get(database)?.replica.as_ref());
        departed.is_of_unseen_shard |= !seen.any(|other| other.shard == replica.shard);
        departed.retirement.databases.push((database, replica, peer));
    }
    all
}

/// The registered, inactive replica of this `shard|replica` name, and a server whose replica is active.
fn inactive_in<'a>(
    view: &View<'a>,
    catalogs: &Catalogs,
    database: &str,
    name: &str,
) -> Option<(DatabaseReplicaName, Server<'a>)> {
    let (shard, replica) = name.split_once('|')?;
    view.servers.iter().find_map(|&peer| {
        let theirs = catalogs.servers.get(peer.name())?.databases.get(database)?.replica.as_ref()?;
        let replicas = &catalogs.znodes_of(theirs)?.replicas;
        let gone =
            DatabaseReplicaName { shard: shard.to_owned(), replica: replica.to_owned(), ..theirs.clone() };
        (*replicas.get(&theirs.full())? && !*replicas.get(name)?).then_some((gone, peer))
    })
}
