//! The rules as one cluster's configuration sets them.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::time::Duration;

use super::finding::Finding;
use super::{ALL, of_kind};
use crate::base::failure::Cause;
use crate::base::labels::{CLUSTER, EVALUATION, Labels, SENDER};
use crate::base::limits;
use crate::config::{Overrides, RuleSettings, Severity, Threshold};
use crate::diagnosis::condition::{Condition, Kind};
use crate::diagnosis::{Diagnosis, Thresholds};
use crate::model::cause::FaultCause;

pub struct Rulebook<'a> {
    cluster: &'a str,
    /// By kind.
    settings: Vec<Option<&'a RuleSettings>>,
}

impl<'a> Rulebook<'a> {
    pub fn new(cluster: &'a str, settings: &'a BTreeMap<String, RuleSettings>) -> Self {
        Self { cluster, settings: ALL.iter().map(|rule| settings.get(rule.name)).collect() }
    }

    fn overrides(&self, kind: Kind, table: Option<(&str, &str)>) -> Overrides {
        let Some(RuleSettings { base, tables }) = self.settings[kind as usize] else {
            return Overrides::default();
        };
        let own = table
            .and_then(|(database, name)| tables.iter().find(|(pattern, _)| pattern.matches(database, name)));
        own.map_or(*base, |(_, own)| Overrides {
            enabled: own.enabled.or(base.enabled),
            severity: own.severity.or(base.severity),
            hold: own.hold.or(base.hold),
            threshold: own.threshold.or(base.threshold),
        })
    }

    pub fn is_enabled(&self, kind: Kind, table: Option<(&str, &str)>) -> bool {
        self.overrides(kind, table).enabled != Some(false)
    }

    /// The rule's `for`.
    pub fn hold(&self, kind: Kind, table: Option<(&str, &str)>) -> Duration {
        self.overrides(kind, table).hold.unwrap_or(of_kind(kind).hold)
    }

    /// `None` for a condition that is no fault, or whose rule is switched off.
    pub fn severity(&self, condition: &Condition<'_>) -> Option<Severity> {
        let overrides = self.overrides(condition.kind, condition.subject.table_name());
        let is_finding = condition.is_fault() && overrides.enabled != Some(false);
        is_finding.then(|| overrides.severity.unwrap_or(of_kind(condition.kind).severity))
    }

    pub fn finding(&self, condition: &Condition<'_>) -> Option<Finding> {
        let (severity, rule, subject) =
            (self.severity(condition)?, of_kind(condition.kind), &condition.subject);
        let explain = condition.explain_command().map(|command| format!("Run `{command}`."));
        let advice = rule.advice(condition.cause()).replace("{explain}", &explain.unwrap_or_default());
        let awaited = condition.fact().and_then(|fact| fact.awaits.as_deref());
        let blamed = condition.fact().and_then(|fact| fact.blamed.as_deref());
        // Only a Distributed table has a server of its own and blames another.
        let own = subject.labels().map(|(name, value)| match name {
            "server" if blamed.is_some() => (SENDER, value),
            _ => (name, value),
        });
        Some(Finding {
            rule,
            severity,
            hold: self.hold(rule.kind, subject.table_name()),
            labels: Labels::new(
                own.into_iter().chain([(CLUSTER, self.cluster), ("server", blamed.unwrap_or(""))]),
            ),
            cause: condition.cause(),
            summary: format!("{} {advice}", condition.statement()),
            server: awaited.or(subject.server()).map(str::to_owned),
            ensemble: subject.ensemble().map(str::to_owned),
        })
    }

    /// If there are too many, it is those of single tables that are left out, and the lesser ones first.
    pub fn findings(&self, diagnosis: &Diagnosis<'_>) -> Vec<Finding> {
        let conditions = diagnosis.conditions.iter();
        let mut faults: Vec<_> =
            conditions.filter_map(|condition| Some((self.severity(condition)?, condition))).collect();
        faults.sort_by_key(|(severity, condition)| {
            (condition.subject.table_name().is_some(), Reverse(*severity))
        });
        let kept = faults.iter().take(limits::FINDINGS);
        let mut findings: Vec<Finding> = kept.filter_map(|(_, condition)| self.finding(condition)).collect();
        if let left_out @ 1.. = faults.len() - findings.len() {
            let summary =
                format!("{left_out} findings are left out: one cluster may have {}.", limits::FINDINGS);
            findings.push(self.over_limit("findings", summary));
        }
        findings
    }

    /// Blindness from a failed evaluation, with the rule's configured `for`. `None` if the rule is switched off.
    pub fn failed_evaluation(&self, cause: Cause, summary: String) -> Option<Finding> {
        let usual = self.over_limit(EVALUATION, summary);
        self.is_enabled(Kind::Blind, None).then(|| Finding {
            // No other alert can start, as if the daemon were down.
            severity: Severity::Critical,
            hold: self.hold(Kind::Blind, None),
            cause: Some(FaultCause::Request(cause)),
            ..usual
        })
    }

    /// Blindness that is replwatch's own doing: more of something than it will hold.
    pub fn over_limit(&self, target: &str, summary: String) -> Finding {
        let rule = of_kind(Kind::Blind);
        Finding {
            rule,
            severity: rule.severity,
            hold: rule.hold,
            labels: Labels::new([(CLUSTER, self.cluster), ("target", target)]),
            cause: Some(FaultCause::Request(Cause::Limit)),
            summary,
            server: None,
            ensemble: None,
        }
    }
}

impl Thresholds for Rulebook<'_> {
    fn threshold(&self, kind: Kind, table: Option<(&str, &str)>) -> Option<Threshold> {
        self.overrides(kind, table).threshold.or(of_kind(kind).threshold)
    }
}
