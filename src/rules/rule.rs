//! What a rule is, and what it works with.

use std::time::Duration;

use super::evaluate::Verdicts;
use crate::config::{Severity, Threshold};
use crate::history::History;
use crate::view::{Replica, Server, Table, View};

pub struct Rule {
    /// Also its key in the configuration, and its anchor in the runbooks.
    pub name: &'static str,
    pub(super) runbook: &'static [&'static str],
    pub severity: Severity,
    /// `for`: how long it must hold before it fires.
    pub hold: Duration,
    pub threshold: Option<Threshold>,
    pub(super) check: Check,
}

impl Rule {
    /// Markdown.
    pub fn runbook(&self) -> String {
        self.runbook.iter().flat_map(|line| [line.strip_prefix(' ').unwrap_or(line), "\n"]).collect()
    }
}

impl PartialEq for Rule {
    fn eq(&self, other: &Self) -> bool {
        self.name == other.name
    }
}

/// Defines a rule: its runbook as a doc comment, then `STATIC = AlertName, Severity, for, threshold, check`.
macro_rules! rule {
    (
        $(#[doc = $line:literal])+
        $item:ident = $name:ident, $severity:ident, $hold:expr, $threshold:expr, $check:expr
    ) => {
        pub static $item: $crate::rules::Rule = $crate::rules::Rule {
            name: stringify!($name),
            runbook: &[$($line),+],
            severity: $crate::config::Severity::$severity,
            hold: $hold,
            threshold: $threshold,
            check: $check,
        };
    };
}
pub(super) use rule;

pub const fn minutes(minutes: u64) -> Duration {
    Duration::from_secs(minutes * 60)
}

pub const fn older_than(duration: Duration) -> Option<Threshold> {
    Some(Threshold::Duration(duration))
}

pub const fn above(number: f64) -> Option<Threshold> {
    Some(Threshold::Number(number))
}

/// What a rule is asked about. The subject gives the finding its labels.
pub enum Check {
    Cluster(fn(&Context<'_>) -> Verdict),
    Server(fn(&Context<'_>, Server<'_>) -> Verdict),
    Ensemble(fn(&Context<'_>, &str) -> Verdict),
    Table(fn(&Context<'_>, &Table<'_>) -> Verdict),
    Replica(fn(&Context<'_>, &Table<'_>, &Replica<'_>) -> Verdict),
    /// The rule names its own subjects. For those that it leaves out, it does not hold.
    Own(fn(&Context<'_>, &mut Verdicts<'_>)),
}

#[derive(Clone, Copy)]
pub struct Context<'a> {
    pub view: &'a View<'a>,
    pub history: &'a History,
    pub(super) threshold: Option<Threshold>,
}

impl Context<'_> {
    /// The configuration has checked that a threshold is of its rule's kind.
    pub fn threshold_duration(&self) -> Duration {
        if let Some(Threshold::Duration(duration)) = self.threshold { duration } else { Duration::ZERO }
    }

    /// For an age that a server tells by its own clock, from another's stamp. Within `clock_lead` of the
    /// threshold, it cannot be told.
    pub fn is_too_old(&self, age: Duration, clock_lead: impl FnOnce() -> Duration) -> Option<bool> {
        let threshold = self.threshold_duration();
        if age <= threshold {
            Some(false)
        } else {
            (age.saturating_sub(clock_lead()) > threshold).then_some(true)
        }
    }

    pub fn threshold_number(&self) -> f64 {
        if let Some(Threshold::Number(number)) = self.threshold { number } else { 0.0 }
    }

    pub fn intervals(&self, count: u32) -> Duration {
        self.view.setup.interval * count
    }
}

/// `None` is *cannot tell*, so that `?` on anything unknown gives the honest answer.
pub type Verdict = Option<Answer>;

pub enum Answer {
    Holds(Problem),
    DoesNotHold,
}

pub const CLEAR: Verdict = Some(Answer::DoesNotHold);
pub const CANNOT_TELL: Verdict = None;

pub struct Problem {
    pub cause: Option<String>,
    /// One line that an operator can act on.
    pub summary: String,
    /// The server that it is about, if its subject does not say.
    pub server: Option<String>,
}

pub fn holds(summary: String) -> Verdict {
    Some(Answer::Holds(Problem { cause: None, summary, server: None }))
}

pub fn holds_because(cause: &str, summary: String) -> Verdict {
    holds_on(None, cause, summary)
}

pub fn holds_on(server: Option<&str>, cause: &str, summary: String) -> Verdict {
    Some(Answer::Holds(Problem { cause: Some(cause.to_owned()), summary, server: server.map(str::to_owned) }))
}
