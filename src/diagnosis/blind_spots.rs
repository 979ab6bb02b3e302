//! What was to be read and was not: polls that failed or fell short, and settings that match nothing.

use std::collections::BTreeMap;
use std::time::Duration;

use super::condition::Kind;
use super::examiner::{Context, Examiner, Outcome, fault};
use super::history::History;
use super::subject::Subject;
use crate::base::failure::{Cause, Failure};
use crate::base::text::{count, some_of, span};
use crate::config::{DEFAULT_ENSEMBLE, TablePattern};
use crate::model::cause::{FaultCause, UnknownReason};
use crate::model::collector::{CollectorId, Scope};
use crate::model::ddl::DatabaseReplica;
use crate::model::objects::Sample;
use crate::model::reading::Reading;
use crate::model::setup::Setup;
use crate::model::snapshot::HealthEntry;
use crate::model::view::View;

/// The target of the blind spot that a pattern leaves which matches no table.
pub const INCLUDE: &str = "tables.include";

#[derive(Clone, Debug)]
pub struct BlindSpot<'a> {
    pub collector: CollectorId,
    pub target: &'a str,
    pub failure: Failure,
    /// Its first poll has not ended, and is not overdue.
    pub waiting: bool,
}

/// One condition for each target, however many of its collectors fail.
pub(super) fn examine<'a>(examiner: &mut Examiner<'_, 'a>) -> Vec<BlindSpot<'a>> {
    let view = examiner.view;
    let mut spots = failed_polls(view, examiner.history);
    match unmatched_patterns(view) {
        Ok(spot) => spots.extend(spot),
        Err(reason) => {
            let subject = Subject::Target { name: INCLUDE, scope: Scope::Server, ensemble: None };
            examiner.check(Kind::Blind, subject, |_| Err(reason));
        }
    }
    spots.extend(unmatched_prefixes(view));
    let mut by_target: BTreeMap<&str, Vec<&BlindSpot<'_>>> = BTreeMap::new();
    spots.iter().for_each(|spot| by_target.entry(spot.target).or_default().push(spot));
    // A store whose probe fails has a condition of its own.
    by_target.retain(|target, _| {
        view.snapshot.store_probe.current(target).is_none_or(|probe| probe.failure().is_none())
    });
    for (target, of_target) in by_target {
        let first = of_target.iter().find(|spot| !spot.waiting).unwrap_or(&of_target[0]);
        let scope = first.collector.scope();
        let ensemble = match scope {
            Scope::Ensemble => Some(target),
            Scope::Member => {
                view.setup.members().find(|(_, member)| *member == target).map(|(ensemble, _)| ensemble)
            }
            Scope::Cluster => Some(DEFAULT_ENSEMBLE),
            Scope::Address | Scope::Server | Scope::Store => None,
        };
        let subject = Subject::Target { name: target, scope, ensemble };
        examiner.check(Kind::Blind, subject, |context| blind(context, first, of_target.len() - 1));
    }
    spots
}

fn blind(context: &Context<'_>, spot: &BlindSpot<'_>, others: usize) -> Outcome {
    if spot.waiting {
        return Err(UnknownReason::NotRead);
    }
    let more = if others > 0 { format!(" and {}", count(others, "other")) } else { String::new() };
    let statement = format!(
        "Cannot see {} with the collector {}{more}: {}.",
        context.subject,
        spot.collector.name(),
        spot.failure
    );
    fault(FaultCause::Request(spot.failure.cause), statement)
}

/// A server that does not answer is listed once, not for each of its collectors.
fn failed_polls<'a>(view: &View<'a>, history: &History) -> Vec<BlindSpot<'a>> {
    let is_up = |server: &str| view.snapshot.server.current(server).is_some();
    let entries = view
        .snapshot
        .health()
        .filter(|entry| entry.collector.scope() != Scope::Server || is_up(entry.target));
    let spots = entries.filter_map(|HealthEntry { collector, target, health }| {
        let waited = health.is_waiting().then(|| history.waiting_for(collector.name(), target));
        let waiting = waited.is_some_and(|waited| waited <= patience(view.setup, collector));
        let not_yet = || {
            let message =
                if waiting { "not read yet".to_owned() } else { format!("not read after {}", span(waited?)) };
            Some(Failure::new(Cause::Timeout, message))
        };
        let failure = health.failure.as_ref().or(health.gap.as_ref()).cloned().or_else(not_yet)?;
        Some(BlindSpot { collector, target, failure, waiting })
    });
    spots.collect()
}

/// How long a first poll may take before it counts as hung. An audit is paced, and its first run can be long.
fn patience(setup: &Setup, collector: CollectorId) -> Duration {
    let of_a_poll = setup.slow_interval().max(setup.timeout * 16);
    match collector {
        CollectorId::DataScan => Duration::from_hours(24),
        CollectorId::Locks | CollectorId::ObjectSample => of_a_poll.max(setup.cluster.zero_copy.interval * 8),
        CollectorId::Verification => of_a_poll.max(setup.cluster.verify.interval),
        _ => of_a_poll,
    }
}

/// A typing mistake in `tables.include` would otherwise leave a table unwatched, in silence.
fn unmatched_patterns<'a>(view: &View<'a>) -> Result<Option<BlindSpot<'a>>, UnknownReason> {
    let databases = view.snapshot.databases.only().and_then(Reading::remembered);
    let matches = |pattern: &&TablePattern| {
        let is_its_database = |replica: &DatabaseReplica| pattern.matches(&replica.database, "");
        // A long list names its tables in full, and needs no search.
        !view.shards_of(pattern.database.text(), pattern.table.text()).is_empty()
            || view.replicas().any(|(_, replica)| pattern.matches(replica.local_name.0, replica.local_name.1))
            || databases.into_iter().flatten().any(is_its_database)
    };
    let unmatched = view.setup.cluster.tables.include.iter().filter(|pattern| !matches(pattern));
    // Escaped, so that a look-alike or an invisible character shows.
    let patterns =
        some_of(unmatched.map(|pattern| format!("\"{}\"", pattern.to_string().escape_default())), 5);
    if patterns.is_empty() {
        return Ok(None);
    }
    if databases.is_none() || !view.lists_every_table() {
        return Err(UnknownReason::NotRead);
    }
    let failure = Failure::new(Cause::NotFound, format!("no watched replicated table matches {patterns}"));
    Ok(Some(BlindSpot { collector: CollectorId::Replicas, target: INCLUDE, failure, waiting: false }))
}

/// An empty prefix is a mistake if parts lie on a disk that no store accounts for. Otherwise it may be new.
fn unmatched_prefixes<'a>(view: &View<'a>) -> Vec<BlindSpot<'a>> {
    let samples = || view.snapshot.object_sample.each_current();
    let checked: usize = samples().map(|(_, _, sample)| sample.coverage.checked).sum();
    let is_mistake = |sample: &Sample| {
        sample.prefix_is_empty
            && sample.gap.is_none()
            && sample.coverage.checked == 0
            && sample.coverage.unmatched > checked
    };
    let message = "its prefix matches no object, while parts lie on a disk that no store accounts for";
    let spot = |target| BlindSpot {
        collector: CollectorId::ObjectSample,
        target,
        failure: Failure::new(Cause::NotFound, message),
        waiting: false,
    };
    samples().filter(|(_, _, sample)| is_mistake(sample)).map(|(store, ..)| spot(store)).collect()
}
