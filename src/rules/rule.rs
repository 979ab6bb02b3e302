//! What a rule is.

use std::time::Duration;

use crate::config::{Severity, Threshold};
use crate::diagnosis::condition::Kind;
use crate::model::cause::FaultCause;

/// In place of the rule's own advice, since a wiped ensemble's members are well.
const AFTER_A_WIPE: &str =
    "Restore nothing until you have checked the ensemble's address and data directories.";

pub struct Rule {
    /// Also its key in the configuration, and its anchor in the runbooks.
    pub name: &'static str,
    /// The faults that it makes alerts of.
    pub kind: Kind,
    pub(super) runbook: &'static [&'static str],
    pub severity: Severity,
    /// `for`: how long it must hold before it fires.
    pub hold: Duration,
    pub threshold: Option<Threshold>,
    /// What to do first. `{explain}` stands for the sentence that has the table's `explain` command.
    pub(super) advice: &'static str,
}

impl Rule {
    /// What to do first, with `{explain}` left in it.
    pub fn advice(&self, cause: Option<FaultCause>) -> &'static str {
        if cause == Some(FaultCause::Wiped) { AFTER_A_WIPE } else { self.advice }
    }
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

/// Defines a rule: its runbook as a doc comment, then `STATIC = AlertName, Kind, Severity, for, threshold, advice`.
macro_rules! rule {
    (
        $(#[doc = $line:literal])+
        $item:ident = $name:ident, $kind:ident, $severity:ident, $hold:expr, $threshold:expr, $advice:literal
    ) => {
        pub static $item: $crate::rules::rule::Rule = $crate::rules::rule::Rule {
            name: stringify!($name),
            kind: $crate::diagnosis::condition::Kind::$kind,
            runbook: &[$($line),+],
            severity: $crate::config::Severity::$severity,
            hold: $hold,
            threshold: $threshold,
            advice: $advice,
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
