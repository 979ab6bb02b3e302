//! Spells into incidents. One cause over 200 tables is one incident.

use std::collections::HashMap;
use std::sync::Arc;

use super::spells::{Spell, TOGETHER, root_causes, spells};
use super::time::Time;
use crate::config::Severity;
use crate::record::event::{AlertState, Event};

pub struct Incident<'a> {
    pub cluster: &'a str,
    /// The name that its causes share.
    pub alert: &'a str,
    /// Never empty.
    pub causes: Vec<Spell<'a>>,
    pub symptoms: Vec<Spell<'a>>,
    pub start: Time,
    /// When the last of its alerts ended.
    pub end: Option<Time>,
}

impl<'a> Incident<'a> {
    pub fn spells(&self) -> impl Iterator<Item = &Spell<'a>> {
        self.causes.iter().chain(&self.symptoms)
    }

    /// That of its causes.
    pub fn severity(&self) -> Severity {
        self.causes.iter().map(|spell| spell.severity).max().unwrap_or(Severity::Info)
    }

    pub fn has_fired(&self) -> bool {
        self.spells().any(|spell| spell.has_fired)
    }

    pub fn fired(&self) -> Option<Time> {
        self.spells().filter_map(|spell| spell.fired).min()
    }

    pub fn outcome(&self) -> Outcome {
        Outcome::of(self.spells())
    }

    /// It ended before anything fired, as in a restart.
    pub fn is_brief(&self) -> bool {
        !self.has_fired() && self.end.is_some()
    }

    fn cover(&mut self, spell: &Spell<'_>) {
        self.start = self.start.min(spell.start);
        self.end = self.end.zip(spell.end).map(|(own, other)| own.max(other));
    }
}

/// From the most settled to the least.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, serde::Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Outcome {
    Resolved,
    Withdrawn,
    Unknown,
    Ongoing,
}

impl Outcome {
    /// Resolved only if each of them was seen to be over.
    pub fn of<'s, 'a: 's>(spells: impl Iterator<Item = &'s Spell<'a>>) -> Self {
        let outcomes = spells.map(|spell| match spell.state {
            AlertState::Resolved => Self::Resolved,
            AlertState::Withdrawn => Self::Withdrawn,
            AlertState::Unknown => Self::Unknown,
            AlertState::Pending | AlertState::Firing | AlertState::Inhibited => Self::Ongoing,
        });
        outcomes.max().unwrap_or(Self::Resolved)
    }
}

/// Oldest first. Causes of one name and cluster are one incident if each began while another held, and soon after
/// the one before. So a warning that stands for weeks does not swallow a new one.
pub fn incidents(events: &[Arc<Event>]) -> Vec<Incident<'_>> {
    let spells = spells(events);
    let roots = root_causes(&spells);
    let mut incident_of = vec![0; spells.len()];
    let (causes, symptoms): (Vec<_>, Vec<_>) =
        spells.into_iter().enumerate().partition(|(at, _)| roots[*at] == *at);

    let mut incidents: Vec<Incident<'_>> = Vec::new();
    let mut latest = HashMap::new();
    for (at, spell) in causes {
        let (cluster, alert) = (spell.cluster, spell.alert.alert.as_str());
        let joined = latest.get(&(cluster, alert)).copied().filter(|&place: &usize| {
            let Incident { causes, end, .. } = &incidents[place];
            end.is_none_or(|end| spell.start <= end)
                && causes.last().is_some_and(|last| spell.start <= last.start.plus(TOGETHER))
        });
        let place = joined.unwrap_or_else(|| {
            let (start, end) = (spell.start, spell.end);
            incidents.push(Incident { cluster, alert, causes: Vec::new(), symptoms: Vec::new(), start, end });
            incidents.len() - 1
        });
        latest.insert((cluster, alert), place);
        incident_of[at] = place;
        incidents[place].cover(&spell);
        incidents[place].causes.push(spell);
    }
    for (at, spell) in symptoms {
        let incident = &mut incidents[incident_of[roots[at]]];
        incident.cover(&spell);
        incident.symptoms.push(spell);
    }
    incidents.sort_by_key(|incident| incident.start);
    incidents
}
