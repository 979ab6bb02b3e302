//! What the comparison of a table's replicas means.

use std::time::Duration;

use serde::Serialize;

use super::condition::Kind;
use super::examiner::{Examiner, Outcome, fault};
use super::history::History;
use super::named_subject::NamedSubject;
use super::protection::Protection;
use super::subject::{Subject, TableId};
use crate::base::text::{count, some_of};
use crate::model::cause::{FaultCause, UnknownReason};
use crate::model::lead::asks_for_part_znodes;
use crate::model::replica::ReplicaStatus;
use crate::model::row_check::RowCheck;
use crate::model::setup::{Mode, Setup};
use crate::model::verification::{Comparison, Difference, UndecidedReason};
use crate::model::view::{Server, Table, View};

/// From best to worst.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Agreement {
    Same,
    Unknown,
    Different,
}

/// All that is known of whether one shard's replicas hold the same rows.
#[derive(Clone, Copy)]
pub struct Compared<'a> {
    table: &'a Table<'a>,
    parts: Option<&'a Comparison>,
    pub rows: Option<&'a RowCheck>,
}

impl<'a> Compared<'a> {
    pub fn of(view: &View<'a>, table: &'a Table<'a>) -> Self {
        let snapshot = view.snapshot;
        let parts = snapshot.verification.current(table.ensemble).and_then(|all| all.tables.get(table.path));
        let rows = snapshot.row_checks.get(table.ensemble).and_then(|all| all.get(table.path));
        Self { table, parts: parts.map(|comparison| &**comparison), rows }
    }

    /// Each with the error, if it is damage on disk. A replica that was dropped since takes its own along.
    pub fn differences(self) -> impl Iterator<Item = (&'a Difference, Option<&'a str>)> {
        let of_parts = self.parts.into_iter().flat_map(|comparison| &comparison.differences);
        let of_rows = self.rows.into_iter().flat_map(|check| &check.mismatches);
        let replicas = self.table.replicas.as_slice();
        of_parts
            .map(|difference| (difference, None))
            .chain(of_rows.map(|mismatch| (&mismatch.difference, mismatch.damage.as_deref())))
            .filter(move |(difference, _)| replicas.iter().any(|replica| replica.name == difference.replica))
    }

    pub fn protections(self) -> Vec<Protection<'a>> {
        Protection::all(self.table, &Vec::from_iter(self.differences().map(|(difference, _)| difference)))
    }

    /// Whole sentences on why more may differ than was found.
    pub fn doubts(self) -> Vec<String> {
        let mut doubts = Vec::new();
        if let Some(undecided) = self.parts.and_then(|comparison| comparison.undecided.as_ref()) {
            doubts.push(format!("The parts could not be compared: {}.", undecided.detail));
        } else if !self.parts_are_decided() {
            doubts.push("The parts were not compared.".to_owned());
        }
        doubts.extend(self.rows.into_iter().flat_map(|check| check.gaps.iter().cloned()));
        doubts
    }

    pub fn agreement(self) -> Agreement {
        if self.differences().next().is_some() {
            Agreement::Different
        } else if self.is_decided() {
            Agreement::Same
        } else {
            Agreement::Unknown
        }
    }

    fn parts_are_decided(self) -> bool {
        self.parts
            .is_some_and(|comparison| comparison.verified_at.is_some() && comparison.undecided.is_none())
    }

    fn is_decided(self) -> bool {
        self.parts_are_decided() && self.rows.is_none_or(|check| check.gaps.is_empty())
    }

    /// A busy table may never be seen otherwise, and lag has checks of its own.
    fn only_awaits_queues(self) -> bool {
        let undecided = self.parts.and_then(|comparison| comparison.undecided.as_ref());
        undecided.is_some_and(|undecided| undecided.reason == UndecidedReason::Queued)
    }

    /// Then no wait brings a verdict. That is a limit of the configuration, and hides nothing new.
    fn has_unwatched_replica(self) -> bool {
        let undecided = self.parts.and_then(|comparison| comparison.undecided.as_ref());
        undecided.is_some_and(|undecided| undecided.reason == UndecidedReason::NotWatched)
    }
}

pub(super) fn examine(examiner: &mut Examiner<'_, '_>) {
    let (view, history) = (examiner.view, examiner.history);
    for table in &view.tables {
        let (id, compared) = (TableId::of(table), Compared::of(view, table));
        let doubt = doubt(view, history, compared);
        for replica in &table.replicas {
            let server = replica.server.map(Server::name);
            let subject = Subject::Replica { table: id, name: replica.name, server };
            let own = compared.differences().find(|(difference, _)| difference.replica == replica.name);
            if let Some((difference, _)) = own {
                // A difference is remembered while either side is out of sight, and may have been mended since.
                let mut sides = table
                    .replicas
                    .iter()
                    .filter(|side| [replica.name, &difference.holder].contains(&side.name));
                let is_in_sight = sides.all(|side| side.status != ReplicaStatus::Unknown);
                examiner.check(Kind::Diverged, subject, |context| match is_in_sight {
                    true => diverged(compared, context.subject, replica.name),
                    false => Err(UnknownReason::NotRead),
                });
            } else if doubt.is_some() {
                examiner.leave_open(Kind::Diverged, subject);
            }
        }
        // A replica that is away has a condition of its own, which says more.
        let any_away = || table.replicas.iter().any(|replica| replica.status != ReplicaStatus::Writable);
        let is_worth_telling = || !any_away() && !compared.only_awaits_queues();
        if let Some(reason) = doubt.filter(|reason| reason.may_hide_a_fault() || is_worth_telling()) {
            examiner.check(Kind::Diverged, Subject::Table(id), |_| Err(reason));
        }
    }
}

fn doubt(view: &View<'_>, history: &History, compared: Compared<'_>) -> Option<UnknownReason> {
    let (table, waits) = (compared.table, &history.comparison_waits);
    // A poll that fails or hangs is a blind spot besides.
    if view.snapshot.verification.current(table.ensemble).is_none() {
        return Some(UnknownReason::NotReadYet);
    }
    let is_overdue = view.setup.mode == Mode::Daemon
        && !compared.has_unwatched_replica()
        && view.now.moment.since(waits.unverified_since(view, table)) > overdue_after(view.setup);
    if is_overdue {
        Some(UnknownReason::ComparisonOverdue)
    } else {
        // Equal digests say nothing of the znodes that an adopted alert found missing.
        let awaits_znodes = asks_for_part_znodes(&view.snapshot.leads, table.path)
            && !compared.parts.is_some_and(|comparison| comparison.checked_znodes);
        (!compared.is_decided() || waits.is_outdated(table) || awaits_znodes)
            .then_some(UnknownReason::NotCompared)
    }
}

fn overdue_after(setup: &Setup) -> Duration {
    setup.cluster.verify.interval.max(setup.slow_interval()).saturating_mul(6)
}

/// Tells of the worst cause, and protects the rows of all.
fn diverged(compared: Compared<'_>, subject: NamedSubject<'_>, replica: &str) -> Outcome {
    let all = compared.differences().map(|(difference, _)| difference);
    let own: Vec<&Difference> = all.filter(|difference| difference.replica == replica).collect();
    let causes = [FaultCause::MissingBlocks, FaultCause::DifferentContent];
    let cause = causes.into_iter().find(|&cause| own.iter().any(|difference| difference.cause == cause));
    let cause = cause.unwrap_or(FaultCause::NotInZookeeper);
    let told: Vec<&Difference> = own.iter().copied().filter(|difference| difference.cause == cause).collect();

    let distinct = |field: fn(&Difference) -> &String| {
        let mut values: Vec<String> = told.iter().copied().map(field).cloned().collect();
        values.sort_unstable();
        values.dedup();
        values
    };
    let holders = some_of(distinct(|difference| &difference.holder), 3);
    let partitions = distinct(|difference| &difference.partition_id);
    let noun = if partitions.len() == 1 { "partition" } else { "partitions" };
    let rows = told.iter().map(|difference| difference.rows).fold(0, u64::saturating_add);
    let rows = format!("{} in {noun} {}", count(rows, "row"), some_of(partitions, 3));
    let mut statement = match cause {
        FaultCause::MissingBlocks => format!(
            "{subject} lacks {rows}, held by {holders}, and will never fetch them. A merge can destroy them on \
             every replica."
        ),
        FaultCause::DifferentContent => format!(
            "{subject} differs from {holders} in parts that should be equal, with {rows}. Queries give different \
             answers, and a merge can replace either version."
        ),
        _ => format!(
            "{subject} has parts that ZooKeeper does not know, with {rows}. Inserts may fail, and a restart \
             detaches those parts."
        ),
    };
    for protection in Protection::all(compared.table, &own) {
        statement.push(' ');
        statement.push_str(&protection.advice());
    }
    fault(cause, statement)
}
