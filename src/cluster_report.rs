//! One cluster at one moment: what was read, what is wrong, and the alerts. Every plan and output starts from this.

use std::sync::Arc;

use crate::alerts::{Absence, Alert};
use crate::base::clock::Now;
use crate::config::{Config, Severity};
use crate::diagnosis::condition::Condition;
use crate::diagnosis::history::History;
use crate::diagnosis::{Diagnosis, diagnose};
use crate::model::cause::UnknownReason;
use crate::model::setup::Setup;
use crate::model::snapshot::Snapshot;
use crate::model::view::View;
use crate::rules::finding::Finding;
use crate::rules::rulebook::Rulebook;

/// What a monitor carries from one step to the next. With the same snapshot and time, it gives the same report.
#[derive(Clone)]
pub struct MonitorState {
    pub setup: Arc<Setup>,
    pub config: Arc<Config>,
    pub history: Arc<History>,
    /// The most severe first.
    pub alerts: Vec<Arc<Alert>>,
    /// Every collector has reported since the start, and trends have had time to show.
    pub settled: bool,
}

pub struct ClusterReport<'a> {
    pub view: View<'a>,
    pub history: &'a History,
    pub diagnosis: Diagnosis<'a>,
    pub rulebook: Rulebook<'a>,
    pub alerts: &'a [Arc<Alert>],
    pub settled: bool,
}

impl MonitorState {
    /// The report of an earlier step, made again. It borrows from its snapshot, and is too large to keep beside it.
    pub fn report<'a>(&'a self, snapshot: &'a Snapshot, now: Now) -> ClusterReport<'a> {
        let view = View::new(&self.setup, snapshot, now);
        let rulebook = Rulebook::new(view.cluster(), &self.config.alerts.rules);
        let diagnosis = diagnose(&view, &self.history, &rulebook);
        let Self { history, alerts, settled, .. } = self;
        ClusterReport { view, history, diagnosis, rulebook, alerts, settled: *settled }
    }
}

impl ClusterReport<'_> {
    /// The most severe first.
    pub fn findings(&self) -> Vec<Finding> {
        let mut findings = self.rulebook.findings(&self.diagnosis);
        findings.sort_by(|a, b| a.order().cmp(&b.order()));
        findings
    }

    /// For an earlier finding that is not among the present ones.
    pub fn why_absent(&self, earlier: &Finding) -> Absence {
        let kind = earlier.rule.kind;
        if !self.rulebook.is_enabled(kind, earlier.table_name()) {
            Absence::Withdrawn
        } else if self.diagnosis.confirms_end_of(
            kind,
            &earlier.subject_labels(),
            earlier.ensemble.as_deref(),
            &self.view,
        ) {
            Absence::Cleared
        } else {
            Absence::Unknown
        }
    }

    #[cfg(test)]
    pub fn is_over(&self, earlier: &Finding) -> bool {
        self.why_absent(earlier) != Absence::Unknown
    }

    /// Whether a condition keeps its subject from being called healthy.
    pub fn spoils_health(&self, condition: &Condition<'_>) -> bool {
        // A store that holds nothing has no table on it.
        let is_harmless =
            condition.kind.is_advisory() || condition.unknown_because() == Some(UnknownReason::NothingStored);
        !is_harmless || self.rulebook.severity(condition) > Some(Severity::Info)
    }
}
