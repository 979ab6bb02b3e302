//! What a check works with and answers, and the record of the answers.

use std::collections::{HashMap, HashSet};
use std::time::Duration;

use super::condition::{Condition, Fact, Grade, Kind};
use super::history::History;
use super::named_subject::NamedSubject;
use super::subject::Subject;
use crate::base::labels::{CLUSTER, Labels, identity};
use crate::base::text::printable;
use crate::config::Threshold;
use crate::model::cause::{FaultCause, UnknownReason};
use crate::model::view::{Replica, View};

/// After a start, every replica of a large cluster has a condition. glibc would keep that list's memory for good,
/// unless its block is above 32 MiB. Pages that are never written cost nothing.
const LONG_LIST: usize = 4096;
const LONG_LIST_BYTES: usize = 33 << 20;

/// Where a minor condition becomes a fault. The rules supply it, from the configuration.
pub trait Thresholds {
    fn threshold(&self, kind: Kind, table: Option<(&str, &str)>) -> Option<Threshold>;
}

/// `Ok(None)` is *checked and right*. The error is *unknown*, so that `?` gives the honest answer.
pub type Outcome = Result<Option<Grade>, UnknownReason>;

pub const RIGHT: Outcome = Ok(None);

pub fn fault(cause: impl Into<Option<FaultCause>>, statement: String) -> Outcome {
    Ok(Some(Grade::Fault(fact(cause.into(), &statement))))
}

/// A fault that the outage of `server` explains.
pub fn fault_awaiting(server: &str, cause: FaultCause, statement: &str) -> Outcome {
    Ok(Some(Grade::Fault(Box::new(Fact { awaits: Some(server.into()), ..*fact(Some(cause), statement) }))))
}

pub fn minor(cause: impl Into<Option<FaultCause>>, statement: String) -> Outcome {
    Ok(Some(Grade::Minor(fact(cause.into(), &statement))))
}

fn fact(cause: Option<FaultCause>, statement: &str) -> Box<Fact> {
    Box::new(Fact { cause, statement: printable(statement), awaits: None, blamed: None })
}

/// For what only a loaded table shows. One that is yet to be loaded still has its queue and its parts.
pub fn not_on_its_server(replica: &Replica<'_>) -> Outcome {
    if replica.is_unloaded() { Err(UnknownReason::NotRead) } else { RIGHT }
}

/// Turns a value that is absent into the reason why.
pub trait OrUnknown<T> {
    fn or_not_read(self) -> Result<T, UnknownReason>;
    /// For what a trend tells.
    fn or_too_early(self) -> Result<T, UnknownReason>;
    /// For what only the replica's own server tells.
    fn or_unread_on(self, replica: &Replica<'_>) -> Result<T, UnknownReason>;
}

impl<T> OrUnknown<T> for Option<T> {
    fn or_not_read(self) -> Result<T, UnknownReason> {
        self.ok_or(UnknownReason::NotRead)
    }

    fn or_too_early(self) -> Result<T, UnknownReason> {
        self.ok_or(UnknownReason::TooFewReadings)
    }

    fn or_unread_on(self, replica: &Replica<'_>) -> Result<T, UnknownReason> {
        self.ok_or(if replica.server.is_some() { UnknownReason::NotRead } else { UnknownReason::NotWatched })
    }
}

pub struct Context<'a> {
    pub view: &'a View<'a>,
    pub history: &'a History,
    pub subject: NamedSubject<'a>,
    kind: Kind,
    thresholds: &'a dyn Thresholds,
}

impl Context<'_> {
    fn threshold(&self) -> Option<Threshold> {
        self.thresholds.threshold(self.kind, self.subject.table_name())
    }

    /// The configuration has checked that a threshold is of its rule's kind.
    pub fn threshold_duration(&self) -> Duration {
        if let Some(Threshold::Duration(duration)) = self.threshold() { duration } else { Duration::ZERO }
    }

    pub fn threshold_number(&self) -> f64 {
        if let Some(Threshold::Number(number)) = self.threshold() { number } else { 0.0 }
    }

    /// For an age that a server tells by its own clock, from another's stamp. Within `clock_lead` of the threshold,
    /// it is unknown.
    pub fn is_too_old(
        &self,
        age: Duration,
        clock_lead: impl FnOnce() -> Duration,
    ) -> Result<bool, UnknownReason> {
        let threshold = self.threshold_duration();
        match age > threshold {
            true if age.saturating_sub(clock_lead()) <= threshold => Err(UnknownReason::ClocksDiffer),
            is_too_old => Ok(is_too_old),
        }
    }

    pub fn intervals(&self, count: u32) -> Duration {
        self.view.setup.interval * count
    }
}

/// A bit for each kind, by the subject's labels. One missing reading leaves a subject open for many kinds.
#[derive(Default)]
struct KindsBySubject(HashMap<u64, u64>);

impl KindsBySubject {
    fn insert(&mut self, kind: Kind, subject: Subject<'_>) {
        for labels in subject.possible_labels() {
            *self.0.entry(identity((), labels)).or_default() |= 1 << kind as u32;
        }
    }

    fn contains(&self, kind: Kind, labels: &Labels) -> bool {
        let subject = identity((), labels.iter().filter(|(name, _)| *name != CLUSTER));
        self.0.get(&subject).is_some_and(|kinds| kinds & (1 << kind as u32) != 0)
    }
}

/// The subjects that were not found free of a fault.
#[derive(Default)]
pub struct Unsettled {
    /// Those with a fault, or unknown.
    open: KindsBySubject,
    /// Kinds and servers, where no subject on that server is settled.
    open_servers: HashSet<u64>,
    /// Kinds whose subjects come from a reading that is missing.
    unlisted_kinds: HashSet<Kind>,
    /// The subjects of those kinds that were checked all the same.
    cleared: KindsBySubject,
}

impl Unsettled {
    pub fn contains(&self, kind: Kind, labels: &Labels) -> bool {
        let is_open = |server: &str| self.open_servers.contains(&identity(kind, [("server", server)]));
        if labels.get("server").is_some_and(is_open) {
            return true;
        }
        self.open.contains(kind, labels)
            || (self.unlisted_kinds.contains(&kind) && !self.cleared.contains(kind, labels))
    }
}

pub struct Examiner<'e, 'a> {
    pub view: &'e View<'a>,
    pub history: &'e History,
    thresholds: &'e dyn Thresholds,
    conditions: Vec<Condition<'a>>,
    unsettled: Unsettled,
}

impl<'e, 'a> Examiner<'e, 'a> {
    pub fn new(view: &'e View<'a>, history: &'e History, thresholds: &'e dyn Thresholds) -> Self {
        Self { view, history, thresholds, conditions: Vec::new(), unsettled: Unsettled::default() }
    }

    pub fn check(&mut self, kind: Kind, subject: Subject<'a>, check: impl FnOnce(&Context<'_>) -> Outcome) {
        let context = Context {
            view: self.view,
            history: self.history,
            subject: subject.named(self.view),
            kind,
            thresholds: self.thresholds,
        };
        let grade = check(&context).unwrap_or_else(|reason| Some(Grade::Unknown(reason)));
        if matches!(grade, Some(Grade::Fault(_) | Grade::Unknown(_))) {
            self.unsettled.open.insert(kind, subject);
        } else if self.unsettled.unlisted_kinds.contains(&kind) {
            self.unsettled.cleared.insert(kind, subject);
        }
        let Some(mut grade) = grade else { return };
        if let Grade::Fault(fact) = &mut grade {
            fact.blamed = super::blame::server_behind(self.view, kind, subject, fact);
        }
        // One reason leaves many checks of a subject unknown, and is recorded once.
        let mut so_far = self.conditions.iter().rev().take_while(|earlier| earlier.subject == subject);
        if !matches!(grade, Grade::Unknown(reason) if so_far.any(|earlier| earlier.unknown_because() == Some(reason)))
        {
            if self.conditions.len() == LONG_LIST {
                self.conditions.reserve(LONG_LIST_BYTES / size_of::<Condition<'_>>());
            }
            self.conditions.push(Condition::new(kind, subject, grade, self.view));
        }
    }

    /// Keeps an earlier fault from ending, where the condition of another subject says what is unknown.
    pub fn leave_open(&mut self, kind: Kind, subject: Subject<'a>) {
        self.unsettled.open.insert(kind, subject);
    }

    /// For a minor condition that may be an earlier fault in disguise: that fault is not taken to have ended.
    pub fn leave_unsettled(&mut self, kind: Kind, subject: Subject<'a>) {
        self.unsettled.open.insert(kind, subject);
    }

    /// Like `check`, but what is unknown is no condition. It still ends no alert.
    pub fn check_if_known(
        &mut self,
        kind: Kind,
        subject: Subject<'a>,
        check: impl FnOnce(&Context<'_>) -> Outcome,
    ) {
        let mut is_unknown = false;
        self.check(kind, subject, |context| {
            let outcome = check(context);
            is_unknown = outcome.is_err();
            outcome.or(RIGHT)
        });
        if is_unknown {
            self.unsettled.open.insert(kind, subject);
        }
    }

    /// For a kind whose subjects cannot all be listed: only those that are checked after this can be cleared.
    pub fn others_are_unknown(&mut self, kind: Kind) {
        self.unsettled.unlisted_kinds.insert(kind);
    }

    /// Keeps every earlier fault of this kind on one server from ending.
    pub fn leave_open_on(&mut self, kind: Kind, server: &str) {
        self.unsettled.open_servers.insert(identity(kind, [("server", server)]));
    }

    pub fn finish(self) -> (Vec<Condition<'a>>, Unsettled) {
        (self.conditions, self.unsettled)
    }
}
