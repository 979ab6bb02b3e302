//! The part of the record that was asked for, from which the text, the JSON, the Markdown and the page all start.

use std::sync::Arc;
use std::time::Duration;

use serde_json::{Value, json};

use super::filter::{Filter, Subjects};
use super::incidents::{Incident, incidents};
use super::spells::Spell;
use super::time::Time;
use crate::base::text::printable;
use crate::record::event::{Change, Event};
use crate::record::state::RecordHealth;

/// A change is shown with an incident if it happened this near to it.
const NEAR: Duration = Duration::from_mins(10);
/// An incident that lasts for weeks is near every change.
const CHANGES_AROUND: usize = 20;

pub struct Excerpt<'a> {
    pub filter: &'a Filter,
    pub now: Time,
    /// Oldest first, as are the events.
    pub incidents: Vec<Incident<'a>>,
    pub events: Vec<&'a Event>,
    /// Why something that happened may not be here, in whole sentences.
    pub caveats: Vec<String>,
    health: &'a RecordHealth,
    /// Whatever the filter says: a peer's restart, or one just before `since`, may be the reason for an incident.
    all_changes: Vec<&'a Event>,
}

impl<'a> Excerpt<'a> {
    pub fn new(record: &'a [Arc<Event>], health: &'a RecordHealth, filter: &'a Filter, now: Time) -> Self {
        let subjects = Subjects::new(filter, record);
        // Grouped before they are filtered, so that an incident keeps its true cause, start and end.
        let mut incidents = incidents(record);
        incidents
            .retain_mut(|incident| filter.has_cluster(Some(incident.cluster)) && narrow(incident, &subjects));
        let mut is_shown = vec![false; record.len()];
        let spells = incidents.iter().flat_map(Incident::spells);
        spells.flat_map(|spell| &spell.events).for_each(|&place| is_shown[place] = true);
        incidents.retain(|incident| filter.overlaps(incident.start, incident.end));
        let events = record.iter().zip(is_shown).filter(|(event, is_shown)| {
            let is_wanted_change = event.alert().is_none()
                && filter.has_cluster(event.cluster.as_deref())
                && subjects.has(event);
            (*is_shown || is_wanted_change) && filter.overlaps(time_of(event), Some(time_of(event)))
        });
        let events = events.map(|(event, _)| &**event).collect();
        let mut all_changes: Vec<_> =
            record.iter().map(|event| &**event).filter(|event| is_change(event)).collect();
        all_changes.sort_by_key(|event| event.unix_millis);
        Self { filter, now, incidents, events, caveats: caveats(record, health, filter), health, all_changes }
    }

    /// The restarts, new versions and reloads near an incident: those near its start first, if there are many.
    pub fn around(&self, incident: &Incident<'_>) -> Vec<&'a Event> {
        let first = self.all_changes.partition_point(|event| time_of(event) < incident.start.minus(NEAR));
        let near = self.all_changes[first..].iter().copied();
        near.take_while(|event| incident.end.is_none_or(|end| time_of(event) <= end.plus(NEAR)))
            .filter(|event| event.cluster.as_deref().is_none_or(|cluster| cluster == incident.cluster))
            .take(CHANGES_AROUND)
            .collect()
    }

    /// Restarts, new versions and reloads.
    pub fn changes(&self) -> Vec<&'a Event> {
        self.events.iter().copied().filter(|event| is_change(event)).collect()
    }

    /// Names are shown only if there is something to tell apart.
    pub fn has_several_clusters(&self) -> bool {
        let of_events = self.events.iter().filter_map(|event| event.cluster.as_deref());
        let mut clusters = self.incidents.iter().map(|incident| incident.cluster).chain(of_events);
        clusters.next().is_some_and(|first| clusters.any(|cluster| cluster != first))
    }

    pub fn json(&self) -> impl serde::Serialize {
        #[derive(serde::Serialize)]
        struct Document<'d> {
            events: &'d [&'d Event],
            incidents: Vec<Value>,
            record: &'d RecordHealth,
        }
        let incidents = self.incidents.iter().map(|incident| self.incident_json(incident)).collect();
        Document { events: &self.events, incidents, record: self.health }
    }

    fn incident_json(&self, incident: &Incident<'_>) -> Value {
        json!({
            "cluster": incident.cluster,
            "alert": incident.alert,
            "severity": incident.severity(),
            "outcome": incident.outcome(),
            "start": incident.start,
            "end": incident.end,
            "duration_seconds": incident.end.unwrap_or(self.now).since(incident.start).as_secs(),
            "has_fired": incident.has_fired(),
            "fired": incident.fired(),
            "causes": incident.causes.iter().map(spell_json).collect::<Vec<_>>(),
            "symptoms": incident.symptoms.iter().map(spell_json).collect::<Vec<_>>(),
            "around": self.around(incident),
        })
    }
}

fn spell_json(spell: &Spell<'_>) -> Value {
    json!({
        "alert": spell.alert.alert,
        "id": spell.alert.id,
        "severity": spell.severity,
        "cause": spell.alert.cause,
        "labels": spell.alert.labels,
        "summary": spell.summary,
        "state": spell.state,
        "start": spell.start,
        "fired": spell.fired,
        "end": spell.end,
    })
}

/// Leaves the alerts that are wanted, with their causes or their symptoms. False if none is wanted.
fn narrow(incident: &mut Incident<'_>, subjects: &Subjects<'_>) -> bool {
    let is_wanted = |spell: &Spell<'_>| subjects.has_alert(spell.alert);
    let (has_cause, has_symptom) =
        (incident.causes.iter().any(is_wanted), incident.symptoms.iter().any(is_wanted));
    if has_symptom && !has_cause {
        incident.symptoms.retain(is_wanted);
    }
    // The wanted ones are shown first, however many there are.
    incident.causes.sort_by_key(|spell| !is_wanted(spell));
    incident.symptoms.sort_by_key(|spell| !is_wanted(spell));
    has_cause || has_symptom
}

fn caveats(record: &[Arc<Event>], health: &RecordHealth, filter: &Filter) -> Vec<String> {
    let mut caveats: Vec<String> = health.trouble.iter().map(|trouble| printable(trouble)).collect();
    let first = record.first().map(|event| time_of(event));
    let begins = first.filter(|&first| filter.since.is_none_or(|since| since < first));
    caveats.extend(begins.map(|first| format!("The record begins at {first} UTC.")));
    if !health.has_state_dir {
        caveats.push("It is kept in memory. Set `state_dir` to keep it when the daemon restarts.".to_owned());
    }
    // Otherwise a mistyped name would read as a quiet week.
    let subjects = Subjects::new(filter, record);
    let is_named = |event: &Arc<Event>| {
        let is_specific = filter.tables.is_none() || !is_change(event);
        event.cluster.is_some()
            && filter.has_cluster(event.cluster.as_deref())
            && is_specific
            && subjects.has(event)
    };
    let names = Filter { since: None, until: None, ..filter.clone() }.phrase();
    if !names.is_empty() && !record.iter().any(is_named) {
        caveats.push(format!(
            "The record has no event{names} at any time. If you expected one, check the spelling."
        ));
    }
    caveats
}

pub fn time_of(event: &Event) -> Time {
    Time(event.unix_millis)
}

fn is_change(event: &Event) -> bool {
    !matches!(event.change, Change::Alert(_) | Change::ReplicasChanged(_))
}
