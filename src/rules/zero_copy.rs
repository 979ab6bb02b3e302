//! Rules on the lock audit's results.

use std::collections::BTreeSet;

use super::evaluate::Verdicts;
use super::rule::{
    CANNOT_TELL, CLEAR, Check, Context, Verdict, holds, holds_because, minutes, older_than, rule,
};
use crate::audits::locks::{self, Scan, SharedPart, TableLocks};
use crate::history::Key;
use crate::text::{count, span};
use crate::view::{Replica, Sight};

type Judge = fn(&Context<'_>, &Scan, &TableLocks, &str) -> Verdict;

/// Asks about every replica of every scanned table, those that only a lock still names included.
fn by_replica(context: &Context<'_>, verdicts: &mut Verdicts<'_>, judge: Judge) {
    let view = context.view;
    let is_whole = |reading: &crate::snapshot::Reading<Scan>| {
        reading.current().is_some_and(|it| it.read_everything && it.gap.is_none())
    };
    // A table that is detached everywhere drops out of the scan, with its locks still there.
    let any_hidden = view.tables.iter().any(|table| table.replicas.iter().all(|it| it.state.is_none()));
    if any_hidden || !view.lists_every_table() || !view.snapshot.locks.0.values().all(is_whole) {
        verdicts.cannot_tell_of_others();
    }
    for (scan, table) in view.table_locks() {
        let shard = view.shards_of(&table.database, &table.table).iter().find(|it| it.path == table.path);
        let mut names: BTreeSet<&str> =
            shard.into_iter().flat_map(|it| &it.replicas).map(|it| it.name).collect();
        names.extend(table.listed.iter().map(|lock| lock.holder.as_str()));
        names.extend(table.exclusive.iter().map(|lock| lock.holder.as_str()));
        names.extend(table.missing.iter().chain(&table.disabled).map(|part| part.replica.as_str()));
        names.extend(table.unread_replicas.iter().map(String::as_str));
        for name in names {
            let [database, title, path] = table.labels();
            verdicts.judge(context, &[database, title, path, ("replica", name)], |context| {
                // What was found stands, but nothing is cleared for a replica that was not read.
                let is_away = |it: &Replica<'_>| it.name == name && it.sight != Sight::Writable;
                let unread = table.unread_replicas.iter().any(|it| it == name)
                    || shard.is_some_and(|it| it.replicas.iter().any(is_away));
                judge(context, scan, table, name)
                    .filter(|answer| !unread || matches!(answer, super::rule::Answer::Holds(_)))
            });
        }
    }
}

rule! {
    /// **Meaning.** Zero-copy locks pin objects that nothing uses. Their replica was dropped
    /// (`replica_gone`), no longer has the part (`part_gone`), or their table no longer exists
    /// (`table_gone`).
    ///
    /// **Impact.** ClickHouse never deletes those objects, so storage leaks. No rows are at risk, and nothing
    /// is urgent.
    ///
    /// **Confirm.** `replwatch locks` lists each lock with its verdict, reason and age.
    ///
    /// **Fix.** Follow `replwatch explain DB.TABLE`. It prints deletions only with `exclusive_root: true`,
    /// and only when frozen parts can be seen. Deleting a lock frees nothing by itself;
    /// `replwatch check --deep` finds the objects left as orphans.
    ///
    /// **Do not.** Never delete an unexplained or suspect lock, or a whole subtree: shards can share one, and
    /// a missing lock loses data. Switching zero-copy off can lose data too.
    STALE_LOCKS = ClickHouseZeroCopyStaleLocks,
    Warning, minutes(0), None, Check::Own(|c, v| by_replica(c, v, stale))
}

fn stale(context: &Context<'_>, scan: &Scan, table: &TableLocks, holder: &str) -> Verdict {
    let own = || table.listed.iter().filter(|lock| lock.holder == holder);
    let stale: Vec<_> = own()
        .filter(|lock| context.history.verdict(scan, lock, context.view) == locks::Verdict::Stale)
        .collect();
    let Some(first) = stale.first() else {
        return if own().any(|lock| lock.verdict != locks::Verdict::InUse) { CANNOT_TELL } else { CLEAR };
    };
    let locks = count(stale.len(), "stale zero-copy lock");
    let summary = format!(
        "{holder} holds {locks} of {}, pinning objects for ever: see `replwatch locks`",
        table.title()
    );
    holds_because(first.cause.as_deref().unwrap_or("part_gone"), summary)
}

fn parts_of(parts: &[SharedPart], replica: &str) -> usize {
    parts.iter().filter(|part| part.replica == replica).count()
}

rule! {
    /// **Meaning.** A replica uses shared objects that only its peers have locked. A second reading confirmed
    /// it.
    ///
    /// **Impact.** The last replica to unlock an object deletes it. When the peers merge or drop that part,
    /// this replica's copy becomes unreadable.
    ///
    /// **Confirm.** `replwatch explain DB.TABLE` names the parts and the lock znodes that are missing.
    ///
    /// **Fix.** Act before the peers let go of the parts: hold off drops and mutations, create the missing
    /// locks as the plan shows, and run `replwatch check` again. Then find what removed them, such as a
    /// clean-up script or a restored ensemble.
    ///
    /// **Do not.** Never drop, truncate or optimize the table on any replica first. Do not switch zero-copy
    /// off: replicas then delete shared objects regardless of locks, which can lose data.
    MISSING_LOCKS = ClickHouseZeroCopyMissingLocks,
    Critical, minutes(0), None, Check::Own(|c, v| by_replica(c, v, missing))
}

fn missing(_: &Context<'_>, _: &Scan, table: &TableLocks, replica: &str) -> Verdict {
    match parts_of(&table.missing, replica) {
        0 => CLEAR,
        parts => holds(format!(
            "{replica} has no lock on {} of {}, so a peer's merge or drop deletes its data: run `replwatch explain {}`",
            count(parts, "shared part"),
            table.title(),
            crate::text::shell_word(&table.title()),
        )),
    }
}

rule! {
    /// **Meaning.** `allow_remote_fs_zero_copy_replication` is off on a replica that still shares objects.
    ///
    /// **Impact.** That replica deletes shared objects without consulting the locks. Its next merge or drop
    /// can lose data on its peers.
    ///
    /// **Confirm.** `replwatch explain DB.TABLE` names the replicas; `MODIFY SETTING` applies to only one.
    ///
    /// **Fix.** Switch the setting back on everywhere, and run `replwatch check --deep`. To leave zero-copy,
    /// stop writes, then either:
    ///
    /// 1. With a tiered policy, move every partition to the local disk on every replica, wait for the locks
    ///    to go, switch the setting off everywhere, and move back.
    /// 2. Otherwise copy into a new table without zero-copy, sync every replica, `EXCHANGE TABLES`, and drop
    ///    the old one with its setting still on.
    ///
    /// **Do not.** Never switch it off on the other replicas too, drop the table, or run `OPTIMIZE FINAL`.
    /// Each can lose data.
    DISABLED_WHILE_SHARED = ClickHouseZeroCopyDisabledWhileShared,
    Critical, minutes(0), None, Check::Own(|c, v| by_replica(c, v, disabled))
}

fn disabled(_: &Context<'_>, _: &Scan, table: &TableLocks, replica: &str) -> Verdict {
    match parts_of(&table.disabled, replica) {
        0 => CLEAR,
        _ => holds(format!(
            "Zero-copy is off on {replica}, which still shares objects of {} and deletes them unchecked: switch it back on",
            table.title()
        )),
    }
}

rule! {
    /// **Meaning.** A `part_exclusive_lock` is old, and the replica that holds it shows no progress.
    ///
    /// **Impact.** The other replicas wait for the holder to merge, mutate or move that part, so their queues
    /// stall behind it.
    ///
    /// **Confirm.** The znode's data names the holder. Look for the part in its `system.merges` and
    /// `system.moves`, and run `replwatch explain DB.TABLE`. A long merge that advances is normal.
    ///
    /// **Fix.** Repair what blocks the holder, usually the object store or a full disk. The lock is
    /// ephemeral: if the holder is hung, restarting that server ends its session and frees the lock.
    ///
    /// **Do not.** Never delete the lock while its holder runs, or touch the persistent locks beside it. Do
    /// not switch zero-copy off: that can lose data.
    MERGE_LOCK_STUCK = ClickHouseZeroCopyMergeLockStuck,
    Warning, minutes(0), older_than(minutes(60)), Check::Own(|c, v| by_replica(c, v, merge_lock_stuck))
}

fn merge_lock_stuck(context: &Context<'_>, _: &Scan, table: &TableLocks, holder: &str) -> Verdict {
    let threshold = context.threshold_duration();
    for lock in table.exclusive.iter().filter(|lock| lock.holder == holder) {
        let age = context.view.age_of(lock.created_unix_millis);
        if age <= threshold {
            continue;
        }
        if !lock.holder_was_read {
            return CANNOT_TELL;
        }
        if lock.work_bytes.is_none()
            || !context
                .history
                .trend(Key::ExclusiveLock(&lock.path, lock.czxid))?
                .changed_within(threshold)?
        {
            let what = format!(
                "{holder} has held the merge lock on {} of {} for {}",
                lock.part,
                table.title(),
                span(age)
            );
            return holds(format!("{what} without progress, and its peers wait: see system.merges there"));
        }
    }
    CLEAR
}
