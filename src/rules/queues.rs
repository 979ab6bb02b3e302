//! Rules about work that is not getting done. Age and size alone page nobody: lack of progress does.

use std::time::Duration;

use super::rule::{CLEAR, Check, Context, Verdict, above, holds, holds_because, minutes, older_than, rule};
use crate::collectors::queue::EntryGroup;
use crate::history::{Key, WINDOW};
use crate::text::{count, span};
use crate::view::{Replica, Sight, Table, clock_lead};

fn is_too_old(context: &Context<'_>, table: &Table<'_>, replica: &Replica<'_>, seconds: u64) -> Option<bool> {
    let peers = table.replicas.iter().filter_map(|peer| peer.server);
    context.is_too_old(Duration::from_secs(seconds), || clock_lead(replica.server, peers))
}

fn is_draining(context: &Context<'_>, table: &Table<'_>, replica: &Replica<'_>) -> Option<bool> {
    context.history.trend(Key::QueueEntries(table.path, replica.name))?.is_falling()
}

/// Whether a merge, mutation or fetch of the table has moved on this replica.
fn is_working(context: &Context<'_>, table: &Table<'_>, replica: &Replica<'_>, within: Duration) -> bool {
    let is_running = replica.queue().flatten().is_some_and(|queue| queue.work_bytes > 0);
    let trend = context.history.trend(Key::WorkBytes(table.path, replica.name));
    trend.and_then(|it| it.changed_within(within)).unwrap_or(is_running)
}

rule! {
    /// **Meaning.** A replica has old inserts that it has not fetched yet, and is not catching up after a
    /// clone or restart.
    ///
    /// **Impact.** Queries on it miss recent rows. Distributed queries may avoid it, which loads its peers,
    /// and the newest parts have fewer copies.
    ///
    /// **Confirm.** Run `replwatch explain DB.TABLE`. Read `last_exception` and `postpone_reason` in
    /// `system.replication_queue`, and see in `system.replicated_fetches` whether anything moves.
    ///
    /// **Fix.** Remove what holds fetches back: an unreachable interserver port, a full disk, a busy fetch
    /// pool or a bandwidth limit. Run `SYSTEM START FETCHES` if they were stopped. Send reads to other
    /// replicas meanwhile.
    ///
    /// **Do not.** Never delete queue entries, or retire the replica that holds the missing parts.
    /// `/replicas_status` saying `Ok.` does not prove health.
    LAGGING = ClickHouseReplicaLagging,
    Warning, minutes(10), older_than(minutes(5)), Check::Replica(lagging)
}

fn lagging(context: &Context<'_>, table: &Table<'_>, replica: &Replica<'_>) -> Verdict {
    if replica.sight == Sight::Missing {
        return CLEAR;
    }
    let delay = Duration::from_secs(replica.state?.delay_seconds()?);
    if !is_too_old(context, table, replica, delay.as_secs())? {
        return CLEAR;
    }
    let closing = context.history.trend(Key::Delay(table.path, replica.name))?.is_falling()?;
    if closing || is_draining(context, table, replica)? {
        return CLEAR;
    }
    holds(format!(
        "{} of {} is {} behind and not catching up: run `{}`",
        replica.name,
        table.title(),
        span(delay),
        table.explain_command()
    ))
}

rule! {
    /// **Meaning.** A replica's replication queue is long, and is not draining.
    ///
    /// **Impact.** Waiting fetches make its reads stale. Waiting merges let parts pile up until inserts are
    /// delayed or refused. The queue also adds load on ZooKeeper.
    ///
    /// **Confirm.** `replwatch explain DB.TABLE` compares the replicas' queues. Group
    /// `system.replication_queue` by `type` and `postpone_reason` to see what waits, and why.
    ///
    /// **Fix.** Batch small inserts, and let mutations finish before adding more. Check disk space, disk and
    /// network throughput, and the background pools. If someone stopped them, run `SYSTEM START MERGES`,
    /// `SYSTEM START FETCHES` or `SYSTEM START REPLICATION QUEUES`.
    ///
    /// **Do not.** Never delete queue znodes, or run `OPTIMIZE FINAL`, which adds work. A restart does not
    /// shorten the queue: it lives in ZooKeeper.
    BACKLOG = ClickHouseQueueBacklog,
    Warning, minutes(15), above(100.0), Check::Replica(backlog)
}

fn backlog(context: &Context<'_>, table: &Table<'_>, replica: &Replica<'_>) -> Verdict {
    if replica.sight == Sight::Missing {
        return CLEAR;
    }
    let entries = replica.state?.queue_size;
    if f64::from(entries) <= context.threshold_number() || is_draining(context, table, replica)? {
        return CLEAR;
    }
    let entries = count(entries, "queue entry");
    holds(format!(
        "{} of {} has {entries}, and they are not draining: run `{}`",
        replica.name,
        table.title(),
        table.explain_command()
    ))
}

rule! {
    /// **Meaning.** An old queue entry makes no progress, and is not waiting its turn in a draining queue.
    ///
    /// **Impact.** The replica lacks a part, merge or mutation, and entries that depend on it wait too.
    ///
    /// **Confirm.** `replwatch explain DB.TABLE` gives the cause and a plan; `system.replication_queue` has
    /// the full error.
    ///
    /// **Fix.** For `no_replica_has_part`, bring back the replica that wrote it. For `storage_error`, repair
    /// access to the store. For `zero_copy_error`, run `replwatch check --deep` to find missing objects. For
    /// `checksum_mismatch`, align versions and compression settings. For `disk_full`, add space. For
    /// `postponed`, read `postpone_reason`; for `other`, `last_exception`.
    ///
    /// **Do not.** Never delete the entry's znode, or drop a replica that may hold the part's only copy:
    /// ClickHouse then replaces the part with an empty one.
    STUCK = ClickHouseQueueStuck,
    Warning, minutes(5), older_than(minutes(30)), Check::Replica(stuck)
}

fn stuck(context: &Context<'_>, table: &Table<'_>, replica: &Replica<'_>) -> Verdict {
    if replica.sight == Sight::Missing
        || !is_too_old(context, table, replica, replica.state?.oldest_entry_seconds.into())?
    {
        return CLEAR;
    }
    let groups = replica.queue()?.into_iter().flat_map(|queue| &queue.groups);
    let old = groups.filter(|group| is_too_old(context, table, replica, group.oldest_seconds) == Some(true));
    let Some(worst) = old.max_by_key(|group| (group.failing, group.oldest_seconds)) else { return CLEAR };
    if is_progressing(context, table, replica, worst)? {
        return CLEAR;
    }
    let (cause, age) = (worst.cause(), span(Duration::from_secs(worst.oldest_seconds)));
    let what = format!("{} of {} has been stuck on {} for {age}", replica.name, table.title(), worst.kind);
    holds_because(cause, format!("{what} ({}): run `{}`", cause.replace('_', " "), table.explain_command()))
}

fn is_progressing(
    context: &Context<'_>,
    table: &Table<'_>,
    replica: &Replica<'_>,
    group: &EntryGroup,
) -> Option<bool> {
    let within = context.intervals(WINDOW).min(context.threshold_duration().max(context.intervals(2)));
    let fell = |key| context.history.trend(key)?.fell_within(within);
    let oldest_was_done = fell(Key::OldestEntry(table.path, replica.name))?;
    if group.failing {
        return Some(oldest_was_done);
    }
    // With zero-copy, a merge or mutation waits while another replica does the work.
    let zero_copy = replica.settings().is_some_and(|it| it.is_zero_copy());
    let mut workers = table.replicas.iter().filter(|it| it.name == replica.name || zero_copy);
    Some(
        oldest_was_done
            || is_draining(context, table, replica)?
            || workers.any(|it| is_working(context, table, it, within)),
    )
}

rule! {
    /// **Meaning.** An old mutation keeps failing, or makes no progress.
    ///
    /// **Impact.** The update, delete or column change is applied to only some parts. Later mutations wait
    /// behind it, and retries use up merge capacity.
    ///
    /// **Confirm.** Run `replwatch explain DB.TABLE`. Read `latest_fail_reason` and `parts_to_do` in
    /// `system.mutations`, and look for it in `system.merges`.
    ///
    /// **Fix.** If it lacks memory, disk space or a part, supply that and it continues. Run
    /// `SYSTEM START MERGES` if merges were stopped. If the statement can never succeed, note its command,
    /// run `KILL MUTATION` for that `mutation_id`, and issue a corrected one.
    ///
    /// **Do not.** Never expect `KILL MUTATION` to roll back: parts already changed stay changed. Do not
    /// delete mutation znodes, or submit the same statement again.
    MUTATION_STUCK = ClickHouseMutationStuck,
    Warning, minutes(5), older_than(minutes(30)), Check::Replica(mutation_stuck)
}

fn mutation_stuck(context: &Context<'_>, table: &Table<'_>, replica: &Replica<'_>) -> Verdict {
    if replica.sight == Sight::Missing {
        return CLEAR;
    }
    let threshold = context.threshold_duration();
    let unfinished = replica.read(|it| &it.mutations)?;
    let Some(mutation) = unfinished else { return CLEAR };
    if !is_too_old(context, table, replica, mutation.age_seconds)? {
        return CLEAR;
    }
    let (age, explain) = (span(Duration::from_secs(mutation.age_seconds)), table.explain_command());
    let what = format!("Mutation {} of {} on {}", mutation.id, table.title(), replica.name);
    if !mutation.fail_reason.is_empty() {
        return holds_because(
            "failing",
            format!("{what} keeps failing, {age} after its start: run `{explain}`"),
        );
    }
    let mutates = |it: &Replica<'_>| it.state.is_some_and(|state| state.part_mutations_in_queue > 0);
    let working = table.replicas.iter().any(|it| mutates(it) && is_working(context, table, it, threshold));
    if working
        || context.history.trend(Key::MutationPartsLeft(table.path, replica.name))?.fell_within(threshold)?
    {
        return CLEAR;
    }
    holds_because("no_progress", format!("{what} makes no progress, {age} after its start: run `{explain}`"))
}
