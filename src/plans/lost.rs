//! Replicas with `is_lost=1` whose servers answer, and tables that have no other kind.

use super::builder::{Plan, names, table};
use super::case::Case;
use super::source::{Choice, Rejoin};
use super::step::Step;
use super::znode_change::ZnodeOp;
use super::{obstacles, rescue, stakes};
use crate::diagnosis::condition::Kind;
use crate::model::cause::FaultCause;
use crate::model::replica::ReplicaStatus;
use crate::model::view::Replica;

const NO_RESTART: &str =
    "Restart nothing meanwhile: a restart just after a clone can leave a replica empty and read-only.";

pub fn all(case: &Case<'_>, plan: &mut Plan) {
    plan.say(
        "No replica has another to clone. The one whose is_lost is set to 0 becomes the \
         truth, and the others detach the parts that it lacks.",
    );
    let (registered, unregistered): (Vec<_>, Vec<_>) =
        case.table.replicas.iter().partition(|replica| case.is_registered(replica) == Some(true));
    if !unregistered.is_empty() {
        plan.say(format!(
            "{} has no znodes, and is left as it is. Ask again afterwards.",
            names(&unregistered)
        ));
    }
    let Some(choice) = rescue::choose(case, plan, &registered, Rejoin::Clone) else { return };
    let Some(source) = registered.iter().copied().find(|replica| replica.name == choice.source) else {
        return;
    };
    let present: Vec<_> = registered.iter().copied().filter(|replica| replica.state.is_some()).collect();
    let followers = others(&present, source, ReplicaStatus::ReadOnly);
    if let Some(obstacle) = obstacles::find(case, &choice, &followers, Rejoin::Clone) {
        let then = format!(
            "Set {}/is_lost to 0, and wait until every replica takes writes.",
            case.replica_path(source)
        );
        return obstacles::by_hand(plan, obstacle, then);
    }
    stakes::recover_from(case, plan, &choice, Rejoin::Clone, |plan| {
        clone_from(case, plan, &choice, source, &present)
    });
}

fn others<'a>(
    present: &[&'a Replica<'a>],
    source: &Replica<'_>,
    status: ReplicaStatus,
) -> Vec<&'a Replica<'a>> {
    present
        .iter()
        .copied()
        .filter(|replica| replica.name != source.name && replica.status == status)
        .collect()
}

fn clone_from<'a>(
    case: &Case<'_>,
    plan: &mut Plan,
    choice: &Choice<'_>,
    source: &Replica<'_>,
    present: &[&'a Replica<'a>],
) {
    let followers = others(present, source, ReplicaStatus::ReadOnly);
    for follower in &followers {
        rescue::keep(case, plan, choice, follower);
    }
    // Which parts a clone keeps depends on the source's queue at that moment, and the source could fetch a part just
    // before it is detached. Either race would lose or duplicate rows, so the replicas are let in one after the other.
    let takes_turns = rescue::brings_parts_back(choice);
    let held_back = if takes_turns { followers.as_slice() } else { &[] };
    for follower in held_back {
        let description =
            format!("Keep {} from cloning until {} has read the log.", follower.name, source.name);
        plan.run(follower, description, format!("DETACH TABLE {} SYNC", table(follower)))
            .risk("It answers no query on this table until it is attached again, below.");
    }
    if takes_turns {
        let description = format!("Pause fetches on {} while the others clone it.", source.name);
        plan.run(source, description, format!("SYSTEM STOP FETCHES {}", table(source)));
    }
    if source.status == ReplicaStatus::Writable {
        plan.require_writable(source);
    }
    if let Some(step) = clear_flag(case, plan, source) {
        step.destructive("The other replicas move the parts that this one lacks to detached/clone_*.");
    }
    plan.wait_writable(source).risk(NO_RESTART);

    for follower in held_back {
        plan.run(
            follower,
            format!("Let {} clone.", follower.name),
            format!("ATTACH TABLE {}", table(follower)),
        );
    }
    for follower in &followers {
        plan.wait_writable(follower).risk(NO_RESTART);
    }
    // Only now, or a follower might clone one of these in place of the source.
    for replica in others(present, source, ReplicaStatus::Writable) {
        clear_flag_of_running(case, plan, replica);
    }
    if takes_turns {
        plan.run(source, "Resume fetches.", format!("SYSTEM START FETCHES {}", table(source)));
    }
    rescue::bring_back(case, plan, choice, present);
}

/// With a good replica left.
pub fn some(case: &Case<'_>, plan: &mut Plan) {
    for (replica, condition) in case.replicas_with(Kind::Lost) {
        let name = replica.name;
        if condition.cause() == Some(FaultCause::FlagSetWhileRunning) {
            clear_flag_of_running(case, plan, replica);
        } else if condition.fact().is_some() && replica.status == ReplicaStatus::ReadOnly {
            plan.say(format!("{name} clones a good replica by itself as soon as it has a session."));
            plan.advise(format!(
                "Wait for {name}, and leave its flag alone: with is_lost=0 it would skip the entries that it missed. If it \
                 stays read-only, its server's log says why. Parts that its source lacks go to detached/clone_*."
            ))
            .risk(NO_RESTART);
        }
    }
}

/// If the replica has stopped since, the log may have outrun it. The flag's version would not show that, as it is set
/// already.
fn clear_flag_of_running(case: &Case<'_>, plan: &mut Plan, replica: &Replica<'_>) {
    if case.registration(replica).is_some() {
        plan.require_writable(replica);
        clear_flag(case, plan, replica);
    }
}

/// `None` without a fresh reading of the flag's version.
fn clear_flag<'p>(case: &Case<'_>, plan: &'p mut Plan, replica: &Replica<'_>) -> Option<&'p mut Step> {
    let op = ZnodeOp::Set { value: "0".to_owned(), version: case.registration(replica)?.is_lost_version };
    let description = format!(
        "Clear is_lost of {}. If the version is refused, things have changed: ask again.",
        replica.name
    );
    Some(plan.znode(case, description, op, format!("{}/is_lost", case.replica_path(replica))))
}
