//! `/history`: the incidents on record, ongoing ones first and then the newest.

use std::cmp::Reverse;

use maud::{Markup, html};
use serde::Deserialize;

use super::layout::Page;
use super::parts::{Tone, badge, command, folded, sentence, server_url, table_url, url};
use crate::base::clock::Now;
use crate::base::hash::hash;
use crate::base::text::shell_word;
use crate::outputs::history::excerpt::{Excerpt, time_of};
use crate::outputs::history::filter::{Filter, Tables, label};
use crate::outputs::history::incidents::{Incident, Outcome};
use crate::outputs::history::spells::Spell;
use crate::outputs::history::time::Time;
use crate::outputs::history::wording::{
    by_alert, course, duration, headline, period, sentence_of, subject, subjects, title,
};
use crate::outputs::state::DaemonState;
use crate::record::MAX_EVENTS;
use crate::record::event::Event;

/// A link leads to the earlier ones.
const INCIDENTS: usize = 30;
const CAUSES_SHOWN: usize = 3;
const ALERTS_LISTED: usize = 50;
const LINES_SHOWN: usize = 5;
const LINES_LISTED: usize = 200;
const PERIODS: [(&str, &str); 4] = [("1h", "Last hour"), ("24h", "24 hours"), ("7d", "7 days"), ("", "All")];

/// The page's query. What is empty leaves nothing out.
#[derive(Clone, Default, Deserialize)]
#[serde(default)]
pub struct Wanted {
    since: String,
    until: String,
    cluster: String,
    server: String,
    database: String,
    table: String,
}

impl Wanted {
    fn filter(&self, now: Time) -> Result<Filter, String> {
        let given = |text: &str| (!text.is_empty()).then(|| text.to_owned());
        let time = |name: &str, text: &str| {
            let time = given(text).map(|text| Time::parse(&text, now)).transpose();
            time.map_err(|expected| format!("`{name}`: {expected}."))
        };
        let tables = match (given(&self.database), given(&self.table)) {
            (Some(database), Some(table)) => Some(Tables::Named { database, table }),
            (None, None) => None,
            _ => return Err("`database` and `table` go together.".to_owned()),
        };
        let (since, until) = (time("since", &self.since)?, time("until", &self.until)?);
        Ok(Filter { since, until, cluster: given(&self.cluster), server: given(&self.server), tables })
    }

    fn earlier(&self, hidden: usize, newest: Time) -> Markup {
        html! { p.more { a href=(self.url(&self.since, &newest.rfc3339())) { "and " (hidden) " earlier" } } }
    }

    /// The same subject, at another time.
    fn url(&self, since: &str, until: &str) -> String {
        let mut pairs = vec![("since", since), ("until", until), ("cluster", &self.cluster)];
        pairs.extend([("server", &*self.server), ("database", &self.database), ("table", &self.table)]);
        pairs.retain(|(_, value)| !value.is_empty());
        url("history", &pairs).trim_end_matches('?').to_owned()
    }
}

/// The error says what is wrong with the query.
pub fn history(state: &DaemonState, wanted: &Wanted) -> Result<String, String> {
    let now = Time(Now::read().unix_millis);
    let filter = wanted.filter(now)?;
    let excerpt = Excerpt::new(&state.record.events, &state.record.health, &filter, now);
    let names_cluster = state.clusters.len() > 1 || excerpt.has_several_clusters();
    let (brief, serious): (Vec<_>, Vec<_>) =
        excerpt.incidents.iter().rev().partition(|incident| incident.is_brief());
    let (mut ongoing, past): (Vec<_>, Vec<_>) =
        serious.into_iter().partition(|incident| incident.end.is_none());
    ongoing.sort_by_key(|incident| (!incident.has_fired(), Reverse(incident.severity())));
    let is_of_subject = filter.cluster.is_some() || filter.server.is_some() || filter.tables.is_some();
    let brief = brief.into_iter().map(|incident| (incident.start, one_line(incident, now, names_cluster)));
    let changes = excerpt.changes().into_iter().rev();
    let changes = changes.map(|event| (time_of(event), change(event, None, names_cluster)));
    let content = html! {
        h1 { "History" }
        div.choices {
            @for (since, name) in PERIODS {
                @let is_current = wanted.since == since && wanted.until.is_empty();
                a href=(wanted.url(since, "")) aria-current=[is_current.then_some("true")] { (name) }
            }
            @if is_of_subject { a href=(Wanted::default().url(&wanted.since, "")) { "Every table and server" } }
        }
        div.card.pad {
            p { strong { (sentence(&headline(&excerpt))) } }
            p.muted { "Times are in UTC." @for caveat in &excerpt.caveats { " " (sentence(caveat)) } }
        }
        @if !ongoing.is_empty() {
            h2 { "Ongoing" }
            @for incident in ongoing.iter().take(INCIDENTS) { (card(state, &excerpt, incident, names_cluster)) }
            @if ongoing.len() > INCIDENTS {
                div.card { (folded("ongoing", 0, ongoing[INCIDENTS..].iter().map(|incident| one_line(incident, now, names_cluster)))) }
            }
        }
        @if !past.is_empty() {
            h2 { "Over" }
            @for incident in past.iter().take(INCIDENTS) { (card(state, &excerpt, incident, names_cluster)) }
            @if let Some(next) = past.get(INCIDENTS) {
                div.card { (wanted.earlier(past.len() - INCIDENTS, next.start)) }
            }
        }
        (list(wanted, "Brief faults", "brief", brief))
        (list(wanted, "Restarts and reloads", "changes", changes))
        @if !excerpt.incidents.is_empty() {
            h2 { "For a post-mortem" }
            (command(&markdown_command(&filter)))
        }
    };
    Ok(Page { title: "History", state: Some(state), search: "", content }.render())
}

fn card(state: &DaemonState, excerpt: &Excerpt<'_>, incident: &Incident<'_>, names_cluster: bool) -> Markup {
    let (severity, start) = (incident.severity(), incident.start);
    let id = format!("incident-{:x}", hash((incident.cluster, incident.alert, start.0)));
    let runbooks = state.config.alerts.runbook_url.as_deref().unwrap_or("runbooks");
    let causes = incident.causes.iter().take(ALERTS_LISTED).map(|spell| cause(spell, incident));
    let around = excerpt.around(incident);
    // What is over must not be taken for an alert of now.
    let (tone, outcome) = match incident.outcome() {
        Outcome::Ongoing => (Tone::from(severity), "ongoing"),
        Outcome::Resolved => (Tone::Ok, "resolved"),
        Outcome::Withdrawn => (Tone::Unknown, "no longer watched"),
        Outcome::Unknown => (Tone::Unknown, "end not seen"),
    };
    html! {
        article id=(id) class={ "card alert incident " (tone.class()) } {
            div.heading {
                (badge(tone, outcome))
                strong { (title(incident.alert, incident.causes.len())) }
                @if names_cluster { span.tag { (incident.cluster) } }
                span.tag { (severity) }
                a.aside href={ (runbooks) "#" (incident.alert.to_lowercase()) } { "Runbook" }
            }
            p.course { strong { (moment(start, None)) } " " (course(incident, excerpt.now)) }
            (folded(&format!("{id}-causes"), CAUSES_SHOWN, causes))
            (unlisted(incident, incident.alert, incident.causes.len()))
            @if !incident.symptoms.is_empty() { h3 { "Symptoms" } }
            @for (alert, spells) in by_alert(&incident.symptoms) {
                details id={ (id) "-" (alert) } {
                    summary { (title(alert, spells.len())) " " span.muted { (period(&spells, start)) } }
                    ul.items { @for spell in spells.iter().take(ALERTS_LISTED) { (symptom(spell, start)) } }
                    (unlisted(incident, alert, spells.len()))
                }
            }
            @if !around.is_empty() {
                h3 { "Around it" }
                (folded(&format!("{id}-around"), LINES_SHOWN, around.into_iter().map(|event| change(event, Some(start), false))))
            }
        }
    }
}

fn cause(spell: &Spell<'_>, incident: &Incident<'_>) -> Markup {
    let is_whole_incident = (spell.start, spell.end) == (incident.start, incident.end);
    html! {
        li {
            p { (sentence(spell.summary)) }
            p.facts {
                (subject_link(spell))
                @if let Some(fired) = spell.fired { span { "as of " (fired.beside(incident.start)) } }
                @if !is_whole_incident { span { (period(&[spell], incident.start)) } }
                @if let Some(cause) = &spell.alert.cause { span { "cause " code { (cause) } } }
            }
        }
    }
}

fn symptom(spell: &Spell<'_>, start: Time) -> Markup {
    html! { li { p.facts { (subject_link(spell)) span { (period(&[spell], start)) } } } }
}

fn subject_link(spell: &Spell<'_>) -> Markup {
    let table = label(spell.alert, "database").zip(label(spell.alert, "table"));
    let page = table.map(|(database, table)| table_url(spell.cluster, database, table));
    match page.or_else(|| Some(server_url(spell.cluster, label(spell.alert, "server")?))) {
        Some(page) => html! { a href=(page) { (subject(spell.alert)) } },
        None => html! { span { (subject(spell.alert)) } },
    }
}

/// A link to the events of the alerts that a card has no room for.
fn unlisted(incident: &Incident<'_>, alert: &str, total: usize) -> Markup {
    let (since, until, limit) =
        (incident.start.rfc3339(), incident.end.map(Time::rfc3339), MAX_EVENTS.to_string());
    let mut query =
        vec![("cluster", incident.cluster), ("alert", alert), ("limit", &limit), ("since", &since)];
    query.extend(until.as_deref().map(|until| ("until", until)));
    html! {
        @if total > ALERTS_LISTED {
            p.more { a href=(url("api/v1/events", &query)) { "and " (total - ALERTS_LISTED) " more, as JSON" } }
        }
    }
}

fn one_line(incident: &Incident<'_>, now: Time, names_cluster: bool) -> Markup {
    html! {
        li.dated {
            (moment(incident.start, None))
            span {
                (title(incident.alert, incident.causes.len()))
                @if names_cluster { " in " (incident.cluster) }
                ", for " (duration(incident, now)) ": " (subjects(incident.causes.iter().map(|spell| spell.alert)))
            }
        }
    }
}

fn change(event: &Event, beside: Option<Time>, names_cluster: bool) -> Markup {
    html! { li.dated { (moment(time_of(event), beside)) span { (sentence(&sentence_of(event, names_cluster))) } } }
}

fn moment(time: Time, beside: Option<Time>) -> Markup {
    html! { time datetime=(time.rfc3339()) { (beside.map_or_else(|| time.to_string(), |other| time.beside(other))) } }
}

/// `lines` are newest first.
fn list(
    wanted: &Wanted,
    heading: &str,
    id: &str,
    mut lines: impl ExactSizeIterator<Item = (Time, Markup)>,
) -> Markup {
    let total = lines.len();
    html! {
        @if total > 0 {
            h2 { (heading) }
            div.card {
                (folded(id, LINES_SHOWN, lines.by_ref().take(LINES_LISTED).map(|(_, line)| line)))
                @if let Some((next, _)) = lines.next() { (wanted.earlier(total - LINES_LISTED, next)) }
            }
        }
    }
}

fn markdown_command(filter: &Filter) -> String {
    let flags = [
        ("--since=", filter.since.map(Time::rfc3339)),
        ("--until=", filter.until.map(Time::rfc3339)),
        ("--cluster=", filter.cluster.clone()),
        ("--server=", filter.server.clone()),
        ("-- ", filter.tables.as_ref().map(Tables::to_string)),
    ];
    let given = flags.into_iter().filter_map(|(flag, value)| Some(format!(" {flag}{}", shell_word(&value?))));
    format!("replwatch history --format markdown{}", given.collect::<String>())
}
