//! Whether a table takes inserts, as far as its parts and its quorum go. Its replicas share one condition.

use std::time::Duration;

use super::condition::Grade;
use super::examiner::{Context, OrUnknown, Outcome, RIGHT, fault, minor};
use super::history::Key;
use super::trend::{Trend, WINDOW};
use crate::base::text::{count, span};
use crate::model::cause::{FaultCause, UnknownReason};
use crate::model::replica::ReplicaStatus;
use crate::model::view::{Replica, Table};
use crate::model::writes::{Crowding, Parts};

/// The share of its parts that a table must lose in a trend's window, if it does not lose them steadily.
const DRAINING_SHARE: f64 = 0.05;
const SHORTEST_PACE: Duration = Duration::from_secs(60);
/// The default of `insert_quorum_timeout`. By then the insert that waits has been given up.
const QUORUM_TIMEOUT: Duration = Duration::from_secs(600);
/// An ordinary quorum is met sooner, and so is not seen twice.
const QUORUM_PATIENCE: Duration = Duration::from_secs(1);

pub fn refused(context: &Context<'_>, table: &Table<'_>) -> Outcome {
    let of_parts = worst_of(table, |replica| {
        let Some((parts, crowding)) = crowding_from(context, replica, 1.0)? else { return RIGHT };
        let statement = format!("{} refuses inserts: {}.", context.subject, held(replica, parts, crowding));
        fault(FaultCause::TooManyParts, statement)
    });
    worse(of_parts, quorum(context, table))
}

pub fn too_many_parts(context: &Context<'_>, table: &Table<'_>) -> Outcome {
    worst_of(table, |replica| {
        let Some((parts, crowding)) = crowding_from(context, replica, context.threshold_number())? else {
            return RIGHT;
        };
        let held = held(replica, parts, crowding);
        let trend = context.history.trend(Key::Parts(table.key(), replica.name)).or_too_early()?;
        let change = trend.change(WINDOW).or_too_early()?;
        if trend.is_falling() == Some(true) || -change >= crowding.share() * DRAINING_SHARE {
            return minor(
                None,
                format!("{} has many parts, and they are draining: {held}.", context.subject),
            );
        }
        let (cause, why) = why_not_merged(replica)?;
        let outlook = time_left(trend, crowding)
            .map(|left| format!(" At this pace, that is in about {}.", span(left)))
            .unwrap_or_default();
        fault(cause, format!("{} has too many parts: {held}.{outlook} {why}", context.subject))
    })
}

fn worst_of(table: &Table<'_>, check: impl Fn(&Replica<'_>) -> Outcome) -> Outcome {
    table.replicas.iter().map(check).fold(RIGHT, worse)
}

/// A fault, then what is unknown, then a minor condition. Of two alike, the first.
fn worse(first: Outcome, second: Outcome) -> Outcome {
    let rank = |outcome: &Outcome| match outcome {
        Ok(Some(Grade::Fault(_))) => 3,
        Err(_) => 2,
        Ok(Some(_)) => 1,
        Ok(None) => 0,
    };
    if rank(&second) > rank(&first) { second } else { first }
}

/// The replica's parts, if they have reached this share of a limit.
fn crowding_from<'a>(
    context: &Context<'a>,
    replica: &Replica<'_>,
    share: f64,
) -> Result<Option<(&'a Parts, Crowding)>, UnknownReason> {
    let Some(server) = replica.server else {
        let may_be_down = context.view.nameless_dead_server().is_some();
        return if may_be_down { Err(UnknownReason::NotRead) } else { Ok(None) };
    };
    if replica.status == ReplicaStatus::Missing {
        return Ok(None);
    }
    let (readings, (database, name)) = (&context.view.snapshot.part_counts, replica.local_name);
    let takes_writes = replica.status == ReplicaStatus::Writable;
    let read =
        if takes_writes { readings.current(server.name()) } else { readings.remembered(server.name()) };
    let read = read.filter(|read| read.knows_limits && replica.settings().is_some()).or_not_read()?;
    let found = read.tables.get(database, name).and_then(|parts| Some((parts, parts.crowding()?)));
    match found.filter(|(_, crowding)| crowding.share() >= share) {
        // One that is away or read-only takes no insert and merges nothing. It is judged when it is back.
        Some(_) if !takes_writes => Err(UnknownReason::NotShown),
        found => Ok(found),
    }
}

fn held(replica: &Replica<'_>, parts: &Parts, crowding: Crowding) -> String {
    let (place, setting) = if crowding.is_of_table {
        ("all partitions together".to_owned(), "max_parts_in_total")
    } else {
        (format!("partition {}", parts.partition_id), "parts_to_throw_insert")
    };
    let (name, held, limit) = (replica.name, count(crowding.parts, "part"), crowding.limit);
    format!("{name} has {held} in {place}, and inserts fail at {limit} ({setting})")
}

fn why_not_merged(replica: &Replica<'_>) -> Result<(FaultCause, &'static str), UnknownReason> {
    let state = replica.state.or_not_read()?;
    replica.queue().or_not_read()?;
    Ok(if replica.entry_groups().iter().any(|group| group.stopped() == Some("MERGES")) {
        (FaultCause::MergesStopped, "Its merges are stopped: run SYSTEM START MERGES there.")
    } else if state.merges_in_queue == 0 {
        (FaultCause::MergesNotAssigned, "No merge is assigned to it.")
    } else {
        (FaultCause::MergesBehind, "Its merges do not keep up.")
    })
}

/// Two readings are no pace: the count must have risen for a while.
fn time_left(trend: &Trend, crowding: Crowding) -> Option<Duration> {
    let room = Some(1.0 - crowding.share()).filter(|&room| room > 0.0 && trend.covers(SHORTEST_PACE))?;
    Some(Duration::from_secs(trend.time_to_rise_by(room)?.as_secs().div_ceil(60).max(1).saturating_mul(60)))
}

fn quorum(context: &Context<'_>, table: &Table<'_>) -> Outcome {
    let Some(quorum) = &table.znodes.or_not_read()?.swept.quorum else { return RIGHT };
    let age = context.view.age_of(quorum.created_unix_millis);
    if quorum.seen_for < QUORUM_PATIENCE {
        return if age > QUORUM_TIMEOUT { Err(UnknownReason::TooFewReadings) } else { RIGHT };
    }
    let waits =
        format!("part {} is on {} of the {} replicas it needs", quorum.part, quorum.reached, quorum.required);
    let may_be_fetching = |replica: &Replica<'_>| match replica.state {
        Some(state) => {
            let is_held_up =
                replica.entry_groups().iter().any(|group| group.is_of_inserts() && group.is_held_up());
            state.is_writable() && state.inserts_in_queue > 0 && !is_held_up
        }
        None => replica.is_active() == Some(true),
    };
    if age <= QUORUM_TIMEOUT && table.replicas.iter().any(may_be_fetching) {
        return minor(None, format!("An insert into {} waits for its quorum: {waits}.", context.subject));
    }
    let statement = format!(
        "{} refuses quorum inserts, because an earlier one has not met its quorum: {waits}.",
        context.subject
    );
    fault(FaultCause::QuorumUnsatisfied, statement)
}
