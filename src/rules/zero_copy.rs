//! Rules on the lock audit's results.

use std::collections::BTreeSet;

use super::evaluate::Verdicts;
use super::rule::{
    CANNOT_TELL, CLEAR, Check, Context, Rule, Verdict, holds, holds_because, minutes, older_than, rule,
};
use crate::audits::locks::{self, Scan, SharedPart, TableLocks};
use crate::history::Key;
use crate::text::{count, span};
use crate::view::{Replica, Sight};

pub static STALE_LOCKS: Rule = rule!(
    ClickHouseZeroCopyStaleLocks,
    Warning,
    minutes(0),
    None,
    Check::Own(|c, v| by_replica(c, v, stale))
);
pub static MISSING_LOCKS: Rule = rule!(
    ClickHouseZeroCopyMissingLocks,
    Critical,
    minutes(0),
    None,
    Check::Own(|c, v| by_replica(c, v, missing))
);
pub static DISABLED_WHILE_SHARED: Rule = rule!(
    ClickHouseZeroCopyDisabledWhileShared,
    Critical,
    minutes(0),
    None,
    Check::Own(|c, v| by_replica(c, v, disabled))
);
pub static MERGE_LOCK_STUCK: Rule = rule!(
    ClickHouseZeroCopyMergeLockStuck,
    Warning,
    minutes(0),
    older_than(minutes(60)),
    Check::Own(|c, v| by_replica(c, v, merge_lock_stuck))
);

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

fn stale(context: &Context<'_>, scan: &Scan, table: &TableLocks, holder: &str) -> Verdict {
    let own = || table.listed.iter().filter(|lock| lock.holder == holder);
    let stale: Vec<_> = own()
        .filter(|lock| scan.verdict(lock, context.view, context.history) == locks::Verdict::Stale)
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

fn disabled(_: &Context<'_>, _: &Scan, table: &TableLocks, replica: &str) -> Verdict {
    match parts_of(&table.disabled, replica) {
        0 => CLEAR,
        _ => holds(format!(
            "Zero-copy is off on {replica}, which still shares objects of {} and deletes them unchecked: switch it back on",
            table.title()
        )),
    }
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
