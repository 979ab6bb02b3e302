//! Rules about work that is not getting done. Age and size alone page nobody: lack of progress does.

use std::time::Duration;

use super::rule::{
    CLEAR, Check, Context, Rule, Verdict, above, holds, holds_because, minutes, older_than, rule,
};
use crate::collectors::queue::EntryGroup;
use crate::history::{Key, WINDOW};
use crate::text::{count, span};
use crate::view::{Replica, Sight, Table};

pub static LAGGING: Rule =
    rule!(ClickHouseReplicaLagging, Warning, minutes(10), older_than(minutes(5)), Check::Replica(lagging));
pub static BACKLOG: Rule =
    rule!(ClickHouseQueueBacklog, Warning, minutes(15), above(100.0), Check::Replica(backlog));
pub static STUCK: Rule =
    rule!(ClickHouseQueueStuck, Warning, minutes(5), older_than(minutes(30)), Check::Replica(stuck));
pub static MUTATION_STUCK: Rule = rule!(
    ClickHouseMutationStuck,
    Warning,
    minutes(5),
    older_than(minutes(30)),
    Check::Replica(mutation_stuck)
);

fn is_draining(context: &Context<'_>, table: &Table<'_>, replica: &Replica<'_>) -> Option<bool> {
    context.history.trend(Key::QueueEntries(table.path, replica.name))?.is_falling()
}

/// Whether a merge, mutation or fetch of the table has moved on this replica.
fn is_working(context: &Context<'_>, table: &Table<'_>, replica: &Replica<'_>, within: Duration) -> bool {
    let is_running = replica.queue().flatten().is_some_and(|queue| queue.work_bytes > 0);
    let trend = context.history.trend(Key::WorkBytes(table.path, replica.name));
    trend.and_then(|it| it.changed_within(within)).unwrap_or(is_running)
}

fn lagging(context: &Context<'_>, table: &Table<'_>, replica: &Replica<'_>) -> Verdict {
    if replica.sight == Sight::Missing {
        return CLEAR;
    }
    let delay = Duration::from_secs(replica.state?.delay_seconds()?);
    if delay <= context.threshold_duration() {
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

fn stuck(context: &Context<'_>, table: &Table<'_>, replica: &Replica<'_>) -> Verdict {
    let threshold = context.threshold_duration();
    if replica.sight == Sight::Missing
        || u64::from(replica.state?.oldest_entry_seconds) <= threshold.as_secs()
    {
        return CLEAR;
    }
    let groups = replica.queue()?.into_iter().flat_map(|queue| &queue.groups);
    let old = groups.filter(|group| group.oldest_seconds > threshold.as_secs());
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
    let zero_copy = replica.settings().and_then(|it| it.remote.as_ref()).is_some_and(|it| it.zero_copy);
    let mut workers = table.replicas.iter().filter(|it| it.name == replica.name || zero_copy);
    Some(
        oldest_was_done
            || is_draining(context, table, replica)?
            || workers.any(|it| is_working(context, table, it, within)),
    )
}

fn mutation_stuck(context: &Context<'_>, table: &Table<'_>, replica: &Replica<'_>) -> Verdict {
    if replica.sight == Sight::Missing {
        return CLEAR;
    }
    let threshold = context.threshold_duration();
    let unfinished = replica.read(|it| &it.mutations)?;
    let Some(mutation) = unfinished.filter(|it| it.age_seconds > threshold.as_secs()) else { return CLEAR };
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
