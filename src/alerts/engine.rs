//! One cluster's alerts over time. An unknown fault keeps a firing alert, and stops a pending one's clock.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use super::inhibit::Inhibitor;
use super::{Alert, State, Transition};
use crate::base::clock::{Moment, Now};
use crate::config::Severity;
use crate::rules::finding::Finding;

#[derive(Clone)]
struct Tracked {
    /// Its state after the latest step. `None` if it is new.
    announced: Option<State>,
    alert: Arc<Alert>,
    held_for: Duration,
}

#[derive(Clone, Default)]
pub struct Engine {
    /// An alert below this pages nobody, so it must not silence one that would.
    pub min_severity: Option<Severity>,
    tracked: BTreeMap<u64, Tracked>,
    inhibitor: Inhibitor,
    stepped_at: Option<Moment>,
}

impl Engine {
    /// Takes over an alert that an earlier process left firing. It stays so until its check says otherwise.
    pub fn adopt(&mut self, finding: Finding, starts_at_unix_millis: i64) {
        let (id, held_for) = (finding.id(), finding.hold);
        let alert = Alert::adopted(finding, starts_at_unix_millis);
        match self.tracked.get_mut(&id) {
            Some(tracked) if tracked.alert.state != State::Firing => {
                tracked.announced = Some(State::Firing);
                let alert = Arc::make_mut(&mut tracked.alert);
                (alert.state, alert.starts_at_unix_millis) = (State::Firing, starts_at_unix_millis);
            }
            Some(_) => {}
            None => {
                self.tracked
                    .insert(id, Tracked { announced: Some(State::Firing), alert: Arc::new(alert), held_for });
            }
        }
    }

    /// `is_over` is asked about each earlier finding that is not among `findings`.
    pub fn step(
        &mut self,
        findings: Vec<Finding>,
        is_over: impl Fn(&Finding) -> bool,
        now: Now,
        inhibit_hold: Duration,
    ) -> Vec<Transition> {
        let elapsed =
            self.stepped_at.replace(now.moment).map_or(Duration::ZERO, |then| now.moment.since(then));
        let mut earlier = std::mem::take(&mut self.tracked);
        for mut finding in findings {
            let id = finding.id();
            let tracked = match earlier.remove(&id) {
                None => Tracked {
                    announced: None,
                    held_for: Duration::ZERO,
                    alert: Arc::new(new_alert(finding, now)),
                },
                Some(Tracked { announced, alert: was, held_for }) => {
                    if was.state == State::Firing {
                        finding.severity = finding.severity.max(was.finding.severity);
                    }
                    let held_for = held_for + if was.out_of_sight { Duration::ZERO } else { elapsed };
                    // An unchanged alert stays shared with the published state.
                    let unchanged = !was.out_of_sight && was.finding == finding;
                    let alert = if unchanged {
                        was
                    } else {
                        Arc::new(Alert { finding, out_of_sight: false, ..*was })
                    };
                    Tracked { announced, held_for, alert }
                }
            };
            self.tracked.entry(id).or_insert(tracked);
        }
        let mut transitions = Vec::new();
        for (id, mut tracked) in earlier {
            if !is_over(&tracked.alert.finding) {
                Arc::make_mut(&mut tracked.alert).out_of_sight = true;
                self.tracked.insert(id, tracked);
            } else {
                transitions.push(Transition { alert: tracked.alert, from: tracked.announced, to: None });
            }
        }
        self.settle_states(now, inhibit_hold);
        for Tracked { announced, alert, .. } in self.tracked.values_mut() {
            let (from, to) = (announced.replace(alert.state), Some(alert.state));
            transitions.extend((from != to).then(|| Transition { alert: alert.clone(), from, to }));
        }
        transitions
    }

    fn settle_states(&mut self, now: Now, inhibit_hold: Duration) {
        let is_ripe = |tracked: &Tracked| {
            tracked.alert.state == State::Firing || tracked.held_for >= tracked.alert.finding.hold
        };
        // An alert that has not fired, and cannot be seen, explains nothing.
        let causes = self.tracked.values().filter(|tracked| is_ripe(tracked) || !tracked.alert.out_of_sight);
        let causes = causes.filter(|tracked| Some(tracked.alert.finding.severity) >= self.min_severity);
        self.inhibitor.update(
            causes.map(|tracked| (&tracked.alert.finding, is_ripe(tracked))),
            now.moment,
            inhibit_hold,
        );
        for tracked in self.tracked.values_mut() {
            let (alert, was_firing) = (&tracked.alert, tracked.alert.state == State::Firing);
            let inhibited_by = self.inhibitor.explanation(&alert.finding, was_firing);
            let state = match inhibited_by {
                Some(_) => State::Inhibited,
                // A page starts only on what is seen now.
                None if was_firing || (is_ripe(tracked) && !alert.out_of_sight) => State::Firing,
                None => State::Pending,
            };
            if (state, inhibited_by) != (alert.state, alert.inhibited_by) {
                let alert = Arc::make_mut(&mut tracked.alert);
                (alert.state, alert.inhibited_by) = (state, inhibited_by);
            }
        }
    }

    /// The most severe first.
    pub fn alerts(&self) -> Vec<Arc<Alert>> {
        let mut alerts: Vec<_> = self.tracked.values().map(|tracked| tracked.alert.clone()).collect();
        alerts.sort_by(|a, b| a.finding.order().cmp(&b.finding.order()));
        alerts
    }
}

fn new_alert(finding: Finding, now: Now) -> Alert {
    Alert {
        finding,
        state: State::Pending,
        inhibited_by: None,
        starts_at_unix_millis: now.unix_millis,
        out_of_sight: false,
    }
}
