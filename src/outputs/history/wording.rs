//! The phrases that the text, the Markdown and the page share. Each is printable.

use super::excerpt::Excerpt;
use super::filter::label;
use super::incidents::{Incident, Outcome};
use super::spells::Spell;
use super::time::Time;
use crate::base::text::{count, printable, some_of, span, table_name};
use crate::record::event::{AlertChange, Event};

/// Such as "3 incidents in prod, 1 ongoing."
pub fn headline(excerpt: &Excerpt<'_>) -> String {
    let brief = excerpt.incidents.iter().filter(|incident| incident.is_brief()).count();
    let ongoing = excerpt.incidents.iter().filter(|incident| incident.end.is_none()).count();
    let phrase = excerpt.filter.phrase();
    let mut line = match (excerpt.incidents.len() - brief, ongoing) {
        (0, _) => format!("No incident{phrase} is on record."),
        (all, 0) => format!("{}{phrase}.", count(all, "incident")),
        (all, _) => format!("{}{phrase}, {ongoing} ongoing.", count(all, "incident")),
    };
    if brief > 0 {
        line += &format!(" {} ended before an alert fired.", count(brief, "brief fault"));
    }
    line
}

/// What became of an incident, after its start has been said.
pub fn course(incident: &Incident<'_>, now: Time) -> String {
    let fired = match (incident.fired(), incident.has_fired(), incident.end) {
        (Some(time), ..) => format!("Fired at {}.", time.beside(incident.start)),
        (None, true, _) => "Fired.".to_owned(),
        (None, false, Some(_)) => "Did not fire.".to_owned(),
        (None, false, None) => "Has not fired.".to_owned(),
    };
    let (lasted, end) = (duration(incident, now), incident.end.unwrap_or(now).beside(incident.start));
    match incident.outcome() {
        Outcome::Ongoing => format!("{fired} Ongoing for {lasted}."),
        Outcome::Resolved => format!("{fired} Resolved at {end}, after {lasted}."),
        Outcome::Withdrawn => format!("{fired} No longer watched from {end}, after {lasted}."),
        Outcome::Unknown => format!("{fired} Its end was not seen: the daemon lost track of it by {end}."),
    }
}

pub fn duration(incident: &Incident<'_>, now: Time) -> String {
    span(incident.end.unwrap_or(now).since(incident.start))
}

/// From the first start to the last end, such as "14:00:03 to 14:04:10".
pub fn period(spells: &[&Spell<'_>], beside: Time) -> String {
    let start = spells.iter().map(|spell| spell.start).min().unwrap_or(beside).beside(beside);
    let end = spells.iter().filter_map(|spell| spell.end).max().unwrap_or(beside).beside(beside);
    match Outcome::of(spells.iter().copied()) {
        Outcome::Ongoing => format!("since {start}"),
        Outcome::Unknown => format!("from {start}, end not seen"),
        Outcome::Resolved | Outcome::Withdrawn => format!("{start} to {end}"),
    }
}

/// The spells of each alert, in the order in which the alerts first come.
pub fn by_alert<'s, 'a>(spells: &'s [Spell<'a>]) -> Vec<(&'a str, Vec<&'s Spell<'a>>)> {
    let mut groups: Vec<(&str, Vec<_>)> = Vec::new();
    for spell in spells {
        match groups.iter_mut().find(|(name, _)| *name == spell.alert.alert) {
            Some((_, group)) => group.push(spell),
            None => groups.push((&spell.alert.alert, vec![spell])),
        }
    }
    groups
}

/// Such as "ClickHouseReplicaInactive × 200".
pub fn title(alert: &str, alerts: usize) -> String {
    if alerts > 1 { format!("{} × {alerts}", printable(alert)) } else { printable(alert) }
}

/// Such as "d.t on r2".
pub fn subject(alert: &AlertChange) -> String {
    let what = match (label(alert, "database"), alert.view.as_deref().or(label(alert, "table"))) {
        (Some(database), Some(table)) => Some(table_name(database, table)),
        (database, _) => database.map(str::to_owned),
    };
    let place =
        ["replica", "server", "target", "store", "ensemble"].into_iter().find_map(|name| label(alert, name));
    printable(&match (what, place) {
        (Some(what), Some(place)) => format!("{what} on {place}"),
        (what, place) => what.unwrap_or_else(|| place.unwrap_or("the cluster").to_owned()),
    })
}

/// The first few different subjects, and how many more there are.
pub fn subjects<'a>(alerts: impl IntoIterator<Item = &'a AlertChange>) -> String {
    let mut seen = std::collections::HashSet::new();
    some_of(alerts.into_iter().map(subject).filter(|subject| seen.insert(subject.clone())), 3)
}

/// The event's summary, after its cluster if that is needed.
pub fn sentence_of(event: &Event, names_cluster: bool) -> String {
    match event.cluster.as_deref().filter(|_| names_cluster) {
        Some(cluster) => printable(&format!("{cluster}: {}", event.summary)),
        None => printable(&event.summary),
    }
}
