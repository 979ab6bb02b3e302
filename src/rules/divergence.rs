//! Rules about replicas that have come to disagree: on the log, the schema, their znodes or their DDL.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use super::evaluate::Verdicts;
use super::rule::{
    CANNOT_TELL, CLEAR, Check, Context, Verdict, above, holds, holds_because, holds_on, minutes, older_than,
    rule,
};
use crate::collectors::databases::DatabaseReplica;
use crate::config::DEFAULT_ENSEMBLE;
use crate::text::{count, span};
use crate::view::{Replica, Server, Sight, Table, clock_lead};
use crate::watch::Mode;

rule! {
    /// **Meaning.** An active replica has stopped reading the replication log. An active replica is never
    /// marked lost, so its pointer keeps the log from being trimmed.
    ///
    /// **Impact.** The log grows in ZooKeeper without bound, slowing everything that lists it. The replica
    /// misses new data, and is marked lost if it goes inactive.
    ///
    /// **Confirm.** `replwatch explain DB.TABLE` compares the log pointers. Read
    /// `last_queue_update_exception` in that replica's `system.replicas`.
    ///
    /// **Fix.** Run `SYSTEM START PULLING REPLICATION LOG` if pulling was stopped; otherwise treat the
    /// exception. Once the pointer advances, a leader trims the log by itself.
    ///
    /// **Do not.** Never delete log entries or move `log_pointer` by hand: the replica would silently miss
    /// data. Restart it only as a last resort, since it may have to clone.
    LOG_PINNED = ClickHouseReplicationLogPinned,
    Warning, minutes(15), above(2.0), Check::Replica(log_pinned)
}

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

rule! {
    /// **Meaning.** A replica's metadata version is behind the table's, and no ALTER in its queue will bring
    /// it up to date.
    ///
    /// **Impact.** The replicas may disagree on columns or keys. Queries can differ between them, and later
    /// ALTERs and fetches can fail on this one.
    ///
    /// **Confirm.** Compare `SHOW CREATE TABLE` on each replica, and this replica's `metadata_version` znode
    /// with the version of the table's `metadata` znode. `replwatch explain DB.TABLE` shows whether it still
    /// reads the log.
    ///
    /// **Fix.** Pause schema changes, and run `SYSTEM SYNC REPLICA`. If it stays behind, check that a peer
    /// holds all its rows, then re-create this replica with the current definition.
    ///
    /// **Do not.** Never edit `metadata_version` or the table's `.sql` file to hide the difference, or repeat
    /// the ALTER.
    METADATA_MISMATCH = ClickHouseMetadataMismatch,
    Warning, minutes(15), None, Check::Replica(metadata_mismatch)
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

rule! {
    /// **Meaning.** Replicated tables of one name, on servers of one shard, do not share their znodes. They
    /// use `different_paths`, often through a wrong macro, or `different_ensembles`, which includes different
    /// chroots.
    ///
    /// **Impact.** Each side accepts writes that the other never gets, and looks healthy. Results depend on
    /// which server answers.
    ///
    /// **Confirm.** Run `replwatch explain DB.TABLE`. Compare `zookeeper_path` in `system.replicas`,
    /// `system.macros`, and each server's ZooKeeper configuration.
    ///
    /// **Fix.** Send writes to one side. On the other, rename the table to keep its rows, correct the
    /// configuration, and create a replica on the right path. Then insert the rows that only the renamed
    /// table has. If the tables are meant to be separate, correct `remote_servers`.
    ///
    /// **Do not.** Never drop either side before merging its rows, or just repoint it.
    SPLIT_BRAIN = ClickHouseSplitBrain,
    Critical, minutes(10), None, Check::Own(split_brain)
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
        for shard in own.filter(|it| it.is_real()) {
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

rule! {
    /// **Meaning.** An old `ON CLUSTER` task is still unfinished on some host.
    ///
    /// **Impact.** Each host runs these tasks in order, so later ones wait behind it, and schemas drift
    /// apart.
    ///
    /// **Confirm.** Find the entry and host in `system.distributed_ddl_queue`. On that host, look at
    /// `system.processes`, `system.mutations` and the `DDLWorker` lines in the log.
    ///
    /// **Fix.** Start the host if it is down. If it is running the task, clear what that waits for;
    /// `replwatch explain DB.TABLE` helps with replicated tables. If it never picks the task up, check that
    /// it recognizes its own name and port in `remote_servers`. Remove retired hosts from there.
    ///
    /// **Do not.** Never submit the statement again, or delete the task's znode before every remaining host
    /// has applied it.
    DDL_STUCK = ClickHouseDDLStuck,
    Warning, minutes(0), older_than(minutes(30)), Check::Cluster(ddl_stuck)
}

fn ddl_stuck(context: &Context<'_>) -> Verdict {
    let reading = context.view.snapshot.ddl.only()?;
    let tasks = reading.current()?;
    let age = Duration::from_secs(tasks.age_seconds);
    let servers = || context.view.servers.iter().copied();
    if tasks.unfinished == 0 || !context.is_too_old(age, || clock_lead(servers(), servers()))? {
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

rule! {
    /// **Meaning.** A replica of a Replicated database is inactive, has lost its znodes, or is nearly
    /// `logs_to_keep` entries behind the database's DDL log.
    ///
    /// **Impact.** It misses schema changes, and DDL statements wait for it. Past that limit it must recover
    /// from the metadata in ZooKeeper, and may move tables that differ into a separate database.
    ///
    /// **Confirm.** Compare the replica's `log_ptr` znode with the database's `max_log_ptr`, and read the
    /// server's log. `replwatch doctor` checks the connections.
    ///
    /// **Fix.** Start the server or restore its session, then run `SYSTEM SYNC DATABASE REPLICA`. If its
    /// znodes are gone, check the ensemble and chroot first. Remove a retired replica with
    /// `SYSTEM DROP DATABASE REPLICA`.
    ///
    /// **Do not.** Never edit `log_ptr`, or drop the database while it holds the only copy of any table.
    DATABASE_REPLICA_UNHEALTHY = ClickHouseDatabaseReplicaUnhealthy,
    Warning, minutes(10), None, Check::Own(database_replicas)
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
