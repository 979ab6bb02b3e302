//! Writable replicas that do not get on: no leader, a failing mutation, or a stuck queue.

use std::collections::BTreeSet;
use std::time::Duration;

use super::builder::{Plan, of_table, table};
use crate::collectors::queue::EntryGroup;
use crate::explain::case::Case;
use crate::text::{count, literal, one_line, span};
use crate::view::{Replica, Sight};

/// An entry or a mutation that has not failed is worth a word from this age on.
const SLOW_SECONDS: u64 = 300;

pub fn plan(case: &Case<'_>, plan: &mut Plan) {
    let writable = case.replicas(|replica| replica.sight == Sight::Writable);
    no_leader(case, plan, &writable);
    let mutation_fails = mutation(case, plan, &writable);
    for replica in writable {
        let mut causes = BTreeSet::new();
        for group in groups(replica).filter(|group| stopped(group).is_none()) {
            let is_explained = mutation_fails && group.kind == "MUTATE_PART";
            if (group.failing || group.oldest_seconds >= SLOW_SECONDS) && !is_explained {
                describe(plan, replica, group);
                if causes.insert(group.cause()) {
                    remedy(plan, replica, group);
                }
            }
        }
    }
}

/// Undoes `SYSTEM STOP`, which would make any later step that waits for a queue wait for ever.
pub fn resume(case: &Case<'_>, plan: &mut Plan) {
    for replica in case.replicas(|replica| replica.sight == Sight::Writable) {
        let mut resumed = BTreeSet::new();
        for group in groups(replica) {
            let Some(what) = stopped(group) else { continue };
            describe(plan, replica, group);
            if resumed.insert(what) {
                let description =
                    format!("Undo SYSTEM STOP {what} on {}, unless someone still needs it.", replica.name);
                plan.run(replica, description, format!("SYSTEM START {what} {}", table(replica)));
            }
        }
    }
}

fn groups<'a>(replica: &Replica<'a>) -> std::slice::Iter<'a, EntryGroup> {
    replica.queue().flatten().map(|queue| queue.groups.iter()).unwrap_or_default()
}

fn no_leader(case: &Case<'_>, plan: &mut Plan, writable: &[&Replica<'_>]) {
    let all_follow = case.table.replicas.iter().all(|it| it.state.is_some_and(|state| !state.is_leader));
    let Some(replica) = writable.first().filter(|_| all_follow) else { return };
    plan.say("No replica is a leader, so nothing assigns merges or trims the log.");
    if !case.is_modern() {
        plan.advise("Check that replicated_can_become_leader is not 0 on every server, and restart one on which it is 1.");
        return;
    }
    let (name, table) = (replica.name, table(replica));
    plan.run(
        replica,
        format!("Let {name} lead."),
        format!("ALTER TABLE {table} MODIFY SETTING replicated_can_become_leader = 1"),
    );
    plan.run(
        replica,
        "The setting applies at activation, so restart the replica.",
        format!("SYSTEM RESTART REPLICA {table}"),
    )
    .risk("Queries on this table wait or fail on that server until it has loaded its parts.");
    let query = format!(
        "SELECT count() FROM system.replicas WHERE {} AND is_leader AND NOT is_readonly",
        of_table(replica)
    );
    plan.wait(replica, format!("Wait until {name} leads."), query);
}

/// Returns whether a mutation fails.
fn mutation(case: &Case<'_>, plan: &mut Plan, writable: &[&Replica<'_>]) -> bool {
    let unfinished =
        writable.iter().filter_map(|&replica| Some((replica, replica.read(|it| &it.mutations)??)));
    let Some((replica, mutation)) = unfinished.min_by_key(|&(_, it)| (it.fail_reason.is_empty(), &it.id))
    else {
        return false;
    };
    let (id, name) = (&mutation.id, replica.name);
    if mutation.fail_reason.is_empty() {
        if mutation.age_seconds >= SLOW_SECONDS {
            let (age, left) =
                (span(Duration::from_secs(mutation.age_seconds)), count(mutation.parts_left.max(0), "part"));
            plan.say(format!(
                "Mutation {id} is {age} old and has {left} to go on {name}. It has not failed."
            ));
        }
        return false;
    }
    plan.say(format!(
        "Mutation {id} fails on {name}, and holds up later ones: {}",
        one_line(&mutation.fail_reason, 300)
    ));
    plan.advise("If the cause can be removed, such as a memory limit or a missing dictionary, do that: it retries by itself.");
    if case.is_modern() {
        let this = format!("{} AND mutation_id = {}", of_table(replica), literal(id));
        let cancel = |plan: &mut Plan| {
            plan.run(
                replica,
                "Note its command.",
                format!("SELECT command FROM system.mutations WHERE {this}"),
            );
            plan.run(replica, "Cancel it on every replica.", format!("KILL MUTATION WHERE {this}"));
            writable.iter().for_each(|replica| plan.sync(replica));
        };
        plan.confirm(
            format!("Decide whether to cancel mutation {id}. Do so only if it can never succeed."),
            cancel,
        )
        .destructive(
            "Parts that it has already changed stay changed, so the table may be left half mutated.",
        );
    }
    true
}

/// What `SYSTEM STOP` has switched off, if that is why the entries wait.
fn stopped(group: &EntryGroup) -> Option<&'static str> {
    let signs = [("fetches are cancelled", "FETCHES"), ("merges and mutations are cancelled", "MERGES")];
    signs.into_iter().find(|(sign, _)| group.postponed_because.contains(sign)).map(|(_, what)| what)
}

fn describe(plan: &mut Plan, replica: &Replica<'_>, group: &EntryGroup) {
    let reason = if group.failing { &group.exception } else { &group.postponed_because };
    plan.say(format!(
        "{} has {} of type {} waiting, the oldest ({}) for {}. {}",
        replica.name,
        count(group.entries, "queue entry"),
        group.kind,
        group.part,
        span(Duration::from_secs(group.oldest_seconds)),
        one_line(reason, 300),
    ));
}

fn remedy(plan: &mut Plan, replica: &Replica<'_>, group: &EntryGroup) {
    let name = replica.name;
    let advice = match group.cause() {
        "no_replica_has_part" => {
            "start the replica that has the part. If that one is gone for good, dropping it makes ClickHouse put an empty \
             part in its place, and the rows are lost"
        }
        "storage_error" => {
            "repair its access to the object store: credentials, route or quota. The entries retry by themselves"
        }
        "zero_copy_error" => {
            "a shared object could not be read, and the fetch is retried as a full download. If it keeps failing, run \
             `replwatch check --deep`"
        }
        "checksum_mismatch" => {
            "its result differs from another replica's, so it fetches that one. If that goes on, bring the servers to one \
             version and the same compression settings"
        }
        "disk_full" => {
            "free or add disk space, starting with old backups in shadow/. Never delete a part's directory"
        }
        "postponed" => {
            "the entries wait their turn. See system.merges and system.replicated_fetches for what runs"
        }
        _ => "no safe step is known. See last_exception in system.replication_queue, and the server's log",
    };
    plan.advise(format!("On {name}: {advice}."))
        .risk("Do not delete queue znodes: the replica would silently lack those parts.");
}
