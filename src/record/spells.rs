//! Which alerts of one cluster are open in the record, and the events that keep it in step with the monitor.
//!
//! A spell that an earlier daemon left open goes on if its alert is adopted or found again. Otherwise it resolves once
//! the diagnosis shows its fault to be over, and ends as unknown if that cannot be told.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::Duration;

use super::event::{AlertChange, AlertState, Change, Event, SUMMARY_CHARS};
use crate::alerts::{Absence, Alert, State, Transition};
use crate::base::clock::{Moment, Now};
use crate::base::hash::hash;
use crate::base::labels::{self, Labels};
use crate::base::text::one_line;
use crate::cluster_report::ClusterReport;
use crate::model::cause::FaultCause;
use crate::rules;
use crate::rules::finding::Finding;

/// How long an earlier daemon's alert may stay out of sight. The slowest audits come round several times meanwhile.
const PATIENCE: Duration = Duration::from_hours(1);

struct Spell {
    latest: Arc<Event>,
    /// When it was taken over from an earlier daemon. `None` once this one's monitor has the alert.
    inherited: Option<Moment>,
    /// The monitor has begun the alert's `for` anew, and is not yet as far as the record.
    is_catching_up: bool,
}

#[derive(Default)]
pub struct Spells {
    /// By `Finding::id`.
    open: BTreeMap<u64, Spell>,
    /// When the pages that an Alertmanager may still hold ended.
    ended: HashMap<u64, i64>,
}

impl Spells {
    /// `latest` is an alert's last event in the file.
    pub fn inherit(&mut self, latest: &Arc<Event>, now: Now) {
        let Some(alert) = latest.alert() else { return };
        if alert.state.is_open() {
            let spell = Spell { latest: latest.clone(), inherited: Some(now.moment), is_catching_up: true };
            self.open.insert(key(alert), spell);
        } else if alert.from == Some(AlertState::Firing) {
            self.ended.insert(key(alert), latest.unix_millis);
        }
    }

    /// An event that was noted before the file could be read, as it follows on the file's. `None` if it adds nothing.
    pub fn replay(&mut self, event: &Event, now: Now) -> Option<Arc<Event>> {
        let key = key(event.alert()?);
        let is_news = self.is_news(key, event.alert()?.state);
        let event = is_news.then(|| self.enter(key, event.clone()));
        // It may have ended in an event that was left out as the file's own.
        if let Some(spell) = self.open.get_mut(&key) {
            spell.inherited = Some(now.moment);
        }
        event
    }

    pub fn follow(&mut self, report: &ClusterReport<'_>, transitions: &[Transition]) -> Vec<Arc<Event>> {
        let (now, mut events) = (report.view.now, Vec::new());
        for Transition { alert, .. } in transitions.iter().filter(|transition| transition.to.is_none()) {
            // Out of sight, it ends only because a twin saw its fault end.
            let is_over = alert.has_cleared || alert.out_of_sight;
            events.extend(self.note(
                alert,
                if is_over { AlertState::Resolved } else { AlertState::Withdrawn },
                report,
            ));
        }
        for alert in report.alerts {
            let state = match alert.state {
                State::Pending => AlertState::Pending,
                State::Firing => AlertState::Firing,
                State::Inhibited => AlertState::Inhibited,
            };
            events.extend(self.note(alert, state, report));
        }
        let fate = |spell: &Spell| {
            let (inherited, finding) = (spell.inherited?, finding(spell.latest.alert()?));
            match finding.map_or(Absence::Withdrawn, |finding| report.why_absent(&finding)) {
                Absence::Withdrawn => Some(AlertState::Withdrawn),
                Absence::Cleared if report.settled => Some(AlertState::Resolved),
                _ => (now.moment.since(inherited) >= PATIENCE).then_some(AlertState::Unknown),
            }
        };
        let ends: Vec<_> = self.open.iter().filter_map(|(&key, spell)| Some((key, fate(spell)?))).collect();
        events.extend(ends.into_iter().filter_map(|(key, state)| self.close(key, state, now)));
        events
    }

    /// For a cluster that is no longer watched.
    pub fn withdraw(mut self, now: Now) -> Vec<Arc<Event>> {
        let keys: Vec<u64> = self.open.keys().copied().collect();
        keys.into_iter().filter_map(|key| self.close(key, AlertState::Withdrawn, now)).collect()
    }

    fn note(&mut self, alert: &Alert, state: AlertState, report: &ClusterReport<'_>) -> Option<Arc<Event>> {
        let (key, now) = (alert.finding.id(), report.view.now);
        // Adopted, though its end is on record: the last daemon died before it told Alertmanager.
        let has_ended = || self.ended.get(&key).is_some_and(|&ended| ended >= alert.starts_at_unix_millis);
        if !self.open.contains_key(&key) && !alert.holds() && has_ended() || !self.is_news(key, state) {
            return None;
        }
        let (finding, id) = (&alert.finding, |key: u64| self.id_of(key));
        let view = finding.table_name().and_then(|(database, table)| report.view.view_of(database, table));
        let change = AlertChange {
            alert: finding.rule.name.to_owned(),
            state,
            id: id(key),
            from: None,
            since_unix_millis: match alert.holds() {
                true => now.unix_millis,
                false => alert.starts_at_unix_millis.min(now.unix_millis),
            },
            severity: finding.severity,
            cause: finding.cause.map(|cause| Into::<&str>::into(cause).to_owned()),
            labels: finding.labels.iter().map(|(name, value)| (name.to_owned(), value.to_owned())).collect(),
            view: view.map(str::to_owned),
            inhibited_by: alert.inhibited_by.map(str::to_owned),
            inhibitor_id: alert.inhibitor_id.map(id),
            server: finding.server.clone(),
            ensemble: finding.ensemble.clone(),
        };
        let event = Event {
            unix_millis: now.unix_millis,
            cluster: Some(report.view.cluster().to_owned()),
            change: Change::Alert(change),
            summary: one_line(&finding.summary, SUMMARY_CHARS),
        };
        Some(self.enter(key, event))
    }

    /// Another build may hash otherwise, so a spell keeps the id that it began with.
    fn id_of(&self, key: u64) -> String {
        let open = self.open.get(&key).and_then(|spell| spell.latest.alert());
        open.map_or_else(|| format!("{key:016x}"), |alert| alert.id.clone())
    }

    /// Notes that the monitor has the alert in this state, and says whether the record has yet to.
    fn is_news(&mut self, key: u64, state: AlertState) -> bool {
        let Some(spell) = self.open.get_mut(&key) else { return state.is_open() };
        let Some(recorded) = spell.latest.alert().map(|alert| alert.state) else { return false };
        spell.inherited = None;
        spell.is_catching_up &= matches!(
            (state, recorded),
            (AlertState::Pending, AlertState::Inhibited)
                | (AlertState::Pending | AlertState::Inhibited, AlertState::Firing)
        );
        state != recorded && !spell.is_catching_up
    }

    fn close(&mut self, key: u64, state: AlertState, now: Now) -> Option<Arc<Event>> {
        let mut event = Event { unix_millis: now.unix_millis, ..Event::clone(&self.open.get(&key)?.latest) };
        if let Change::Alert(alert) = &mut event.change {
            alert.state = state;
        }
        self.ended.insert(key, now.unix_millis);
        Some(self.enter(key, event))
    }

    /// Joins the event to its spell, if one is open.
    fn enter(&mut self, key: u64, mut event: Event) -> Arc<Event> {
        let earlier = self.open.remove(&key);
        if let Change::Alert(alert) = &mut event.change
            && let Some(earlier) = earlier.as_ref().and_then(|spell| spell.latest.alert())
        {
            (alert.from, alert.since_unix_millis) = (Some(earlier.state), earlier.since_unix_millis);
            alert.id.clone_from(&earlier.id);
        }
        let event = Arc::new(event);
        if event.alert().is_some_and(|alert| alert.state.is_open()) {
            self.open.insert(key, Spell { latest: event.clone(), inherited: None, is_catching_up: false });
        }
        event
    }
}

fn key(alert: &AlertChange) -> u64 {
    finding(alert).map_or_else(|| hash(&alert.id), |finding| finding.id())
}

/// Enough of it to ask the diagnosis about. `None` if its rule no longer exists.
fn finding(alert: &AlertChange) -> Option<Finding> {
    let rule = rules::named(&alert.alert)?;
    let label = |name: &'static str| Some((name, alert.labels.get(name)?.as_str()));
    Some(Finding {
        rule,
        severity: alert.severity,
        hold: rule.hold,
        labels: Labels::new(labels::NAMES.into_iter().filter_map(label)),
        cause: alert.cause.as_deref().and_then(FaultCause::named),
        summary: String::new(),
        server: alert.server.clone(),
        ensemble: alert.ensemble.clone(),
    })
}
