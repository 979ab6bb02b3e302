//! A finding as a report lists it.

use std::borrow::Cow;
use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::alerts::{Alert, root_causes};
use crate::config::Severity;
use crate::model::cause::FaultCause;
use crate::rules::finding::Finding;

/// What a report is made from: a command's finding, or a daemon's alert.
pub struct Entry {
    finding: Finding,
    timing: Option<Timing>,
}

#[derive(Serialize, Deserialize)]
pub struct ListedFinding {
    pub alert: Cow<'static, str>,
    pub severity: Severity,
    cause: Option<FaultCause>,
    pub labels: BTreeMap<Cow<'static, str>, String>,
    pub summary: String,
    pub symptom_of: Option<RootCause>,
    #[serde(flatten)]
    pub timing: Option<Timing>,
}

#[derive(Serialize, Deserialize)]
pub struct RootCause {
    alert: Cow<'static, str>,
    /// In the report's findings.
    pub index: usize,
}

#[derive(Serialize, Deserialize)]
pub struct Timing {
    state: Cow<'static, str>,
    inhibited_by: Option<Cow<'static, str>>,
    /// Its fault is unknown at present, so this is what was last seen.
    out_of_sight: bool,
    /// Its fault is absent, and it resolves after a quiet spell.
    has_cleared: bool,
}

impl Entry {
    pub(super) fn finding(&self) -> &Finding {
        &self.finding
    }
}

impl From<Finding> for Entry {
    fn from(finding: Finding) -> Self {
        Self { finding, timing: None }
    }
}

impl From<&Alert> for Entry {
    fn from(alert: &Alert) -> Self {
        let timing = Timing {
            state: Cow::Borrowed(alert.state.into()),
            inhibited_by: alert.inhibited_by.map(Cow::Borrowed),
            out_of_sight: alert.out_of_sight,
            has_cleared: alert.has_cleared,
        };
        Self { finding: alert.finding.clone(), timing: Some(timing) }
    }
}

impl Timing {
    pub fn words(&self) -> String {
        match (self.has_cleared, self.out_of_sight) {
            (true, _) => format!("{}, has cleared", self.state),
            (false, true) => format!("{}, out of sight", self.state),
            (false, false) => self.state.to_string(),
        }
    }
}

/// In the same order, each with its root cause.
pub fn list(entries: Vec<Entry>) -> Vec<ListedFinding> {
    let findings: Vec<&Finding> = entries.iter().map(Entry::finding).collect();
    let root = |index: usize| RootCause { alert: findings[index].rule.name.into(), index };
    let roots: Vec<_> = root_causes(&findings).into_iter().map(|index| index.map(root)).collect();
    let listed = |(Entry { finding, timing }, symptom_of)| ListedFinding {
        alert: finding.rule.name.into(),
        severity: finding.severity,
        cause: finding.cause,
        labels: finding.labels.iter().map(|(name, value)| (name.into(), value.to_owned())).collect(),
        summary: finding.summary,
        symptom_of,
        timing,
    };
    entries.into_iter().zip(roots).map(listed).collect()
}
