//! Work that is not done yet. Age and size alone are minor: lack of progress is the fault.

use std::time::Duration;

use super::examiner::{Context, OrUnknown, Outcome, RIGHT, fault, minor, not_on_its_server};
use super::history::Key;
use super::interserver;
use super::trend::{Trend, WINDOW};
use crate::base::text::{count, span};
use crate::model::cause::{FaultCause, UnknownReason};
use crate::model::replica::{EntryGroup, ReplicaStatus};
use crate::model::settings::TableSettings;
use crate::model::view::{Replica, Table, clock_lead};

/// Inserts that may wait for a moment on a busy replica.
const INSERTS_IN_FLIGHT: u32 = 10;

fn is_too_old(
    context: &Context<'_>,
    table: &Table<'_>,
    replica: &Replica<'_>,
    seconds: u64,
) -> Result<bool, UnknownReason> {
    let peers = table.replicas.iter().filter_map(|peer| peer.server);
    context.is_too_old(Duration::from_secs(seconds), || clock_lead(replica.server, peers))
}

fn is_falling(context: &Context<'_>, key: Key<'_>) -> Result<bool, UnknownReason> {
    context.history.trend(key).and_then(Trend::is_falling).or_too_early()
}

fn fell_within(context: &Context<'_>, key: Key<'_>, within: Duration) -> Result<bool, UnknownReason> {
    context.history.trend(key).and_then(|trend| trend.fell_within(within)).or_too_early()
}

/// Whether a merge, mutation or fetch that makes a wanted part has moved on this replica.
fn is_working(
    context: &Context<'_>,
    table: &Table<'_>,
    replica: &Replica<'_>,
    within: Duration,
    is_wanted: impl Fn(&str) -> bool,
) -> bool {
    let running = replica.queue().flatten().into_iter().flat_map(|queue| &queue.running);
    running.filter(|work| is_wanted(&work.part)).any(|work| {
        let trend = context.history.trend(Key::WorkBytes(table.key(), replica.name, &work.part));
        trend.and_then(|trend| trend.changed_within(within)).unwrap_or(work.bytes > 0)
    })
}

pub fn lagging(context: &Context<'_>, table: &Table<'_>, replica: &Replica<'_>) -> Outcome {
    if replica.status == ReplicaStatus::Missing {
        return not_on_its_server(replica);
    }
    let state = replica.state.or_unread_on(replica)?;
    // A read-only replica never reads the log, and has a condition of its own.
    let no_delay = if state.is_writable() { UnknownReason::LogNeverRead } else { UnknownReason::NotShown };
    let delay = state.delay_seconds().ok_or(no_delay)?;
    let (subject, behind) = (context.subject, || span(Duration::from_secs(delay)));
    if is_too_old(context, table, replica, delay)?
        && !is_falling(context, Key::Delay(table.key(), replica.name))?
        // A clone fetches in no order, so its oldest insert may be the last to arrive.
        && !is_falling(context, Key::OldInserts(table.key(), replica.name))?
    {
        return fault(None, format!("{subject} is {} behind, and is not catching up.", behind()));
    }
    // The delay counts only inserts, though a drop or a replacement that waits leaves the rows different too.
    let changes_rows =
        |group: &&EntryGroup| ["DROP_RANGE", "DROP_PART", "REPLACE_RANGE"].contains(&group.kind.as_str());
    match replica.entry_groups().iter().filter(changes_rows).find(|group| group.oldest_seconds > 0) {
        _ if !state.is_writable() => RIGHT,
        _ if delay > 0 || state.inserts_in_queue > INSERTS_IN_FLIGHT => {
            let parts = count(state.inserts_in_queue, "part");
            minor(
                None,
                format!("{subject} is catching up: it is {} behind, with {parts} to fetch.", behind()),
            )
        }
        Some(group) => {
            minor(None, format!("{subject} is catching up: it has yet to carry out a {}.", group.kind))
        }
        None => RIGHT,
    }
}

pub fn backlog(context: &Context<'_>, table: &Table<'_>, replica: &Replica<'_>) -> Outcome {
    if replica.status == ReplicaStatus::Missing {
        return not_on_its_server(replica);
    }
    let entries = replica.state.or_unread_on(replica)?.queue_size;
    if f64::from(entries) <= context.threshold_number() {
        return RIGHT;
    }
    let has = format!("{} has {}", context.subject, count(entries, "queue entry"));
    match is_falling(context, Key::QueueEntries(table.key(), replica.name))? {
        true => minor(None, format!("{has}, and is working them off.")),
        false => fault(None, format!("{has}, and they are not draining.")),
    }
}

pub fn stuck(context: &Context<'_>, table: &Table<'_>, replica: &Replica<'_>) -> Outcome {
    if replica.status == ReplicaStatus::Missing {
        return not_on_its_server(replica);
    }
    let oldest = replica.state.or_unread_on(replica)?.oldest_entry_seconds;
    if is_too_old(context, table, replica, oldest.into())? {
        replica.queue().or_not_read()?;
    }
    let worst = |keep: &dyn Fn(&EntryGroup) -> bool| {
        let groups = replica.entry_groups().iter().filter(|group| keep(group));
        groups.max_by_key(|group| (group.failing, group.oldest_seconds))
    };
    let old = worst(&|group| {
        is_too_old(context, table, replica, group.oldest_seconds.min(oldest.into())) == Ok(true)
    });
    let lately = context.intervals(WINDOW);
    let is_idle =
        || !table.replicas.iter().any(|worker| is_working(context, table, worker, lately, |_| true));
    let is_held_up =
        |group: &EntryGroup| group.is_held_up() || (group.oldest_seconds > lately.as_secs() && is_idle());
    let Some(group) = old.or_else(|| worst(&is_held_up)) else { return RIGHT };
    let (subject, kind) = (context.subject, &group.kind);
    let (cause, detail) = match interserver::obstacle(table, replica, group) {
        Some((cause, sentence)) => (cause, format!(" {sentence}")),
        None => (group.cause(), String::new()),
    };
    let age = span(Duration::from_secs(group.oldest_seconds));
    if old.is_some() && !is_progressing(context, table, replica, group)? {
        fault(cause, format!("{subject} has been stuck on {kind} for {age} ({}).{detail}", cause.words()))
    } else if is_held_up(group) {
        minor(cause, format!("{subject} has been held up on {kind} for {age} ({}).{detail}", cause.words()))
    } else {
        minor(None, format!("{subject} has had a {kind} in its queue for {age}, while work goes on."))
    }
}

fn is_progressing(
    context: &Context<'_>,
    table: &Table<'_>,
    replica: &Replica<'_>,
    group: &EntryGroup,
) -> Result<bool, UnknownReason> {
    let within = context.intervals(WINDOW).min(context.threshold_duration().max(context.intervals(2)));
    let oldest_was_done = fell_within(context, Key::OldestEntry(table.key(), replica.name), within)?;
    if group.failing {
        return Ok(oldest_was_done);
    }
    // With zero-copy, a merge or mutation waits while another replica does the work.
    let zero_copy = replica.settings().is_some_and(TableSettings::is_zero_copy);
    let mut workers = table.replicas.iter().filter(|worker| worker.name == replica.name || zero_copy);
    let waits_its_turn = || is_falling(context, Key::OldEntries(table.key(), replica.name));
    // Entries that are all overdue take turns, and one of them may take longer than the trends reach.
    let is_as_overdue = |worker: &Replica<'_>, part: &str| {
        let is_overdue =
            |other: &EntryGroup| other.executing_seconds >= context.threshold_duration().as_secs();
        !group.is_held_up()
            && worker.entry_groups().iter().any(|other| other.executing_part == part && is_overdue(other))
    };
    let advances = |worker: &Replica<'_>| {
        is_working(context, table, worker, within, |part| part == group.part || is_as_overdue(worker, part))
    };
    Ok(oldest_was_done || workers.any(advances) || waits_its_turn()?)
}

pub fn mutation_stuck(context: &Context<'_>, table: &Table<'_>, replica: &Replica<'_>) -> Outcome {
    if replica.status == ReplicaStatus::Missing {
        return not_on_its_server(replica);
    }
    let Some(mutation) = replica.read(|snapshot| &snapshot.mutations).or_unread_on(replica)? else {
        return RIGHT;
    };
    let is_old = is_too_old(context, table, replica, mutation.age_seconds)?;
    let age = span(Duration::from_secs(mutation.age_seconds));
    let what = format!("Mutation {} on {}", mutation.id, context.subject);
    if !mutation.fail_reason.is_empty() {
        let statement = format!("{what} keeps failing, {age} after its start.");
        return if is_old {
            fault(FaultCause::Failing, statement)
        } else {
            minor(FaultCause::Failing, statement)
        };
    }
    if !is_old && mutation.age_seconds <= context.intervals(WINDOW).as_secs() {
        return RIGHT;
    }
    let threshold = context.threshold_duration();
    let mutates = |worker: &Replica<'_>| {
        let is_mutated = |part: &str| {
            let mut mutations = worker.entry_groups().iter().filter(|group| group.kind == "MUTATE_PART");
            mutations.any(|group| group.part == part || group.executing_part == part)
        };
        is_working(context, table, worker, threshold, is_mutated)
    };
    if !is_old
        || table.replicas.iter().any(mutates)
        || fell_within(context, Key::MutationPartsLeft(table.key(), replica.name), threshold)?
    {
        let left = count(mutation.parts_left.max(0), "part");
        return minor(None, format!("{what} is {age} old, with {left} to go."));
    }
    fault(FaultCause::NoProgress, format!("{what} makes no progress, {age} after its start."))
}
