//! Rows that ClickHouse itself has moved to `detached/`, and that the table no longer has.

use std::collections::BTreeSet;

use super::condition::Kind;
use super::examiner::{Context, Examiner, Outcome, RIGHT, fault};
use super::subject::{Subject, TableId};
use crate::base::parse::part_name::PartName;
use crate::base::text::{count, some_of};
use crate::model::cause::{FaultCause, UnknownReason};
use crate::model::detached::{
    SetAside, UncoveredPart, is_fresh_insert, is_staged, may_be_fresh_insert, reason_and_part,
};
use crate::model::view::{Replica, Table};

/// A plan makes its side table first, and the replica clones within this time.
const RESCUE_SECONDS: i64 = 3600;

struct Leftover<'a> {
    found: &'a UncoveredPart,
    reason: FaultCause,
    part: PartName,
}

pub(super) fn examine(examiner: &mut Examiner<'_, '_>) {
    let view = examiner.view;
    for table in &view.tables {
        let subject = Subject::Table(TableId::of(table));
        let has_leftovers = watched(table)
            .filter_map(|replica| set_aside(replica).flatten())
            .any(|found| found.is_incomplete || !found.parts.is_empty());
        if has_leftovers {
            examiner.check(Kind::RowsDetached, subject, |context| rows_detached(context, table));
        } else if watched(table).any(|replica| set_aside(replica).is_none()) {
            // That replica's own conditions say why it was not read.
            examiner.leave_open(Kind::RowsDetached, subject);
        }
    }
}

fn watched<'t, 'a>(table: &'t Table<'a>) -> impl Iterator<Item = &'t Replica<'a>> {
    table.replicas.iter().filter(|replica| replica.server.is_some())
}

/// The outer `None` is unknown.
fn set_aside<'a>(replica: &Replica<'a>) -> Option<Option<&'a SetAside>> {
    Some(replica.read(|snapshot| &snapshot.broken_parts)?.map(|detached| &detached.set_aside))
}

fn leftovers<'a>(replica: &Replica<'a>) -> Vec<Leftover<'a>> {
    let parts = set_aside(replica).flatten().into_iter().flat_map(|found| &found.parts);
    parts
        .filter_map(|found| {
            reason_and_part(&found.directory).map(|(reason, part)| Leftover { found, reason, part })
        })
        .collect()
}

/// Each replica's directories whose rows the table lacks, however old they are.
pub fn missed_directories<'a>(table: &Table<'a>) -> BTreeSet<(&'a str, &'a str)> {
    let all: Vec<Vec<Leftover<'a>>> = watched(table).map(leftovers).collect();
    let mut missed = BTreeSet::new();
    for (replica, own) in watched(table).zip(&all) {
        let found = own.iter().filter(|leftover| is_missed(table, leftover, own, &all));
        missed.extend(found.map(|leftover| (replica.name, leftover.found.directory.as_str())));
    }
    missed
}

fn is_missed(
    table: &Table<'_>,
    leftover: &Leftover<'_>,
    own: &[Leftover<'_>],
    all: &[Vec<Leftover<'_>>],
) -> bool {
    if is_staged(&leftover.part) {
        true
    } else if leftover.reason == FaultCause::Clone {
        let rescues = watched(table).filter_map(|replica| set_aside(replica)??.rescued_unix);
        let is_later = |rescued: i64| leftover.found.written_unix > rescued.saturating_add(RESCUE_SECONDS);
        leftover.found.has_survivor && rescues.max().is_none_or(is_later)
    } else {
        was_committed(leftover, all) && !may_be_dropped(leftover, own)
    }
}

fn rows_detached(context: &Context<'_>, table: &Table<'_>) -> Outcome {
    let readings = || watched(table).filter_map(|replica| set_aside(replica).flatten());
    let all: Vec<Vec<Leftover<'_>>> = watched(table).map(leftovers).collect();
    for (replica, own) in watched(table).zip(&all) {
        let is_missed = |leftover: &&Leftover<'_>| {
            let age = context.view.age_of(leftover.found.written_unix.saturating_mul(1000));
            (age <= context.threshold_duration() || is_staged(&leftover.part))
                && is_missed(table, leftover, own, &all)
        };
        let missed: Vec<_> = own.iter().filter(is_missed).collect();
        let Some(newest) = missed.first() else { continue };
        let why = if newest.reason == FaultCause::Clone {
            "The replica that it cloned lacked them"
        } else {
            "ZooKeeper did not list them, as after it is restored from a backup"
        };
        let statement = format!(
            "{} lacks the rows of {} that ClickHouse moved to detached/ on {}: {}. {why}.",
            context.subject,
            count(missed.len(), "part"),
            replica.name,
            some_of(missed.iter().map(|leftover| leftover.found.directory.as_str()), 5)
        );
        return fault(newest.reason, statement);
    }
    if watched(table).any(|replica| set_aside(replica).is_none()) {
        Err(UnknownReason::NotRead)
    } else if readings().any(|found| found.is_incomplete) {
        Err(UnknownReason::NotReadYet)
    } else {
        RIGHT
    }
}

/// A crash leaves an insert that was never acknowledged on one replica. Only committed blocks are fetched or
/// merged. Attaching the part takes it out of one replica's `detached/`, and so ends this.
fn was_committed(leftover: &Leftover<'_>, all: &[Vec<Leftover<'_>>]) -> bool {
    (all.len() > 1 || !may_be_fresh_insert(&leftover.part))
        && all.iter().all(|of_replica| of_replica.iter().any(|other| other.part.overlaps(&leftover.part)))
}

/// Dropping a partition leaves an empty part over the dropped ones. ZooKeeper never lists it, so the next start
/// detaches it on every replica. It looks like a merged part.
fn may_be_dropped(leftover: &Leftover<'_>, own: &[Leftover<'_>]) -> bool {
    // Where inserts start at level 1, as those beside surviving blocks show, the empty part has a higher one.
    let starts_at_one = own.iter().all(|other| other.part.level > 0)
        && own.iter().any(|other| {
            other.found.has_survivor && other.reason != FaultCause::Clone && may_be_fresh_insert(&other.part)
        });
    let is_insert = if starts_at_one { may_be_fresh_insert } else { is_fresh_insert };
    !leftover.found.has_survivor
        && own.iter().any(|other| !is_insert(&other.part) && other.part.overlaps(&leftover.part))
}
