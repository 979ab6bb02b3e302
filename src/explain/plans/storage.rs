//! Zero-copy locks, and the objects behind parts.

use std::collections::BTreeSet;
use std::time::Duration;

use super::builder::{Plan, list, table};
use crate::audits::locks::{Scan, TableLocks, Verdict};
use crate::audits::objects;
use crate::explain::case::Case;
use crate::explain::znode_change::ZnodeOp;
use crate::text::{count, span};

/// A dropped replica can leave a million locks, which no one pastes.
const LOCK_STEPS: usize = 200;
const OLD_EXCLUSIVE_LOCK: Duration = Duration::from_secs(3600);

fn locks<'a>(case: &Case<'a>) -> Option<(&'a Scan, &'a TableLocks)> {
    let scan = case.view.snapshot.locks.current(case.table.ensemble)?;
    Some((scan, scan.tables.iter().find(|locks| locks.path == case.table.path)?))
}

fn note_the_rest(case: &Case<'_>, plan: &mut Plan, locks: usize) {
    if locks > LOCK_STEPS {
        let (rest, again) = (count(locks - LOCK_STEPS, "more lock"), case.table.explain_command());
        plan.advise(format!("Run `{again}` again for {rest}."));
    }
}

pub fn protect_shared_parts(case: &Case<'_>, plan: &mut Plan) {
    let Some((_, locks)) = locks(case) else { return };
    for replica in case.replicas(|replica| locks.disabled.iter().any(|it| it.replica == replica.name)) {
        let name = replica.name;
        plan.say(format!(
            "Zero-copy is off on {name}, which still shares objects. It deletes them without consulting the locks, so any \
             merge or drop there destroys its peers' data."
        ));
        let sql = format!(
            "ALTER TABLE {} MODIFY SETTING allow_remote_fs_zero_copy_replication = 1",
            table(replica)
        );
        plan.run(replica, format!("Switch zero-copy on again on {name}."), sql);
        plan.advise(
            "Run `replwatch check --deep` for objects that are already gone. To leave zero-copy safely, stop writes, copy \
             into a new table without it, EXCHANGE TABLES, and drop the old one with the setting still on.",
        );
    }
    if !locks.missing.is_empty() {
        let parts = list(locks.missing.iter().map(|it| it.part.as_str()));
        plan.say(format!(
            "Locks are missing for {parts}. When the peers release theirs, objects in use are deleted."
        ));
    }
    for shared in locks.missing.iter().take(LOCK_STEPS) {
        let description = format!("Lock {} for {}.", shared.part, shared.replica);
        plan.znode(case, description, ZnodeOp::Create, format!("{}/{}", shared.object_path, shared.replica))
            .risk("If the part has been merged away since, this fails or leaves a stale lock. Neither loses data.");
    }
    note_the_rest(case, plan, locks.missing.len());
}

pub fn leftover_locks(case: &Case<'_>, plan: &mut Plan) {
    let Some((scan, locks)) = locks(case) else { return };
    for lock in locks.exclusive.iter().filter(|it| it.holder_was_read && it.work_bytes.is_none()) {
        let age = case.view.age_of(lock.created_unix_millis);
        if age >= OLD_EXCLUSIVE_LOCK {
            let (holder, part) = (&lock.holder, &lock.part);
            plan.say(format!(
                "{holder} has held the exclusive lock of {part} for {}, and is not working on it.",
                span(age)
            ));
            plan.advise(format!(
                "Restart the server of {holder}: the lock is ephemeral, and ends with its session."
            ));
        }
    }
    let stale: Vec<_> =
        locks.suspects().filter(|it| case.history.verdict(scan, it, case.view) == Verdict::Stale).collect();
    if stale.is_empty() {
        return;
    }
    let holders: BTreeSet<&str> = stale.iter().map(|lock| lock.holder.as_str()).collect();
    plan.say(format!(
        "{} of {} pin objects that nothing uses. That costs space, not data.",
        count(stale.len(), "stale lock"),
        list(holders)
    ));
    let obstacle = if !case.view.setup.cluster.zero_copy.exclusive_root {
        Some("zero_copy.exclusive_root is false, so a server outside this cluster may own them")
    } else {
        (!locks.sees_frozen_parts)
            .then_some("frozen parts cannot be seen, and may own them (see `replwatch doctor`)")
    };
    if let Some(obstacle) = obstacle {
        plan.advise(format!("Leave the locks: {obstacle}. `replwatch locks` lists them."));
        return;
    }
    plan.advise("Keep this plan: a lock is an empty znode, so its path is all that it takes to put it back. Bucket versioning keeps the objects.");
    for lock in stale.iter().take(LOCK_STEPS) {
        let description = format!(
            "Delete the lock of {} on {}: {}.",
            lock.holder,
            lock.part,
            lock.reason.trim_end_matches('.')
        );
        plan.znode(case, description, ZnodeOp::Delete { version: lock.version }, lock.path.clone())
            .destructive("The objects are deleted when the last other holder lets go. If none is left, they become orphans.");
    }
    note_the_rest(case, plan, stale.len());
}

pub fn missing_objects(case: &Case<'_>, plan: &mut Plan) {
    let mut restorable = Vec::new();
    let all = objects::missing(case.view.snapshot);
    for replica in &case.table.replicas {
        let (server, (database, table)) = (replica.server.map(|server| server.name()), replica.local_name);
        let is_own = |it: &&&objects::MissingPart| {
            Some(it.server.as_str()) == server && it.database == database && it.table == table
        };
        let own: Vec<_> = all.iter().filter(is_own).collect();
        let Some(first) = own.first() else { continue };
        let objects = count(own.iter().map(|it| it.objects).sum::<u64>(), "object");
        let parts = list(own.iter().map(|it| it.part.as_str()));
        plan.say(format!("{} cannot read {parts}: the store {} lacks {objects}.", replica.name, first.store));
        restorable.extend(own.iter().map(|it| it.restorable));
    }
    if restorable.is_empty() {
        return;
    }
    plan.advise("Stop whatever deletes objects, such as a lifecycle rule or a clean-up job. `replwatch check --deep` finds every damaged part.");
    if restorable.iter().any(|&it| it != Some(false)) {
        let lead = if restorable.contains(&Some(true)) {
            "The bucket has earlier versions"
        } else {
            "If the store has versions or snapshots"
        };
        plan.advise(format!("{lead}: bring the objects back under the keys that system.remote_data_paths lists for those parts."));
    }
    plan.advise(match case.may_be_zero_copy() {
        true => "For what the store cannot bring back, no safe step exists: the replicas share these objects. Restore from a backup.",
        false => "For what the store cannot bring back, look for a replica that can read its own copy of the part, or restore from a backup.",
    })
    .risk("Do not DETACH or DROP the part: both are replicated, and take every healthy copy with them.");
}
