//! Rules about replicas that have come to disagree: on the log, the schema, their znodes or their DDL.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use super::evaluate::Verdicts;
use super::rule::{
    CANNOT_TELL, CLEAR, Check, Context, Rule, Verdict, above, holds, holds_because, holds_on, minutes,
    older_than, rule,
};
use crate::collectors::databases::DatabaseReplica;
use crate::text::{count, span};
use crate::view::{DEFAULT_ENSEMBLE, Replica, Server, Sight, Table};
use crate::watch::Mode;

pub static LOG_PINNED: Rule =
    rule!(ClickHouseReplicationLogPinned, Warning, minutes(15), above(2.0), Check::Replica(log_pinned));
pub static METADATA_MISMATCH: Rule =
    rule!(ClickHouseMetadataMismatch, Warning, minutes(15), None, Check::Replica(metadata_mismatch));
pub static SPLIT_BRAIN: Rule =
    rule!(ClickHouseSplitBrain, Critical, minutes(10), None, Check::Own(split_brain));
pub static DDL_STUCK: Rule =
    rule!(ClickHouseDDLStuck, Warning, minutes(0), older_than(minutes(30)), Check::Cluster(ddl_stuck));
pub static DATABASE_REPLICA_UNHEALTHY: Rule =
    rule!(ClickHouseDatabaseReplicaUnhealthy, Warning, minutes(10), None, Check::Own(database_replicas));

/// The Altinity operator generates this entry with every host in one shard, whatever the real layout.
const MISDESCRIBING_CLUSTER: &str = "all-replicated";

fn log_pinned(context: &Context<'_>, table: &Table<'_>, replica: &Replica<'_>) -> Verdict {
    if !replica.is_active()? || replica.znodes?.is_lost {
        return CLEAR;
    }
    let (behind, limit) = (table.entries_behind(replica)?, table.log_limit()?);
    if behind.min(table.znodes?.swept.log_entries) as f64 <= context.threshold_number() * limit as f64 {
        return CLEAR;
    }
    let what = format!("{} of {} is active but {behind} entries behind", replica.name, table.title());
    holds(format!("{what}, which keeps the log from being trimmed to {limit}: see why it pulls none"))
}

fn metadata_mismatch(_: &Context<'_>, table: &Table<'_>, replica: &Replica<'_>) -> Verdict {
    if !table.metadata_is_behind(replica)? {
        return CLEAR;
    }
    // The ALTER may wait in the queue, or in the log of a replica that is away.
    let mut queued = replica.queue()?.into_iter().flat_map(|queue| &queue.groups);
    if queued.any(|group| group.kind == "ALTER_METADATA") || table.entries_behind(replica)? > 0 {
        return CLEAR;
    }
    holds(format!(
        "{} of {} has an older structure, and no ALTER is queued: compare SHOW CREATE TABLE on each replica",
        replica.name,
        table.title()
    ))
}

fn split_brain(context: &Context<'_>, verdicts: &mut Verdicts<'_>) {
    let view = context.view;
    let is_read =
        |server: &Server<'_>| server.replicas().is_some() && server.read(|it| &it.topology).is_some();
    if !view.servers.iter().all(is_read)
        || view.snapshot.origins.only().is_none_or(|it| it.current().is_none())
    {
        verdicts.cannot_tell_of_others();
    }
    for shards in view.tables.chunk_by(|a, b| (a.database, a.name) == (b.database, b.name)) {
        if let [first, _, ..] = shards {
            let labels = [("database", first.database), ("table", first.name)];
            verdicts.judge(context, &labels, |context| never_meet(context, shards));
        }
    }
}

/// Two servers must share a table's znodes if every entry that has both puts them in one shard.
fn never_meet(context: &Context<'_>, shards: &[Table<'_>]) -> Verdict {
    let places = |server: Server<'_>| -> Option<BTreeMap<String, BTreeSet<Vec<String>>>> {
        let mut places: BTreeMap<_, BTreeSet<_>> = BTreeMap::new();
        let own = context.view.snapshot.topology.remembered(server.name())?.iter().filter(|it| it.is_own);
        for shard in own.filter(|it| it.cluster != MISDESCRIBING_CLUSTER && it.cluster != "all-sharded") {
            places.entry(shard.cluster.clone()).or_default().insert(shard.hosts.clone());
        }
        // Old servers take every replica on their host for themselves.
        places.retain(|_, shards| shards.len() == 1);
        Some(places)
    };
    let mut homes = Vec::new();
    for table in shards {
        for replica in table.replicas.iter().filter(|it| it.local_name == (table.database, table.name)) {
            let Some(server) = replica.server.filter(|_| replica.sight != Sight::Missing) else { continue };
            homes.push((table, server, places(server)?, replica.state.is_some()));
        }
    }
    for (index, (table, server, places, seen)) in homes.iter().enumerate() {
        for (other, other_server, other_places, other_seen) in &homes[index + 1..] {
            let mut shared = places
                .iter()
                .filter_map(|(cluster, own)| Some(!own.is_disjoint(other_places.get(cluster)?)))
                .peekable();
            if (table.ensemble, table.path) == (other.ensemble, other.path)
                || shared.peek().is_none()
                || !shared.all(|together| together)
            {
                continue;
            }
            if !(*seen && *other_seen) {
                return CANNOT_TELL;
            }
            let (cause, how) = match table.path == other.path {
                true => ("different_ensembles", "different ensembles or chroots".to_owned()),
                false => ("different_paths", format!("{} and {}", table.path, other.path)),
            };
            let pair = format!("{} and {}", server.name(), other_server.name());
            return holds_because(
                cause,
                format!(
                    "{} does not replicate between {pair}, which use {how}: stop writes to one of them",
                    table.title()
                ),
            );
        }
    }
    CLEAR
}

fn ddl_stuck(context: &Context<'_>) -> Verdict {
    let reading = context.view.snapshot.ddl.only()?;
    let tasks = reading.current()?;
    let age = Duration::from_secs(tasks.age_seconds);
    if tasks.unfinished == 0 || age <= context.threshold_duration() {
        return CLEAR;
    }
    // The queue is read as soon as a server is back, which may be before it has worked its tasks off.
    let uptimes: Option<Vec<u64>> =
        context.view.servers.iter().map(|it| Some(it.info()?.uptime_seconds)).collect();
    let just_back = uptimes.into_iter().flatten().any(|uptime| uptime < context.intervals(50).as_secs());
    if just_back && context.view.setup.mode == Mode::Daemon {
        return CANNOT_TELL;
    }
    let (unfinished, hosts) = (count(tasks.unfinished, "ON CLUSTER task"), tasks.waiting_hosts.join(", "));
    holds(format!(
        "{unfinished} unfinished on {hosts}, {} for {}: see system.distributed_ddl_queue",
        tasks.oldest,
        span(age)
    ))
}

fn database_replicas(context: &Context<'_>, verdicts: &mut Verdicts<'_>) {
    let Some(replicas) = context.view.snapshot.databases.only().and_then(|it| it.current()) else {
        return verdicts.cannot_tell_of_others();
    };
    if !context.view.lists_every_table() {
        verdicts.cannot_tell_of_others();
    }
    for replica in replicas {
        let labels = [("database", replica.database.as_str()), ("replica", replica.name.as_str())];
        verdicts.judge_linked(context, &labels, None, Some(DEFAULT_ENSEMBLE), |_| database_replica(replica));
    }
}

fn database_replica(replica: &DatabaseReplica) -> Verdict {
    let (what, server) =
        (format!("Replica {} of database {}", replica.name, replica.database), replica.server.as_deref());
    let nearly_lost =
        replica.logs_to_keep.filter(|keep| replica.entries_behind > 0 && replica.entries_behind >= keep / 2);
    if !replica.registered {
        holds_on(
            server,
            "metadata_missing",
            format!("{what} has lost its znodes, and takes no DDL: keep its data, and see the runbook"),
        )
    } else if let Some(keep) = nearly_lost {
        let behind = replica.entries_behind;
        holds_on(
            server,
            "nearly_lost",
            format!("{what} is {behind} DDL entries behind, and only {keep} are kept: bring it back"),
        )
    } else if !replica.active {
        holds_on(
            server,
            "inactive",
            format!("{what} is inactive: bring it back, or drop it with SYSTEM DROP DATABASE REPLICA"),
        )
    } else {
        CLEAR
    }
}
