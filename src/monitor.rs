//! One step from a snapshot to a report and the alerts' transitions. The daemon, the commands and the tests all take it.

use std::collections::BTreeSet;
use std::sync::Arc;

use crate::alerts::{Absence, Engine, Transition};
use crate::base::clock::{Moment, Now};
use crate::base::failure::Failure;
use crate::base::limits;
use crate::cluster_report::{ClusterReport, MonitorState};
use crate::config::{Config, DEFAULT_ENSEMBLE};
use crate::diagnosis::condition::Kind;
use crate::diagnosis::diagnose;
use crate::diagnosis::history::Lasting;
use crate::model::cause::FaultCause;
use crate::model::lead::Lead;
use crate::model::setup::Setup;
use crate::model::snapshot::Snapshot;
use crate::model::view::View;
use crate::rules::finding::Finding;
use crate::rules::rulebook::Rulebook;

/// Checks that look at trends need a few polls before they can tell.
const SETTLING_INTERVALS: u32 = 5;

#[derive(Clone)]
pub struct Monitor {
    state: MonitorState,
    engine: Engine,
    all_reported_at: Option<Moment>,
    /// This cluster's, from the latest `/metrics`, for being past the limit.
    pub series_left_out: usize,
}

impl Monitor {
    pub fn new(setup: Setup, config: Arc<Config>) -> Self {
        let (history, alerts) = Default::default();
        let state = MonitorState { setup: Arc::new(setup), config, history, alerts, settled: false };
        Self { state, engine: Engine::default(), all_reported_at: None, series_left_out: 0 }
    }

    /// The history and the alerts stay.
    pub fn reconfigure(&mut self, setup: Setup, config: Arc<Config>) {
        (self.state.setup, self.state.config) = (Arc::new(setup), config);
    }

    /// Takes over an alert that an earlier process left firing.
    pub fn adopt(&mut self, finding: Finding, starts_at_unix_millis: i64) {
        let rulebook = Rulebook::new(&self.state.setup.cluster.name, &self.state.config.alerts.rules);
        let hold = rulebook.hold(finding.rule.kind, finding.table_name());
        if let (Kind::Diverged, Some(path)) = (finding.rule.kind, finding.labels.get("zookeeper_path")) {
            let ensemble = finding.ensemble.as_deref().unwrap_or(DEFAULT_ENSEMBLE);
            Arc::make_mut(&mut self.state.history).comparison_waits.outdate((ensemble, path));
        }
        self.engine.adopt(Finding { hold, ..finding }, starts_at_unix_millis);
    }

    pub fn recall(&mut self, lasting: Lasting, now: Moment) {
        Arc::make_mut(&mut self.state.history).recall(lasting, now);
    }

    /// Otherwise, once this daemon sees again, a moment of the same fault would page without its `for`.
    pub fn end_as_a_twin_did(&mut self, finding: &Finding) {
        self.engine.end_as_a_twin_did(finding.id());
    }

    /// What the collectors must read before the adopted alerts can be judged.
    pub fn leads(&self) -> BTreeSet<Lead> {
        let lead = |finding: &Finding| {
            let label = |name| finding.labels.get(name).map(str::to_owned);
            let (database, table) = (label("database")?, label("table")?);
            Some(match label("store") {
                Some(store) => Lead::Objects { store, database, table },
                None => Lead::Table {
                    ensemble: label("ensemble"),
                    path: label("zookeeper_path")?,
                    database,
                    table,
                },
            })
        };
        let part_znodes = |finding: &Finding| {
            let path = finding.labels.get("zookeeper_path")?;
            (finding.cause == Some(FaultCause::NotInZookeeper))
                .then(|| Lead::PartZnodes { path: path.to_owned() })
        };
        self.engine.adopted().filter_map(lead).chain(self.engine.adopted().filter_map(part_znodes)).collect()
    }

    pub fn state(&self) -> &MonitorState {
        &self.state
    }

    /// In place of a step that has failed. Every alert stays as it was, out of sight, and one more says why.
    pub fn step_unseen(&mut self, failure: &Failure, now: Now) -> Vec<Transition> {
        let MonitorState { setup, config, alerts, settled, .. } = &mut self.state;
        let rulebook = Rulebook::new(&setup.cluster.name, &config.alerts.rules);
        let summary = format!("{failure} Read the daemon's log.");
        let findings = Vec::from_iter(rulebook.failed_evaluation(failure.cause, summary));
        let why_absent =
            |earlier: &Finding| match rulebook.is_enabled(earlier.rule.kind, earlier.table_name()) {
                true => Absence::Unknown,
                false => Absence::Withdrawn,
            };
        (self.engine.min_severity, self.engine.interval) = (Some(config.alerts.min_severity), setup.interval);
        let transitions = self.engine.step(findings, why_absent, now, config.alerts.inhibit_hold);
        (*alerts, *settled) = (self.engine.alerts(), false);
        transitions
    }

    pub fn step<'a>(&'a mut self, snapshot: &'a Snapshot, now: Now) -> (ClusterReport<'a>, Vec<Transition>) {
        let MonitorState { setup, config, history, alerts, settled } = &mut self.state;
        let view = View::new(setup, snapshot, now);
        Arc::make_mut(history).fold(&view);
        let rulebook = Rulebook::new(view.cluster(), &config.alerts.rules);
        let diagnosis = diagnose(&view, history, &rulebook);
        let report = ClusterReport { view, history, diagnosis, rulebook, alerts: &[], settled: false };

        let mut findings = report.rulebook.findings(&report.diagnosis);
        if let left_out @ 1.. = self.series_left_out {
            let summary = format!("/metrics leaves out {left_out} series: it may have {}.", limits::SERIES);
            findings.push(report.rulebook.over_limit("metrics", summary));
        }
        (self.engine.min_severity, self.engine.interval) = (Some(config.alerts.min_severity), setup.interval);
        let transitions =
            self.engine.step(findings, |earlier| report.why_absent(earlier), now, config.alerts.inhibit_hold);
        *alerts = self.engine.alerts();

        if snapshot.health().all(|entry| !entry.health.is_waiting()) {
            self.all_reported_at.get_or_insert(now.moment);
        }
        *settled = self
            .all_reported_at
            .is_some_and(|at| now.moment.since(at) >= setup.interval * SETTLING_INTERVALS);
        (ClusterReport { alerts, settled: *settled, ..report }, transitions)
    }
}
