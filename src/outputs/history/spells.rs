//! Events into spells. A spell is one alert, from when it began to hold until its end.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use super::time::Time;
use crate::config::Severity;
use crate::record::event::{AlertChange, AlertState, Event};

/// Collectors have periods of their own, so the signs of one fault are seen up to this far apart.
pub const TOGETHER: Duration = Duration::from_mins(5);

pub struct Spell<'a> {
    pub cluster: &'a str,
    /// As it was when it first fired, or else as it was last seen.
    pub alert: &'a AlertChange,
    pub summary: &'a str,
    /// The highest that it had.
    pub severity: Severity,
    pub state: AlertState,
    pub start: Time,
    /// `None` while it goes on.
    pub end: Option<Time>,
    pub has_fired: bool,
    /// `None` also if that event has been dropped.
    pub fired: Option<Time>,
    /// Its events, as places in the record.
    pub events: Vec<usize>,
    /// Whether it was firing when it was last open.
    stood_alone: bool,
    /// The events that name an alert which explains it.
    explanations: Vec<(Time, &'a AlertChange)>,
}

impl<'a> Spell<'a> {
    fn new(event: &'a Event, alert: &'a AlertChange) -> Self {
        Self {
            cluster: event.cluster.as_deref().unwrap_or_default(),
            alert,
            summary: &event.summary,
            severity: alert.severity,
            state: alert.state,
            start: Time(alert.since_unix_millis.min(event.unix_millis)),
            end: None,
            has_fired: false,
            fired: None,
            events: Vec::new(),
            stood_alone: false,
            explanations: Vec::new(),
        }
    }

    fn note(&mut self, place: usize, event: &'a Event, alert: &'a AlertChange) {
        // A wall clock that was set back must not end it before its start.
        let time = Time(event.unix_millis).max(self.start);
        if !self.has_fired {
            (self.alert, self.summary) = (alert, &event.summary);
            self.fired = (alert.state == AlertState::Firing).then_some(time);
            self.has_fired = self.fired.is_some() || alert.from == Some(AlertState::Firing);
        }
        let last_open = if alert.state.is_open() { Some(alert.state) } else { alert.from };
        self.stood_alone = last_open == Some(AlertState::Firing);
        self.explanations.extend(alert.inhibited_by.as_ref().map(|_| (time, alert)));
        self.severity = self.severity.max(alert.severity);
        self.state = alert.state;
        self.end = (!alert.state.is_open()).then_some(time);
        self.events.push(place);
    }
}

/// In the order of their starts. The events of one spell share an `id` and a `since`.
pub fn spells(events: &[Arc<Event>]) -> Vec<Spell<'_>> {
    let mut spells: Vec<(i64, Spell<'_>)> = Vec::new();
    let mut latest: HashMap<(Option<&str>, &str), usize> = HashMap::new();
    for (place, event) in events.iter().enumerate() {
        let Some(alert) = event.alert() else { continue };
        let at = latest.entry((event.cluster.as_deref(), &alert.id)).or_insert(spells.len());
        if let Some((_, earlier)) = spells.get_mut(*at).filter(|(since, _)| *since != alert.since_unix_millis)
        {
            // Its end was lost, as when a daemon is killed.
            if earlier.end.is_none() {
                earlier.state = AlertState::Unknown;
                earlier.end = Some(Time(event.unix_millis).max(earlier.start));
            }
            *at = spells.len();
        }
        if *at == spells.len() {
            spells.push((alert.since_unix_millis, Spell::new(event, alert)));
        }
        spells[*at].1.note(place, event, alert);
    }
    let mut spells: Vec<_> = spells.into_iter().map(|(_, spell)| spell).collect();
    spells.sort_by_key(|spell| spell.start);
    spells
}

/// For each spell, the one at the head of the chain that explains it: itself, if none does.
///
/// What fires by itself after its explanation has gone is no symptom, and neither is what began long before it.
pub fn root_causes(spells: &[Spell<'_>]) -> Vec<usize> {
    // An alert's id and its name are both keys: the id is known only while the explaining alert is open.
    let mut known_as: HashMap<(&str, &str), Vec<usize>> = HashMap::new();
    for (at, spell) in spells.iter().enumerate() {
        for key in [&spell.alert.id, &spell.alert.alert] {
            known_as.entry((spell.cluster, key)).or_default().push(at);
        }
    }
    let mut parents: Vec<usize> = (0..spells.len()).collect();
    for (at, spell) in spells.iter().enumerate().filter(|(_, spell)| !spell.stood_alone) {
        let cause = spell.explanations.iter().rev().find_map(|(time, alert)| {
            let key = alert.inhibitor_id.as_deref().or(alert.inhibited_by.as_deref())?;
            let candidates = known_as.get(&(spell.cluster, key))?;
            let begun = candidates.partition_point(|&other| spells[other].start <= *time);
            let cause = *candidates[..begun].last()?;
            let is_timely = spells[cause].start <= spell.start.plus(TOGETHER)
                && spells[cause].end.is_none_or(|end| spell.start <= end.plus(TOGETHER));
            (is_timely && root(&parents, cause) != at).then_some(cause)
        });
        parents[at] = cause.map_or(at, |cause| root(&parents, cause));
    }
    (0..spells.len()).map(|at| root(&parents, at)).collect()
}

fn root(parents: &[usize], mut at: usize) -> usize {
    while parents[at] != at {
        at = parents[at];
    }
    at
}
