//! `history` for a terminal. It is oldest first, so that the latest incident is next to the prompt.

use super::excerpt::{Excerpt, time_of};
use super::incidents::Incident;
use super::wording::{by_alert, course, duration, headline, period, sentence_of, subjects, title};
use crate::base::text::printable;

const CAUSES_SHOWN: usize = 3;
/// The newest lines of each list that is not of incidents.
const LINES_SHOWN: usize = 20;

pub fn render(excerpt: &Excerpt<'_>) -> String {
    let names_cluster = excerpt.has_several_clusters();
    let (brief, serious): (Vec<_>, Vec<_>) =
        excerpt.incidents.iter().partition(|incident| incident.is_brief());
    let changes = excerpt.changes().into_iter();
    let changes = changes.map(|event| format!("{}  {}", time_of(event), sentence_of(event, names_cluster)));
    let brief = brief.into_iter().map(|incident| {
        let about = subjects(incident.causes.iter().map(|spell| spell.alert));
        let (name, lasted) = (name(incident, names_cluster), duration(incident, excerpt.now));
        format!("{}  {name}, for {lasted}: {about}", incident.start)
    });
    let mut blocks =
        vec![list("Restarts and reloads", changes.collect()), list("Brief faults", brief.collect())];
    blocks.extend(serious.into_iter().map(|incident| block(excerpt, incident, names_cluster)));
    blocks.push([vec![format!("{} Times are in UTC.", headline(excerpt))], excerpt.caveats.clone()].concat());
    let blocks = blocks.iter().filter(|lines| !lines.is_empty());
    blocks.map(|lines| lines.join("\n") + "\n").collect::<Vec<_>>().join("\n")
}

fn list(heading: &str, lines: Vec<String>) -> Vec<String> {
    let heading = match lines.len() {
        0 => return Vec::new(),
        all if all > LINES_SHOWN => {
            format!("{heading} (the last {LINES_SHOWN} of {all}; --until shows earlier ones):")
        }
        _ => format!("{heading}:"),
    };
    let shown = lines.iter().skip(lines.len().saturating_sub(LINES_SHOWN));
    [heading].into_iter().chain(shown.map(|line| format!("  {line}"))).collect()
}

fn name(incident: &Incident<'_>, names_cluster: bool) -> String {
    let title = title(incident.alert, incident.causes.len());
    if names_cluster { format!("{title} in {}", printable(incident.cluster)) } else { title }
}

fn block(excerpt: &Excerpt<'_>, incident: &Incident<'_>, names_cluster: bool) -> Vec<String> {
    let (start, severity) = (incident.start, incident.severity().as_str().to_uppercase());
    let mut lines = vec![format!("{start}  {severity}  {}", name(incident, names_cluster))];
    lines.push(format!("  {}", course(incident, excerpt.now)));
    let (shown, more) = incident.causes.split_at(incident.causes.len().min(CAUSES_SHOWN));
    lines.extend(shown.iter().map(|spell| format!("  {}", printable(spell.summary))));
    if !more.is_empty() {
        lines.push(format!("  Also {}.", subjects(more.iter().map(|spell| spell.alert))));
    }
    if !incident.symptoms.is_empty() {
        lines.push("  Symptoms:".to_owned());
    }
    for (alert, spells) in by_alert(&incident.symptoms) {
        let about = subjects(spells.iter().map(|spell| spell.alert));
        lines.push(format!("    {}, {}: {about}", title(alert, spells.len()), period(&spells, start)));
    }
    let around = excerpt.around(incident);
    if !around.is_empty() {
        lines.push("  Around it:".to_owned());
    }
    let changes = around.into_iter();
    lines.extend(
        changes.map(|event| format!("    {}  {}", time_of(event).beside(start), sentence_of(event, false))),
    );
    lines
}
