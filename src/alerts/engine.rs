//! One cluster's alerts over time.
//!
//! A fault that wavers must page, and only once. So a pending alert loses its time slowly while its fault is absent,
//! and a firing one resolves only after a quiet spell. An unknown fault stops both clocks.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use super::inhibit::Inhibitor;
use super::{Alert, State, Transition, namesakes};
use crate::base::clock::{Moment, Now};
use crate::config::Severity;
use crate::rules::finding::Finding;

/// How fast a pending alert loses its time. A fault that holds half of the time then gains 0.35 s each second, and so
/// fires within three times its `for`.
const FORGETTING: f64 = 0.3;
/// How fast a fault that is back undoes its alert's quiet spell. Not at once, or a failed poll now and then would keep
/// an alert firing for ever.
const RELAPSE: u32 = 5;
/// A short `for` is outlasted by the pauses of an outage, so its quiet spell is stretched towards this many intervals.
const QUIET_INTERVALS: u32 = 20;

/// Why an earlier finding is not among the present ones.
#[derive(Clone, Copy, PartialEq)]
pub enum Absence {
    /// It was checked, and does not hold.
    Cleared,
    Unknown,
    /// Its rule is switched off.
    Withdrawn,
}

#[derive(Clone)]
struct Tracked {
    alert: Arc<Alert>,
    /// Its state after the latest step. `None` if it was not shown.
    announced: Option<State>,
    held_for: Duration,
    /// How much of its quiet spell has passed.
    clear_for: Duration,
    is_adopted: bool,
    /// From then on it keeps its labels: with another `server`, it would be a second page.
    has_fired: bool,
    /// A twin saw its fault end.
    is_over_elsewhere: bool,
}

#[derive(Clone, Default)]
pub struct Engine {
    /// An alert below this pages nobody, so it must not silence one that would.
    pub min_severity: Option<Severity>,
    /// Between polls.
    pub interval: Duration,
    tracked: BTreeMap<u64, Tracked>,
    inhibitor: Inhibitor,
    stepped_at: Option<Moment>,
}

impl Tracked {
    fn new(alert: Alert) -> Self {
        let (held_for, clear_for) = Default::default();
        Self {
            alert: Arc::new(alert),
            announced: None,
            held_for,
            clear_for,
            is_adopted: false,
            has_fired: false,
            is_over_elsewhere: false,
        }
    }

    /// Charges the time since the last step to what was seen then.
    fn pass(&mut self, elapsed: Duration) {
        match (self.alert.out_of_sight, self.alert.has_cleared) {
            (true, _) => {}
            (false, false) => {
                self.held_for = self.held_for.saturating_add(elapsed);
                self.clear_for = self.clear_for.saturating_sub(elapsed.saturating_mul(RELAPSE));
            }
            (false, true) => {
                self.held_for = self.held_for.saturating_sub(elapsed.mul_f64(FORGETTING));
                self.clear_for += elapsed;
            }
        }
    }

    fn holds_again(&mut self, mut finding: Finding) {
        let was = &self.alert;
        if was.state == State::Firing {
            finding.severity = finding.severity.max(was.finding.severity);
        }
        if self.has_fired && finding.labels != was.finding.labels {
            finding.labels.clone_from(&was.finding.labels);
        }
        self.is_over_elsewhere = false;
        // An unchanged alert stays shared with the published state.
        if !was.holds() || was.finding != finding {
            self.alert = Arc::new(Alert { finding, out_of_sight: false, has_cleared: false, ..**was });
        }
    }

    fn is_absent(&mut self, absence: Absence) {
        let flags = (absence == Absence::Unknown, self.alert.has_cleared || absence == Absence::Cleared);
        if flags != (self.alert.out_of_sight, self.alert.has_cleared) {
            let alert = Arc::make_mut(&mut self.alert);
            (alert.out_of_sight, alert.has_cleared) = flags;
        }
    }

    fn is_over(&self, interval: Duration) -> bool {
        let hold = self.alert.finding.wavering_time();
        self.alert.has_cleared
            && match self.alert.state {
                State::Firing => {
                    self.clear_for >= (interval * QUIET_INTERVALS).clamp(hold, hold.saturating_mul(3))
                }
                State::Pending => self.held_for.is_zero(),
                // Its time was its cause's doing.
                State::Inhibited => true,
            }
    }

    fn is_ripe(&self) -> bool {
        self.alert.state == State::Firing || self.held_for >= self.alert.finding.hold
    }

    /// A pending alert whose fault has cleared is only remembered.
    fn shown_state(&self) -> Option<State> {
        Some(self.alert.state).filter(|&state| state == State::Firing || !self.alert.has_cleared)
    }
}

impl Engine {
    /// Takes over an alert that an earlier process left firing. It stays so until its check says otherwise.
    pub fn adopt(&mut self, finding: Finding, starts_at_unix_millis: i64) {
        let (id, held_for, labels) = (finding.id(), finding.hold, finding.labels.clone());
        let adopted = || Tracked { held_for, ..Tracked::new(Alert::adopted(finding, starts_at_unix_millis)) };
        let tracked = self.tracked.entry(id).or_insert_with(adopted);
        (tracked.announced, tracked.is_adopted, tracked.has_fired) = (Some(State::Firing), true, true);
        let alert = Arc::make_mut(&mut tracked.alert);
        alert.finding.labels = labels;
        if alert.state != State::Firing {
            (alert.state, alert.starts_at_unix_millis) = (State::Firing, starts_at_unix_millis);
        }
    }

    /// Ends the alert at the next step, unless its fault is seen then.
    pub fn end_as_a_twin_did(&mut self, id: u64) {
        if let Some(tracked) = self.tracked.get_mut(&id) {
            tracked.is_over_elsewhere = true;
        }
    }

    /// The adopted alerts that have not resolved.
    pub fn adopted(&self) -> impl Iterator<Item = &Finding> {
        self.tracked.values().filter(|tracked| tracked.is_adopted).map(|tracked| &tracked.alert.finding)
    }

    /// `why_absent` is asked about each earlier finding that is not among `findings`.
    pub fn step(
        &mut self,
        mut findings: Vec<Finding>,
        why_absent: impl Fn(&Finding) -> Absence,
        now: Now,
        inhibit_hold: Duration,
    ) -> Vec<Transition> {
        let elapsed =
            self.stepped_at.replace(now.moment).map_or(Duration::ZERO, |then| now.moment.since(then));
        // What was seen at one end of a long gap says little of the rest.
        let briefly = elapsed.min(self.interval);
        let mut earlier = std::mem::take(&mut self.tracked);
        namesakes::keep_labels(&mut findings, earlier.values().map(|tracked| &*tracked.alert));
        for finding in findings {
            let id = finding.id();
            let tracked = match earlier.remove(&id) {
                None => Tracked::new(Alert::pending(finding, now.unix_millis)),
                Some(mut tracked) => {
                    tracked.pass(if tracked.alert.holds() { elapsed } else { briefly });
                    tracked.holds_again(finding);
                    tracked
                }
            };
            self.tracked.entry(id).or_insert(tracked);
        }
        let mut transitions = Vec::new();
        for (id, mut tracked) in earlier {
            let absence = why_absent(&tracked.alert.finding);
            tracked.pass(if tracked.alert.has_cleared && absence == Absence::Cleared {
                elapsed
            } else {
                briefly
            });
            tracked.is_absent(absence);
            if absence == Absence::Withdrawn
                || tracked.is_over_elsewhere
                || (absence == Absence::Cleared && tracked.is_over(self.interval))
            {
                let from = tracked.announced;
                transitions.extend(from.map(|_| Transition { alert: tracked.alert, from, to: None }));
            } else {
                self.tracked.insert(id, tracked);
            }
        }
        self.settle_states(now, inhibit_hold);
        for tracked in self.tracked.values_mut() {
            let to = tracked.shown_state();
            let from = std::mem::replace(&mut tracked.announced, to);
            transitions.extend((from != to).then(|| Transition { alert: tracked.alert.clone(), from, to }));
        }
        transitions
    }

    fn settle_states(&mut self, now: Now, inhibit_hold: Duration) {
        // An alert that has cleared explains nothing, and neither does one that has not fired and cannot be seen.
        let explains = |tracked: &&Tracked| {
            let Tracked { alert, .. } = tracked;
            !alert.has_cleared
                && (tracked.is_ripe() || !alert.out_of_sight)
                && Some(alert.finding.severity) >= self.min_severity
        };
        let causes =
            self.tracked.values().filter(explains).map(|tracked| (&tracked.alert.finding, tracked.is_ripe()));
        self.inhibitor.update(causes, now.moment, inhibit_hold);

        for tracked in self.tracked.values_mut().filter(|tracked| !tracked.alert.has_cleared) {
            let (alert, was_firing) = (&tracked.alert, tracked.alert.state == State::Firing);
            let (inhibited_by, inhibitor_id) = self.inhibitor.explanation(&alert.finding, was_firing).unzip();
            let state = match inhibited_by {
                Some(_) => State::Inhibited,
                // A page starts only on what is seen now.
                None if was_firing || (tracked.is_ripe() && alert.holds()) => State::Firing,
                None => State::Pending,
            };
            if (state, inhibitor_id) != (alert.state, alert.inhibitor_id) {
                let alert = Arc::make_mut(&mut tracked.alert);
                (alert.state, alert.inhibited_by, alert.inhibitor_id) = (state, inhibited_by, inhibitor_id);
            }
            tracked.has_fired |= state == State::Firing;
            // Otherwise it would take many times a long outage to forget, and a blip meanwhile would page.
            if state == State::Inhibited {
                tracked.held_for = tracked.held_for.min(tracked.alert.finding.hold);
            }
        }
    }

    /// The most severe first.
    pub fn alerts(&self) -> Vec<Arc<Alert>> {
        let shown = self.tracked.values().filter(|tracked| tracked.shown_state().is_some());
        let mut alerts: Vec<_> = shown.map(|tracked| tracked.alert.clone()).collect();
        alerts.sort_by(|a, b| a.finding.order().cmp(&b.finding.order()));
        alerts
    }
}
