//! What the tables depend on, and how well replwatch sees it: servers, ensembles, stores and collectors.

use std::time::Duration;

use maud::{Markup, html};

use super::marks::{Mark, Marks};
use super::parts::{Tone, ago, and_more, badge};
use crate::base::parse::four_letter::{Answer, Stats};
use crate::base::text::{count, span};
use crate::cluster_report::ClusterReport;
use crate::model::reading::Health;
use crate::model::snapshot::HealthEntry;
use crate::model::view::View;
use crate::outputs::store_probe;

const COLLECTOR_ROWS: usize = 300;

fn line(name: &str, tone: Tone, word: &str, detail: &str) -> Markup {
    html! { div.line { code { (name) } (badge(tone, word)) span.muted { (detail) } } }
}

/// For a target that has no current reading.
fn unread(name: &str, health: Option<&Health>) -> Markup {
    match health.and_then(|health| health.failure.as_ref()) {
        Some(failure) => {
            line(name, Tone::Unknown, &failure.cause.to_string().replace('_', " "), &failure.message)
        }
        None => line(name, Tone::Unknown, "not read yet", ""),
    }
}

pub fn servers(cluster: &ClusterReport<'_>) -> Markup {
    let marks = Marks::new(cluster);
    let lines = cluster.view.servers.iter().map(|server| {
        let name = server.name();
        let Some(info) = server.info() else {
            return unread(name, cluster.view.snapshot.server.get(name).map(|reading| &reading.health));
        };
        let (tone, word) = marks.server(name).unwrap_or((Tone::Ok, "up"));
        let uptime = span(Duration::from_secs(info.uptime_seconds));
        line(name, tone, word, &format!("{} · running for {uptime}", info.version))
    });
    html! { div.card { @for line in lines { (line) } } }
}

pub fn ensembles(cluster: &ClusterReport<'_>) -> Markup {
    let view = &cluster.view;
    let (ensembles, marks) = (view.snapshot.ensembles(view.setup), Marks::new(cluster));
    html! {
        @if ensembles.is_empty() { p.card.pad.muted { "No server that was read uses one." } }
        @for ensemble in ensembles {
            div.card {
                (sessions(view, ensemble, marks.ensemble(ensemble)))
                @for (_, host) in view.setup.members().filter(|member| member.0 == ensemble) { (member(view, host)) }
                @if view.setup.ensemble(ensemble).is_none() {
                    p.more { "Its members are not watched: the configuration lists no hosts." }
                }
            }
        }
    }
}

fn sessions(view: &View<'_>, ensemble: &str, mark: Option<Mark>) -> Markup {
    let known: Vec<bool> = view.servers.iter().filter_map(|server| server.session(ensemble)).collect();
    let working = known.iter().filter(|up| **up).count();
    let (tone, word) = mark.unwrap_or((Tone::Ok, "available"));
    line(
        ensemble,
        tone,
        word,
        &format!("sessions work on {working} of {} read", count(known.len(), "server")),
    )
}

fn member(view: &View<'_>, host: &str) -> Markup {
    match view.snapshot.members.current(host) {
        Some(Answer::Serving(stats)) => line(host, Tone::Ok, &stats.role, &load(stats)),
        Some(Answer::NotServing) => {
            line(host, Tone::Warning, "not serving", "running, but outside any quorum")
        }
        Some(Answer::Forbidden) => line(host, Tone::Unknown, "will not say", "srvr and mntr are forbidden"),
        None => unread(host, view.snapshot.members.get(host).map(|reading| &reading.health)),
    }
}

fn load(stats: &Stats) -> String {
    let figures = [
        stats.avg_latency_millis.map(|millis| format!("latency {millis:.1} ms")),
        stats.outstanding_requests.map(|requests| format!("{requests} outstanding")),
        stats.znodes.map(|znodes| format!("{znodes} znodes")),
        stats.synced_followers.map(|followers| format!("{followers} followers synced")),
    ];
    figures.into_iter().flatten().collect::<Vec<_>>().join(" · ")
}

pub fn stores(cluster: &ClusterReport<'_>) -> Markup {
    let (stores, marks) = (&cluster.view.setup.cluster.object_stores, Marks::new(cluster));
    html! {
        @if stores.is_empty() {
            p.card.pad.muted { "None is configured." }
        } @else {
            div.card { @for each in stores { (store(&cluster.view, &each.name, marks.store(&each.name))) } }
        }
    }
}

fn store(view: &View<'_>, name: &str, mark: Option<Mark>) -> Markup {
    let probes = &view.snapshot.store_probe;
    let Some(probe) = probes.current(name) else {
        return unread(name, probes.get(name).map(|reading| &reading.health));
    };
    let (tone, word) = mark.unwrap_or((Tone::Ok, "up"));
    line(name, tone, word, &store_probe::facts(probe).join(" · "))
}

pub fn collectors(cluster: &ClusterReport<'_>) -> Markup {
    let is_well = |entry: &HealthEntry<'_>| entry.health.is_up() && entry.health.gap.is_none();
    let mut entries: Vec<_> = cluster.view.snapshot.health().collect();
    entries.sort_by_key(|entry| (is_well(entry), entry.health.last_failure.is_none()));
    let well = entries.iter().filter(|entry| is_well(entry)).count();
    let tone = if well == entries.len() && well > 0 { Tone::Ok } else { Tone::Unknown };
    html! {
        details.card id={ "collectors-" (cluster.view.cluster()) } open {
            summary { (badge(tone, &format!("{well} of {} polls succeed", entries.len()))) }
            div.scroll.tall {
                table {
                    thead { tr { @for title in ["Collector", "Target", "State", "Polled", "Took", "Last error"] { th { (title) } } } }
                    tbody { @for entry in entries.iter().take(COLLECTOR_ROWS) { (collector(entry)) } }
                }
            }
            (and_more(entries.len(), COLLECTOR_ROWS))
        }
    }
}

fn collector(entry: &HealthEntry<'_>) -> Markup {
    let health = entry.health;
    let (tone, word) = match (health.at, &health.failure, &health.gap) {
        (None, ..) => (Tone::Unknown, "waiting"),
        (_, Some(_), _) => (Tone::Warning, "failing"),
        (_, _, Some(_)) => (Tone::Unknown, "partial"),
        _ => (Tone::Ok, "ok"),
    };
    html! {
        tr {
            td { (entry.collector.name()) }
            td { code { (entry.target) } }
            td { (badge(tone, word)) }
            td { (health.at.map_or("never".to_owned(), ago)) }
            td { @if health.at.is_some() { (span(health.took)) } }
            td.wraps {
                @if let Some(gap) = &health.gap { p { (gap.message) } }
                @if let Some((at, failure)) = &health.last_failure { span.muted { (ago(*at)) ": " } (failure.message) }
            }
        }
    }
}
