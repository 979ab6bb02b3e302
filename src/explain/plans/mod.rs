//! Diagnoses and recovery plans, a file for each family.
//!
//! A step is runnable only in a case that a test on real servers repairs with it. Any other case gets advice.

mod absent;
mod builder;
mod lost;
mod obstacles;
mod queue;
mod rescue;
mod restore;
mod stakes;
mod storage;

use self::builder::Plan;
use super::case::Case;
use super::step::Step;
use crate::text::count;
use crate::view::Sight;

pub fn plan(case: &Case<'_>) -> Plan {
    let mut plan = Plan::default();
    // Shared objects are protected before any step can detach or drop a part.
    storage::protect_shared_parts(case, &mut plan);
    storage::missing_objects(case, &mut plan);
    queue::resume(case, &mut plan);
    let before = plan.steps.len();
    if lost::all_are_lost(case) {
        lost::all(case, &mut plan);
    } else {
        absent::plan(case, &mut plan);
        restore::plan(case, &mut plan);
        lost::some(case, &mut plan);
    }
    // A replica that is away explains what waits for it, so those are only diagnosed until it is back.
    let after = plan.steps.len();
    queue::plan(case, &mut plan);
    if plan.steps[before..after].iter().any(Step::is_runnable) {
        plan.steps.truncate(after);
    }
    storage::leftover_locks(case, &mut plan);
    gaps(case, &mut plan);
    plan.healthy = plan.diagnosis.is_empty();
    if plan.healthy {
        plan.say("The table is healthy: every replica takes writes, none is lost, and nothing is stuck.");
    }
    notes(case, &mut plan);
    plan
}

fn gaps(case: &Case<'_>, plan: &mut Plan) {
    let table = case.table;
    plan.diagnosis.extend(case.evidence.into_iter().flat_map(|it| it.gaps.iter().cloned()));
    let is_ours = |target: &str| {
        target == table.ensemble
            || table.replicas.iter().filter_map(|it| it.server).any(|it| it.name() == target)
    };
    for unseen in case.view.unseen().iter().filter(|it| is_ours(&it.target)) {
        plan.say(format!("Not seen: {} of {}: {}", unseen.collector, unseen.target, unseen.message));
    }
    let unknown = case.replicas(|it| it.sight == Sight::Writable && case.is_lost(it).is_none());
    if !unknown.is_empty() {
        plan.say(format!("No znodes of {} were read, so is_lost is not known.", builder::names(&unknown)));
    }
}

/// What is worth knowing, and no fault.
fn notes(case: &Case<'_>, plan: &mut Plan) {
    let leaders = case.replicas(|replica| replica.state.is_some_and(|state| state.is_leader));
    if let ([leader], false) = (leaders.as_slice(), case.is_modern()) {
        let (name, node) = (leader.name, builder::node(leader));
        plan.say(format!(
            "The leader is {name} ({node}): on this version, OPTIMIZE and ALTER must go to it."
        ));
    }
    if let Some(lost) = case.table.znodes.map(|it| it.swept.lost_parts).filter(|&lost| lost > 0) {
        plan.say(format!(
            "ClickHouse has given up {} of this table and put empty ones in their place. Block ranges cannot show \
             those rows: look for them in each replica's detached/ folder, or in a backup.",
            count(lost, "part")
        ));
    }
}
