//! Read-only replicas that are not lost: no znodes, unexpected parts, or no session.

use super::builder::{Plan, drop_replica_sql, of_table, table};
use super::case::Case;
use super::source::Rejoin;
use super::{causes, obstacles, rescue, stakes};
use crate::diagnosis::condition::Kind;
use crate::model::cause::FaultCause;
use crate::model::replica::ReplicaStatus;
use crate::model::view::Replica;

const ZERO_COPY: &str = "SYSTEM RESTORE REPLICA is reported to be unsafe on zero-copy tables";

pub fn plan(case: &Case<'_>, plan: &mut Plan) {
    let mut unregistered = Vec::new();
    for (replica, condition) in case.replicas_with(Kind::ReadOnly) {
        let name = replica.name;
        match condition.cause() {
            _ if replica.state.is_none() || case.is_lost(replica) == Some(true) => {}
            Some(FaultCause::MetadataMissing) => unregistered.push(replica),
            Some(FaultCause::UnexpectedParts) => unexpected_parts(case, plan, replica),
            Some(FaultCause::DuplicateName) => causes::duplicate_name(plan, replica),
            Some(FaultCause::IntersectingParts) => causes::intersecting_parts(case, plan, replica),
            Some(FaultCause::SessionExpired) => {
                plan.advise(format!(
                    "Check the ensemble's quorum, and the route to it from {name}. The replica reconnects by itself."
                ));
            }
            _ => {
                plan.advise(format!(
                    "If {name} stays read-only, search its server's log for the table's name."
                ));
            }
        }
    }
    if !unregistered.is_empty() {
        metadata_missing(case, plan, &unregistered);
    }
}

fn metadata_missing<'a>(case: &Case<'a>, plan: &mut Plan, unregistered: &[&'a Replica<'a>]) {
    let is_first = case.table.replicas.iter().all(|replica| case.is_registered(replica) == Some(false));
    if case.evidence.is_some_and(|evidence| evidence.has_leftover_znodes) {
        plan.say(
            "No replica is registered, but the table's own znodes remain. SYSTEM RESTORE REPLICA would now leave \
             every part in detached/.",
        );
        plan.advise(format!(
            "Find out who removed the replicas. If nothing else uses {}, delete it with its children, and ask again.",
            case.table.path
        ));
        return;
    } else if is_first {
        plan.say("No replica is registered. The first to be restored defines the data, and the others fetch from it.");
    } else if case.good_replicas().is_empty() {
        plan.advise("First get a registered replica to take writes, since a restored one copies from it. Then ask again.");
        return;
    }
    let Some(choice) = rescue::choose(case, plan, &case.replicas(|_| true), Rejoin::Restore) else { return };
    let mut in_order = unregistered.to_vec();
    in_order.sort_by_key(|replica| replica.name != choice.source);
    if let Some(obstacle) = obstacles::find(case, &choice, &in_order, Rejoin::Restore) {
        let then = format!(
            "Create a new replicated table under another path. Fill it from the copy on {}, with INSERT ... SELECT and \
             insert_deduplicate = 0. Compare the two, and then swap the tables' names.",
            choice.source
        );
        return obstacles::by_hand(plan, obstacle, then);
    }
    if is_first {
        plan.say(
            "A server that points at the wrong ensemble or root looks the same. Correct that instead, if so.",
        );
    }
    stakes::recover_from(case, plan, &choice, Rejoin::Restore, |plan| {
        for replica in &in_order {
            rescue::keep(case, plan, &choice, replica);
        }
        for replica in &in_order {
            restore(plan, replica, replica.name == choice.source);
        }
        let is_in_use = |replica: &Replica<'a>| {
            replica.status == ReplicaStatus::Writable
                || in_order.iter().any(|other| other.name == replica.name)
        };
        rescue::bring_back(case, plan, &choice, &case.replicas(is_in_use));
    });
}

fn restart(plan: &mut Plan, replica: &Replica<'_>) {
    let description = format!("Make {} notice that its znodes are gone.", replica.name);
    plan.run(replica, description, format!("SYSTEM RESTART REPLICA {}", table(replica)));
}

fn restore(plan: &mut Plan, replica: &Replica<'_>, is_source: bool) {
    let risk = match is_source {
        true => "It moves every part to detached/, and attaches them again under new names.",
        false => "It moves every part to detached/, and takes the source's data in their place.",
    };
    restart(plan, replica);
    let description = format!("Create the znodes of {} anew.", replica.name);
    plan.run(replica, description, format!("SYSTEM RESTORE REPLICA {}", table(replica))).destructive(risk);
    plan.wait_writable(replica);
}

fn unexpected_parts(case: &Case<'_>, plan: &mut Plan, replica: &Replica<'_>) {
    let name = replica.name;
    plan.say(format!(
        "No system table shows the unexpected parts of {name}. force_restore_data is no general cure, as it can make \
         them active on this replica alone."
    ));
    let Some(peer) = case.good_replicas().first().copied() else {
        plan.say("No other replica is healthy, so those parts may be the only copy. No safe step exists until one is.");
        return;
    };
    // A peer that still waits for parts may be waiting for ones that only this replica has.
    let has_all = peer.state.is_some_and(|state| state.inserts_in_queue == 0);
    let risk = format!("{name} takes the data of {}. Rows that only {name} has leave the table.", peer.name);
    if case.evidence.is_none() || !has_all || case.may_be_zero_copy() || !case.is_modern() {
        plan.advise(format!(
            "On {name}, copy the table's directory. It is given by: SELECT data_paths FROM system.tables WHERE {}",
            of_table(replica)
        ));
        plan.advise(format!(
            "Once {} waits for no part, run {} there, and then rebuild {name} from it. {ZERO_COPY}.",
            peer.name,
            drop_replica_sql(replica, peer)
        ))
        .destructive(risk);
        return;
    }
    // Its parts can be compared only once they are loaded, so the restore is left to the next plan.
    for peer in case.good_replicas() {
        plan.require_nothing_to_fetch(peer);
    }
    plan.drop_replica(replica, peer);
    restart(plan, replica);
    plan.advise(format!(
        "{name} is still read-only, but has now loaded every part. Run `{}` again: it compares those parts with the \
         others', and only then restores {name}.",
        case.table.explain_command()
    ));
}
