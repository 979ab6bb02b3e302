//! Registered replicas that no server shows: stopped, nearly lost, gone for good, or back with an empty disk.

use super::builder::{Plan, drop_replica_sql, node, table};
use super::case::Case;
use super::stakes;
use crate::base::parse::{engine, lock_path};
use crate::base::text::identifier;
use crate::diagnosis::condition::Kind;
use crate::model::cause::FaultCause;
use crate::model::evidence::Local;
use crate::model::replica::ReplicaStatus;
use crate::model::view::Replica;

pub fn plan(case: &Case<'_>, plan: &mut Plan) {
    extend_log(case, plan);
    for (replica, cause) in case.replicas_with_fault(Kind::Inactive) {
        match cause {
            Some(FaultCause::TableMissing) => table_missing(case, plan, replica),
            _ => inactive(case, plan, replica),
        }
    }
    for replica in case
        .replicas(|replica| replica.status == ReplicaStatus::Unknown && replica.is_active() != Some(false))
    {
        plan.advise(format!(
            "Make sure that the server of {} runs and is configured: see `replwatch doctor`.",
            replica.name
        ));
    }
}

/// Each leader trims the log by its own setting, so it is raised on all.
fn extend_log(case: &Case<'_>, plan: &mut Plan) {
    let nearly_lost = case.replicas_with_fault(Kind::NearlyLost).into_iter().map(|(replica, _)| replica);
    let savable = nearly_lost.filter(|replica| case.is_lost(replica) == Some(false));
    let needed = savable
        .filter_map(|replica| case.table.headroom(replica))
        .map(|headroom| headroom.limit.max(headroom.behind));
    let Some(limit) = needed.max().map(|entries| entries.saturating_mul(10)) else { return };
    if !case.is_modern() {
        plan.advise(
            "This version cannot raise max_replicated_logs_to_keep while it runs: slow the writes instead.",
        );
        return;
    }
    for peer in case.replicas(|replica| replica.status == ReplicaStatus::Writable) {
        let sql = format!("ALTER TABLE {} MODIFY SETTING max_replicated_logs_to_keep = {limit}", table(peer));
        plan.run(peer, format!("Buy time: let {} keep more of the log.", peer.name), sql).risk(
            "The log takes memory in the ensemble. Put the setting back once the replica has caught up.",
        );
    }
}

fn inactive(case: &Case<'_>, plan: &mut Plan, replica: &Replica<'_>) {
    let name = replica.name;
    let outlook = match case.is_lost(replica) == Some(true) {
        true => "It will clone a good replica by itself, and move other parts to detached/clone_*",
        false => "It will catch up from the log by itself",
    };
    plan.advise(format!("If the server of {name} still exists, start it, and go no further. {outlook}."));
    let Some(peer) = case.good_replicas().first().copied() else { return };
    let lost = stakes::only_on(case, replica);
    let mut risk = format!("If {name} ever starts again, it is read-only until it is restored.");
    if case.may_be_zero_copy() {
        risk += " Its zero-copy locks stay, and pin their objects: see `replwatch locks`.";
    }
    let remove = |plan: &mut Plan| {
        plan.advise(format!("Keep a copy of the data directory of {name}, if any is left."));
        if case.is_modern() {
            plan.drop_replica(replica, peer);
        } else {
            plan.advise(format!(
                "This version cannot drop a replica: delete {}.",
                case.replica_path(replica)
            ));
        }
    };
    plan.confirm(format!("Decide whether {name} is gone for good. Remove it only if so."), remove)
        .destructive(lost.map_or(risk.clone(), |lost| format!("{lost} {risk}")));
}

fn table_missing(case: &Case<'_>, plan: &mut Plan, replica: &Replica<'_>) {
    let (name, table) = (replica.name, table(replica));
    match case.local(replica) {
        Some(Local::Detached) => {
            plan.say(format!("The table is detached on the server of {name}."));
            // A lost replica clones, and detaches the parts that its source lacks.
            let may_clone = case.is_lost(replica) != Some(false);
            let lost = stakes::only_on(case, replica).filter(|_| may_clone);
            plan.confirm_any_loss(lost, &format!("Decide whether {name} may clone a peer."), |plan| {
                plan.run(
                    replica,
                    "Attach it, unless it was detached on purpose.",
                    format!("ATTACH TABLE {table}"),
                );
                plan.wait_writable(replica);
                plan.sync(replica);
            });
        }
        Some(Local::Gone) => came_back_empty(case, plan, replica),
        _ => {
            plan.advise(format!(
                "On {}, check whether the table is still loading, or try ATTACH TABLE {table}. If its data is gone, remove \
                 the replica with SYSTEM DROP REPLICA on a healthy one, and create the table again.",
                node(replica)
            ));
        }
    }
}

fn came_back_empty(case: &Case<'_>, plan: &mut Plan, replica: &Replica<'_>) {
    let name = replica.name;
    plan.say(format!("{name} is registered, but its server has no such table: it came back empty."));
    let Some(peer) = case.good_replicas().first().copied() else {
        plan.advise(format!("Repair the other replicas first: {name} has none to copy from."));
        return;
    };
    plan.say(format!(
        "A data volume that is not mounted looks the same. Mounting it spares {name} a full copy."
    ));
    let lost = stakes::only_on(case, replica);
    let Some(create) = create_statement(case, replica, peer) else {
        plan.advise(format!(
            "If its data is gone: on {}, run {}. Then create the table on {} as it is there, with the path {} and the \
             replica name {name}. Create its materialized views too, before it takes writes. An .inner table is made by \
             creating its view.",
            node(peer),
            drop_replica_sql(replica, peer),
            node(replica),
            case.table.path
        ))
        .destructive(lost.unwrap_or_else(|| format!("{name} fetches every part anew.")));
        return;
    };
    plan.source_replica = Some(peer.name.to_owned());
    let gives_up_rows = lost.is_some();
    plan.confirm_any_loss(lost, &format!("Decide whether the data of {name} is gone for good."), |plan| {
        if !gives_up_rows {
            case.good_replicas().into_iter().for_each(|peer| plan.require_nothing_to_fetch(peer));
        }
        plan.drop_replica(replica, peer);
        let database = identifier(peer.local_name.0);
        plan.run(replica, "Create the database.", format!("CREATE DATABASE IF NOT EXISTS {database}"));
        plan.run(replica, format!("Create the table as it is on {}.", peer.name), create.to_owned());
        plan.wait_writable(replica);
        plan.sync(replica);
    });
}

/// The peer's definition, if the empty server's macros make this very replica of it.
fn create_statement<'a>(case: &Case<'a>, replica: &Replica<'_>, peer: &Replica<'_>) -> Option<&'a str> {
    let (definition, server) = (case.plain_definition(peer)?, replica.server?);
    let arguments = engine::arguments(&definition.engine_full);
    let expanded =
        |index: usize| engine::expand_macros(arguments.get(index)?, |name| server.macro_value(name));
    let is_same = lock_path::normalized(&expanded(0)?) == case.table.path && expanded(1)? == replica.name;
    // Without its views, the table would take inserts that never reach theirs.
    let has_views = definition.feeds_views || replica.local_name.1.starts_with(".inner");
    let is_proven =
        is_same && peer.local_name == replica.local_name && !case.may_be_zero_copy() && !has_views;
    is_proven.then_some(definition.create_table_query.as_str())
}
