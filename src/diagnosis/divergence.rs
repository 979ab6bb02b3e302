//! Replicas that have come to disagree: on the log, the schema, their znodes or their DDL.

use std::collections::BTreeMap;
use std::time::Duration;

use super::condition::Kind;
use super::examiner::{Context, Examiner, OrUnknown, Outcome, RIGHT, fault, minor};
use super::subject::Subject;
use crate::base::text::{count, span};
use crate::model::cause::{FaultCause, UnknownReason};
use crate::model::ddl::DatabaseReplica;
use crate::model::reading::Reading;
use crate::model::replica::ReplicaStatus;
use crate::model::server::Shard;
use crate::model::setup::Mode;
use crate::model::view::{Replica, Server, Table, View, clock_lead};

pub fn examine(examiner: &mut Examiner<'_, '_>) {
    split_brains(examiner);
    examiner.check(Kind::DdlStuck, Subject::Cluster, ddl_stuck);
    database_replicas(examiner);
}

pub fn log_pinned(context: &Context<'_>, table: &Table<'_>, replica: &Replica<'_>) -> Outcome {
    if !replica.is_active().or_not_read()? || replica.znodes.or_not_read()?.is_lost {
        return RIGHT;
    }
    let (log_entries, limit) =
        (table.znodes.or_not_read()?.swept.log_entries, table.log_limit().or_unread_on(replica)?);
    let is_too_many = |entries: u64| entries as f64 > context.threshold_number() * limit as f64;
    if !is_too_many(log_entries) {
        return RIGHT;
    }
    let behind = table.entries_behind(replica).ok_or(UnknownReason::LogNeverRead)?;
    if !is_too_many(behind) {
        return RIGHT;
    }
    let subject = context.subject;
    fault(
        None,
        format!("{subject} is active but {behind} entries behind, so the log cannot be trimmed to {limit}."),
    )
}

pub fn metadata_mismatch(context: &Context<'_>, table: &Table<'_>, replica: &Replica<'_>) -> Outcome {
    if !table.metadata_is_behind(replica).or_not_read()? {
        return RIGHT;
    }
    if replica.status == ReplicaStatus::Missing {
        return Err(UnknownReason::NotShown);
    }
    replica.queue().or_unread_on(replica)?;
    if replica.entry_groups().iter().any(|group| group.kind == "ALTER_METADATA") {
        return minor(None, format!("{} has yet to apply an ALTER.", context.subject));
    }
    // The ALTER may wait in the log. On a busy table the replica is always a little behind, but not behind that.
    let pointer = replica.znodes.and_then(|znodes| znodes.log_pointer);
    if pointer
        .zip(context.history.log_end_at_mismatch(table, replica))
        .is_none_or(|(pointer, log_end)| pointer < log_end)
    {
        return Err(UnknownReason::NotShown);
    }
    fault(None, format!("{} has an older structure, and no ALTER is queued.", context.subject))
}

fn split_brains(examiner: &mut Examiner<'_, '_>) {
    let view = examiner.view;
    let is_read = |server: &Server<'_>| {
        server.replicas().is_some() && server.read(|snapshot| &snapshot.topology).is_some()
    };
    if !view.servers.iter().all(is_read) || view.snapshot.origins.only().and_then(Reading::current).is_none()
    {
        examiner.others_are_unknown(Kind::SplitBrain);
    }
    for shards in view.tables.chunk_by(|a, b| (a.database, a.name) == (b.database, b.name)) {
        if let [first, _, ..] = shards {
            let subject = Subject::AllShards { database: first.database, table: first.name };
            examiner.check(Kind::SplitBrain, subject, |context| never_meet(context, shards));
        }
    }
}

/// By `system.clusters` entry, the shard that the server is in.
fn own_shards<'a>(view: &View<'a>, server: Server<'_>) -> Option<BTreeMap<&'a str, &'a Shard>> {
    let mut shards: BTreeMap<&str, Vec<&Shard>> = BTreeMap::new();
    let entries = view.snapshot.topology.remembered(server.name())?;
    for shard in entries.iter().filter(|shard| shard.is_own && shard.is_real()) {
        shards.entry(shard.cluster.as_str()).or_default().push(shard);
    }
    // Old servers take every replica on their host for themselves.
    shards.retain(|_, own| own.windows(2).all(|pair| pair[0].hosts == pair[1].hosts));
    Some(shards.into_iter().filter_map(|(cluster, own)| Some((cluster, *own.first()?))).collect())
}

/// Whether two servers' own shards of one entry are one shard. `None` if they only read alike.
fn is_one_shard(ours: &Shard, theirs: &Shard) -> Option<bool> {
    let are_alike = ours.hosts == theirs.hosts;
    (!are_alike || !ours.is_loopback()).then_some(are_alike)
}

/// Two servers must share a table's znodes if every entry that has both puts them in one shard.
fn never_meet(context: &Context<'_>, shards: &[Table<'_>]) -> Outcome {
    let mut homes = Vec::new();
    for table in shards {
        for replica in
            table.replicas.iter().filter(|replica| replica.local_name == (table.database, table.name))
        {
            let Some(server) = replica.server.filter(|_| replica.status != ReplicaStatus::Missing) else {
                continue;
            };
            homes.push((
                table,
                server,
                own_shards(context.view, server).or_not_read()?,
                replica.state.is_some(),
            ));
        }
    }
    for (index, (table, server, ours, was_read)) in homes.iter().enumerate() {
        for (other, other_server, theirs, other_was_read) in &homes[index + 1..] {
            let in_both = ours.iter().filter_map(|(cluster, own)| is_one_shard(own, theirs.get(cluster)?));
            let are_one_shard = in_both.reduce(|all, together| all && together) == Some(true);
            if (table.ensemble, table.path) == (other.ensemble, other.path) || !are_one_shard {
                continue;
            }
            if !(*was_read && *other_was_read) {
                return Err(UnknownReason::NotRead);
            }
            let (cause, how) = match table.path == other.path {
                true => (FaultCause::DifferentEnsembles, "different ensembles or chroots".to_owned()),
                false => (FaultCause::DifferentPaths, format!("{} and {}", table.path, other.path)),
            };
            let pair =
                [server, other_server].map(|side| context.view.server_title(side.name())).join(" and ");
            return fault(
                cause,
                format!("{} does not replicate between {pair}, which use {how}.", context.subject),
            );
        }
    }
    RIGHT
}

fn ddl_stuck(context: &Context<'_>) -> Outcome {
    let tasks = context.view.snapshot.ddl.only().and_then(Reading::current).or_not_read()?;
    let age = Duration::from_secs(tasks.age_seconds);
    let servers = || context.view.servers.iter().copied();
    if tasks.unfinished == 0 || !context.is_too_old(age, || clock_lead(servers(), servers()))? {
        return RIGHT;
    }
    // The queue is read as soon as a server is back, which may be before it has worked its tasks off.
    let uptimes: Option<Vec<u64>> = servers().map(|server| Some(server.info()?.uptime_seconds)).collect();
    let just_back = uptimes.into_iter().flatten().any(|uptime| uptime < context.intervals(50).as_secs());
    if just_back && context.view.setup.mode == Mode::Daemon {
        return Err(UnknownReason::JustRestarted);
    }
    let (unfinished, hosts) = (count(tasks.unfinished, "ON CLUSTER task"), tasks.waiting_hosts.join(", "));
    fault(
        None,
        format!(
            "{hosts} did not finish {unfinished}. The oldest, {}, has waited {}.",
            tasks.oldest,
            span(age)
        ),
    )
}

fn database_replicas(examiner: &mut Examiner<'_, '_>) {
    let view = examiner.view;
    let replicas = view.snapshot.databases.only().and_then(Reading::current);
    if replicas.is_none() || !view.lists_every_table() {
        examiner.others_are_unknown(Kind::DatabaseReplica);
    }
    for replica in replicas.into_iter().flatten() {
        let DatabaseReplica { database, name, server, .. } = replica;
        let subject = Subject::DatabaseReplica { database, name, server: server.as_deref() };
        examiner.check(Kind::DatabaseReplica, subject, |context| database_replica(context, replica));
    }
}

fn database_replica(context: &Context<'_>, replica: &DatabaseReplica) -> Outcome {
    let (subject, behind) = (context.subject, replica.entries_behind);
    if !replica.registered {
        fault(
            FaultCause::MetadataMissing,
            format!("Replica {subject} has lost its znodes, and takes no DDL."),
        )
    } else if let Some(kept) = replica.logs_to_keep.filter(|kept| behind > 0 && behind >= kept / 2) {
        fault(
            FaultCause::NearlyLost,
            format!("Replica {subject} is {behind} DDL entries behind, and only {kept} are kept."),
        )
    } else {
        match super::database_log::stuck(context, replica) {
            Ok(None) | Err(_) if !replica.active => {
                fault(FaultCause::Inactive, format!("Replica {subject} is inactive."))
            }
            outcome => outcome,
        }
    }
}
