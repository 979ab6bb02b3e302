//! What is wrong now: alerts by name, each cause above what it inhibits, then what is unknown, then what is
//! not healthy though it pages nobody.

use std::cmp::Reverse;
use std::time::Duration;

use maud::{Markup, html};

use super::parts::{Tone, and_more, badge, table_url};
use crate::alerts::{Alert, State};
use crate::base::labels::CLUSTER;
use crate::base::text;
use crate::cluster_report::ClusterReport;
use crate::outputs::overview::{Note, Overview, Unknown};
use crate::outputs::state::DaemonState;

const ALERTS_IN_GROUP: usize = 5;
const LINES_IN_CARD: usize = 10;

pub fn problems(state: &DaemonState, cluster: &ClusterReport<'_>) -> Markup {
    let Overview { unknown, notes, .. } = Overview::of(cluster);
    html! {
        (groups(state, cluster.alerts.iter().map(|alert| &**alert).collect()))
        @if !unknown.is_empty() { (unknown_card(&unknown)) }
        @if !notes.is_empty() { (notes_card(&notes)) }
        @if unknown.is_empty() && notes.is_empty() && cluster.alerts.is_empty() {
            p.card.pad {
                @if cluster.settled {
                    (badge(Tone::Ok, "nothing")) " No alert holds, and every collector answers."
                } @else {
                    (badge(Tone::Unknown, "starting")) " No alert holds so far; trends need a few more polls."
                }
            }
        }
    }
}

pub fn groups(state: &DaemonState, mut alerts: Vec<&Alert>) -> Markup {
    let key = |alert: &Alert| (alert.finding.rule.name, alert.inhibited_by);
    alerts.sort_by_key(|alert| (key(alert), urgency(alert)));
    let mut groups: Vec<&[&Alert]> = alerts.chunk_by(|a, b| key(a) == key(b)).collect();
    let explains = |name: &str| alerts.iter().any(|alert| alert.inhibited_by == Some(name));
    groups.sort_by_cached_key(|group| (urgency(group[0]), !explains(group[0].finding.rule.name)));
    let keys: Vec<_> = groups.iter().map(|group| key(group[0])).collect();
    html! { @for index in causes_first(&keys) { (group(state, groups[index])) } }
}

fn urgency(alert: &Alert) -> (bool, Reverse<Tone>) {
    (alert.state != State::Firing, Reverse(alert.finding.severity.into()))
}

/// Orders groups, given as name and inhibitor, so that each follows its inhibitor and otherwise keeps its place.
fn causes_first(groups: &[(&str, Option<&str>)]) -> Vec<usize> {
    let mut order = Vec::new();
    // An inhibitor may have ended, and its hold not yet. What it inhibits comes last.
    let (causes, symptoms): (Vec<usize>, Vec<usize>) =
        (0..groups.len()).partition(|&at| groups[at].1.is_none());
    let mut stack: Vec<usize> = causes.iter().chain(&symptoms).rev().copied().collect();
    while let Some(index) = stack.pop() {
        if !order.contains(&index) {
            order.push(index);
            stack.extend(symptoms.iter().rev().filter(|&&at| groups[at].1 == Some(groups[index].0)));
        }
    }
    order
}

/// `alerts` is not empty, and starts with the most urgent.
fn group(state: &DaemonState, alerts: &[&Alert]) -> Markup {
    let (first, name) = (alerts[0], alerts[0].finding.rule.name);
    let tone = Tone::from(first.finding.severity);
    let runbooks = state.config.alerts.runbook_url.as_deref().unwrap_or("runbooks");
    let inhibited = if first.inhibited_by.is_some() { " inhibited" } else { "" };
    html! {
        article class={ "card alert " (tone.class()) (inhibited) } {
            div.heading {
                (badge(tone, first.finding.severity.as_str()))
                strong { (name) }
                @if alerts.len() > 1 { span.muted { "× " (alerts.len()) } }
                @if let Some(cause) = first.inhibited_by { span.muted { "explained by " (cause) } }
                a.aside href={ (runbooks) "#" (name.to_lowercase()) } { "Runbook" }
            }
            ul { @for alert in alerts.iter().take(ALERTS_IN_GROUP) { (entry(state, alert)) } }
            (and_more(alerts.len(), ALERTS_IN_GROUP))
        }
    }
}

fn entry(state: &DaemonState, alert: &Alert) -> Markup {
    let labels = &alert.finding.labels;
    let millis = state.evaluated.unix_millis.saturating_sub(alert.starts_at_unix_millis);
    let held = Duration::from_secs(u64::try_from(millis / 1000).unwrap_or(0));
    let table = labels.get("database").zip(labels.get("table"));
    let subjects = ["replica", "server", "ensemble", "store", "target"];
    let state_name: &str = alert.state.into();
    html! {
        li {
            p { (alert.finding.summary) }
            p.facts {
                span.tag { (state_name) }
                span { "for " (text::span(held)) }
                @if let Some((database, table)) = table {
                    a href=(table_url(labels.get(CLUSTER).unwrap_or_default(), database, table)) {
                        (text::table_name(database, table))
                    }
                }
                @for (name, value) in labels.iter().filter(|pair| subjects.contains(&pair.0)) {
                    span { (name) " " code { (value) } }
                }
                @if let Some(cause) = &alert.finding.cause { span { "cause " code { (cause.to_string()) } } }
                @if alert.out_of_sight { (badge(Tone::Unknown, "out of sight; as last seen")) }
                @if alert.has_cleared { (badge(Tone::Info, "cleared; resolves if it stays so")) }
            }
        }
    }
}

fn unknown_card(unknown: &[Unknown]) -> Markup {
    html! {
        article.card.alert.unknown {
            div.heading {
                (badge(Tone::Unknown, "unknown"))
                strong { "Cannot be seen" }
                span.aside.muted { code { "replwatch doctor" } " prints the fixes" }
            }
            ul {
                @for gap in unknown.iter().take(LINES_IN_CARD) {
                    li {
                        p { (gap.message) }
                        p.facts {
                            span { "target " code { (gap.target) } }
                            span { "collector " code { (gap.collector) } }
                            span { "cause " code { (gap.cause) } }
                        }
                    }
                }
            }
            (and_more(unknown.len(), LINES_IN_CARD))
        }
    }
}

fn notes_card(notes: &[Note]) -> Markup {
    html! {
        article.card.alert.info {
            div.heading { (badge(Tone::Info, "no alert")) strong { "Worth knowing" } }
            ul { @for note in notes.iter().take(LINES_IN_CARD) { li { p { (note.message) } } } }
            (and_more(notes.len(), LINES_IN_CARD))
        }
    }
}

#[cfg(test)]
mod tests {
    use super::causes_first;

    #[test]
    fn every_group_is_shown_once_and_below_its_cause() {
        let groups = [("c", Some("b")), ("x", Some("ended")), ("a", None), ("z", None), ("b", Some("a"))];
        assert_eq!(causes_first(&groups), [2, 4, 0, 3, 1]);
        assert_eq!(causes_first(&[("a", Some("b")), ("b", Some("a"))]), [0, 1]);
    }
}
