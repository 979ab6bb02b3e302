//! A timeline for a post-mortem, in GitHub's Markdown.

use std::collections::HashMap;

use super::excerpt::{Excerpt, time_of};
use super::incidents::Incident;
use super::wording::{by_alert, course, headline, period, sentence_of, subjects, title};
use crate::base::text::printable;
use crate::record::event::{AlertChange, AlertState, Event};

pub fn render(excerpt: &Excerpt<'_>) -> String {
    let names_cluster = excerpt.has_several_clusters();
    let mut blocks = vec!["# ClickHouse replication: what happened".to_owned()];
    let caveats = excerpt.caveats.iter().map(|caveat| format!(" {}", sentence(caveat)));
    blocks.push(format!("{} Times are in UTC.{}", plain(&headline(excerpt)), caveats.collect::<String>()));
    let serious = excerpt.incidents.iter().filter(|incident| !incident.is_brief());
    blocks.extend(serious.map(|incident| section(excerpt, incident, names_cluster)));
    if !excerpt.events.is_empty() {
        let rows: String = alike(&excerpt.events).iter().map(|events| row(events, names_cluster)).collect();
        blocks.push(format!("## Timeline\n\n| Time (UTC) | Event | Details |\n|---|---|---|{rows}"));
    }
    blocks.join("\n\n") + "\n"
}

fn section(excerpt: &Excerpt<'_>, incident: &Incident<'_>, names_cluster: bool) -> String {
    let cluster = if names_cluster { format!(" in {}", plain(incident.cluster)) } else { String::new() };
    let (start, causes) = (incident.start, &incident.causes);
    let mut lines = vec![format!("## {start}: {}{cluster}\n", plain(&title(incident.alert, causes.len())))];
    lines.push(format!("- **Severity:** {}", incident.severity()));
    lines.push(format!("- **Course:** {}", course(incident, excerpt.now)));
    lines.extend(causes.first().map(|first| format!("- **Cause:** {}", sentence(first.summary))));
    if causes.len() > 1 {
        lines.push(format!("- **Affected:** {}", plain(&subjects(causes.iter().map(|spell| spell.alert)))));
    }
    for (alert, spells) in by_alert(&incident.symptoms) {
        let about = subjects(spells.iter().map(|spell| spell.alert));
        let said = format!("{}, {}: {about}", title(alert, spells.len()), period(&spells, start));
        lines.push(format!("- **Symptom:** {}", plain(&said)));
    }
    let around = excerpt.around(incident).into_iter();
    lines.extend(
        around
            .map(|event| format!("- **At {}:** {}", time_of(event).beside(start), sentence(&event.summary))),
    );
    lines.join("\n")
}

/// The alerts of one name that changed alike within a second share a row. No group is empty.
fn alike<'a>(events: &[&'a Event]) -> Vec<Vec<&'a Event>> {
    let (mut groups, mut places) = (Vec::<Vec<&Event>>::new(), HashMap::new());
    for &event in events {
        let place = event.alert().map_or(groups.len(), |alert| {
            let key = (event.unix_millis / 1000, &event.cluster, &alert.alert, state(alert));
            *places.entry(key).or_insert(groups.len())
        });
        match groups.get_mut(place) {
            Some(group) => group.push(event),
            None => groups.push(vec![event]),
        }
    }
    groups
}

fn row(events: &[&Event], names_cluster: bool) -> String {
    let first = events[0];
    let (what, details) = match first.alert() {
        None => (first.kind().replace('_', " "), sentence(&sentence_of(first, names_cluster))),
        Some(alert) => {
            let what = plain(&format!("{} {}", title(&alert.alert, events.len()), state(alert)));
            // An ended alert's summary still speaks of the fault as present.
            let details = if events.len() == 1 && alert.state.is_open() {
                sentence(&sentence_of(first, names_cluster))
            } else {
                let cluster =
                    first.cluster.as_ref().filter(|_| names_cluster).map(|name| format!("{name}: "));
                plain(
                    &(cluster.unwrap_or_default()
                        + &subjects(events.iter().filter_map(|event| event.alert()))),
                )
            };
            (if alert.state == AlertState::Firing { format!("**{what}**") } else { what }, details)
        }
    };
    format!("\n| {} | {what} | {details} |", time_of(first))
}

fn state(alert: &AlertChange) -> String {
    match (alert.state, &alert.inhibited_by) {
        (AlertState::Inhibited, Some(cause)) => format!("explained by {cause}"),
        (AlertState::Unknown, _) => "lost track of".to_owned(),
        (state, _) => state.to_string(),
    }
}

/// Text that stays text in a paragraph, a heading or a cell, though not at the start of a line.
fn plain(text: &str) -> String {
    let (mut escaped, characters) = (String::new(), printable(text).chars().collect::<Vec<_>>());
    for (at, &character) in characters.iter().enumerate() {
        let is_word =
            |at: Option<usize>| at.and_then(|at| characters.get(at)).is_some_and(|c| c.is_alphanumeric());
        let is_special = match character {
            '_' => !(is_word(at.checked_sub(1)) && is_word(Some(at + 1))),
            // Otherwise a URL becomes a link.
            ':' => characters.get(at + 1) == Some(&'/'),
            _ => "\\`*[]<>|&~#$".contains(character),
        };
        escaped.extend(is_special.then_some('\\'));
        escaped.push(character);
    }
    escaped
}

/// Like `plain`, but what a summary has in backticks becomes code, if that is certain to end where it should.
fn sentence(text: &str) -> String {
    let parts: Vec<&str> = text.split('`').collect();
    let inner = parts.get(1..parts.len() - 1).unwrap_or_default();
    let is_simple =
        |part: &&str| !part.is_empty() && !part.contains(['\\', '|']) && printable(part) == **part;
    if parts.len().is_multiple_of(2) || !inner.iter().all(is_simple) {
        return plain(text);
    }
    let marked = parts
        .iter()
        .enumerate()
        .map(|(at, part)| if at % 2 == 1 { format!("`{part}`") } else { plain(part) });
    marked.collect()
}
