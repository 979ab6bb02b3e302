//! What is wrong now: each cause above its symptoms, then what is unknown, then what is not healthy though it pages
//! nobody.

use std::time::Duration;

use maud::{Markup, html};

use super::causes::families;
use super::parts::{PAGE_ROWS, Tone, badge, fold, folded, see_all, sentence, server_link, table_url};
use crate::alerts::Alert;
use crate::base::labels::CLUSTER;
use crate::base::text;
use crate::cluster_report::ClusterReport;
use crate::outputs::overview::{Note, Overview, Unknown};
use crate::outputs::state::DaemonState;

const CAUSES_SHOWN: usize = 5;
const SYMPTOMS_SHOWN: usize = 2;
const LINES_SHOWN: usize = 5;

pub fn problems(state: &DaemonState, cluster: &ClusterReport<'_>) -> Markup {
    let (Overview { unknown, notes, .. }, name) = (Overview::of(cluster), cluster.view.cluster());
    html! {
        (groups(state, cluster.alerts.iter().map(|alert| &**alert).collect()))
        @if !unknown.is_empty() { (unknown_card(name, &unknown)) }
        @if !notes.is_empty() { (notes_card(name, &notes)) }
        @if unknown.is_empty() && notes.is_empty() && cluster.alerts.is_empty() {
            p.card.pad {
                @if cluster.settled {
                    (badge(Tone::Ok, "nothing on the cluster")) " No alert holds, and every collector answers."
                } @else {
                    (badge(Tone::Unknown, "starting")) " No alert holds so far; trends need a few more polls."
                }
            }
        }
    }
}

/// A card for each alert's name. They are of one cluster.
pub fn groups(state: &DaemonState, alerts: Vec<&Alert>) -> Markup {
    html! {
        @for family in families(alerts) {
            (card(state, &family.causes, None))
            @for symptoms in family.symptoms.values() {
                (card(state, symptoms, Some(family.causes[0].finding.rule.name)))
            }
        }
    }
}

fn card(state: &DaemonState, alerts: &[&Alert], cause: Option<&str>) -> Markup {
    let first = &alerts[0].finding;
    let (name, tone) = (first.rule.name, Tone::from(first.severity));
    let cluster = first.labels.get(CLUSTER).unwrap_or_default();
    let id = format!("{cluster}-{}-{name}", cause.unwrap_or("cause"));
    let runbooks = state.config.alerts.runbook_url.as_deref().unwrap_or("runbooks");
    let (shown, rest) = alerts.split_at(cause.map_or(CAUSES_SHOWN, |_| SYMPTOMS_SHOWN).min(alerts.len()));
    html! {
        article id=(id) class={ "card alert " (tone.class()) @if cause.is_some() { " inhibited" } } {
            div.heading {
                (badge(tone, first.severity.as_str()))
                strong { (name) }
                @if alerts.len() > 1 { span.muted { "× " (alerts.len()) } }
                @if let Some(cause) = cause { span.muted { "explained by " (cause) } }
                a.aside href={ (runbooks) "#" (name.to_lowercase()) } { "Runbook" }
            }
            (entries(state, shown))
            @if !rest.is_empty() {
                (fold(&format!("more-{id}"), rest.len(), html! {
                    (entries(state, &rest[..rest.len().min(PAGE_ROWS)]))
                    @if rest.len() > PAGE_ROWS { (see_all("alerts", cluster, name)) }
                }))
            }
        }
    }
}

pub fn entries(state: &DaemonState, alerts: &[&Alert]) -> Markup {
    html! { ul.items { @for alert in alerts { (entry(state, alert)) } } }
}

fn entry(state: &DaemonState, alert: &Alert) -> Markup {
    let (finding, labels) = (&alert.finding, &alert.finding.labels);
    let millis = state.evaluated.unix_millis.saturating_sub(alert.starts_at_unix_millis);
    let held = Duration::from_secs(u64::try_from(millis / 1000).unwrap_or(0));
    let cluster = labels.get(CLUSTER).unwrap_or_default();
    let server = labels.get("server");
    let is_subject = |&(name, value): &(&str, &str)| {
        ["replica", "ensemble", "store", "target"].contains(&name) && Some(value) != server
    };
    let state_name: &str = alert.state.into();
    html! {
        li data-key=(finding.id()) {
            p { (sentence(&finding.summary)) }
            p.facts {
                span.tag { (state_name) }
                span { "for " (text::span(held)) }
                @if let Some((database, table)) = finding.table_name() {
                    a href=(table_url(cluster, database, table)) { "Diagnosis and plan" }
                }
                @if let Some(server) = server { span { "server " (server_link(cluster, server)) } }
                @for (name, value) in labels.iter().filter(is_subject) { span { (name) " " code { (value) } } }
                @if let Some(cause) = &finding.cause { span { "cause " code { (cause.to_string()) } } }
                @if alert.out_of_sight { (badge(Tone::Unknown, "out of sight; as last seen")) }
                @if alert.has_cleared { (badge(Tone::Info, "cleared; resolves if it stays so")) }
            }
        }
    }
}

fn unknown_card(cluster: &str, unknown: &[Unknown]) -> Markup {
    let line = |gap: &Unknown| {
        html! {
            li {
                p { (sentence(&gap.message)) }
                p.facts {
                    span { "target " code { (gap.target) } }
                    span { "collector " code { (gap.collector) } }
                    span { "cause " code { (gap.cause) } }
                }
            }
        }
    };
    html! {
        article.card.alert.unknown id={ "unknown-" (cluster) } {
            div.heading {
                (badge(Tone::Unknown, "unknown"))
                strong { "Cannot be seen" }
                span.aside.muted { code { "replwatch doctor" } " prints the fixes" }
            }
            (folded(&format!("more-unknown-{cluster}"), LINES_SHOWN, unknown.iter().map(line)))
        }
    }
}

fn notes_card(cluster: &str, notes: &[Note]) -> Markup {
    let line = |note: &Note| html! { li { p { (sentence(&note.message)) } } };
    html! {
        article.card.alert.info id={ "notes-" (cluster) } {
            div.heading { (badge(Tone::Info, "no alert")) strong { "Worth knowing" } }
            (folded(&format!("more-notes-{cluster}"), LINES_SHOWN, notes.iter().map(line)))
        }
    }
}
