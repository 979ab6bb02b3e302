//! One server's page, or one ensemble member's: who it is, what is wrong with it, its gates and its replicas.

mod gates;
#[cfg(test)]
mod tests;

use std::collections::BTreeSet;
use std::time::Duration;

use maud::{Markup, html};

pub use self::gates::{Asked, GateState};
use super::layout::Page;
use super::marks::Marks;
pub use super::parts::server_url;
use super::parts::{Tone, badge, folded, sentence, server_link, table_url, url};
use super::{alerts, grid, sources};
use crate::alerts::Alert;
use crate::base::text::{count, some_of, span};
use crate::cluster_report::ClusterReport;
use crate::diagnosis::condition::Condition;
use crate::diagnosis::subject::Subject;
use crate::gates::Gate;
use crate::model::view::{Replica, Server, Table};
use crate::outputs::overview::first_of_each;
use crate::outputs::state::{ClusterState, DaemonState};

const CONDITIONS_SHOWN: usize = 10;

/// The gates that this name's page shows. None if it has no page.
pub fn gates_of(cluster: &ClusterState, name: &str) -> &'static [Gate] {
    if cluster.snapshot.servers().any(|server| server.name() == name) {
        &[Gate::OkToStop, Gate::OkToDrop]
    } else if cluster.monitor.setup.members().any(|(_, member)| member == name) {
        &[Gate::OkToStop]
    } else {
        &[]
    }
}

/// `None` if the cluster has no server or member of this name.
pub fn page(state: &DaemonState, cluster: &ClusterState, name: &str, asked: &[GateState]) -> Option<String> {
    let report = cluster.report();
    let (view, gates) = (&report.view, gates::section(&report, name, asked));
    let content = match view.servers.iter().find(|server| server.name() == name) {
        Some(&server) => html! {
            (heading(&report, name))
            (identity(&report, server))
            (nearest_loss(&report, name))
            (problems(state, &report, name, None))
            (gates)
            h2 { "Replicas" }
            (grid::on_server(&report, name))
        },
        None => {
            let (ensemble, _) = view.setup.members().find(|(_, member)| *member == name)?;
            let others = view.setup.members().filter(|other| other.0 == ensemble && other.1 != name);
            let others = Vec::from_iter(others.map(|(_, member)| member));
            html! {
                (heading(&report, name))
                div.card {
                    (sources::member(view, name))
                    p.more { "A member of ensemble " code { (ensemble) } "." }
                }
                (problems(state, &report, name, Some(ensemble)))
                (gates)
                @if !others.is_empty() {
                    h2 { "The other members" }
                    div.card { @for member in others { (sources::member(view, member)) } }
                }
            }
        }
    };
    Some(Page { title: name, state: Some(state), search: "", content }.render())
}

fn heading(report: &ClusterReport<'_>, name: &str) -> Markup {
    let cluster = report.view.cluster();
    html! {
        h1 { (report.view.server_title(name)) }
        p.muted {
            "in " (cluster) " · " a href=(url("history", &[("cluster", cluster), ("server", name)])) { "Its history" }
        }
    }
}

fn identity<'a>(report: &ClusterReport<'a>, server: Server<'a>) -> Markup {
    let (view, name) = (&report.view, server.name());
    let mark = Marks::new(report).server(name);
    let (tone, word) = match (server.info(), server.answers()) {
        (Some(_), _) => mark.unwrap_or((Tone::Ok, "up")),
        (None, Some(false)) => {
            (mark.map_or(Tone::Unknown, |mark| mark.0.max(Tone::Unknown)), "not answering")
        }
        (None, Some(true)) => (Tone::Unknown, "cannot be read"),
        (None, None) => (Tone::Unknown, "not read yet"),
    };
    let shared = view.tables.iter().filter(|table| replica_on(table, name).is_some());
    let hosts = shared.flat_map(|table| &table.replicas).filter_map(|replica| Some(replica.server?.name()));
    let peers = BTreeSet::from_iter(hosts.filter(|host| *host != name));
    html! {
        div.card {
            div.line {
                (badge(tone, word))
                @if let Some(info) = server.info() {
                    span { "ClickHouse " (info.version) }
                    span { "running for " (span(Duration::from_secs(info.uptime_seconds))) }
                } @else if let Some(info) = view.snapshot.server.remembered(name) {
                    span { "ClickHouse " (info.version) " when last seen" }
                }
                @if let Some(failure) = server.failure() { span.muted { (failure.message) } }
            }
            @if !peers.is_empty() {
                div.line {
                    span.muted { "Shares tables with" }
                    @for peer in peers { (server_link(view.cluster(), peer)) }
                }
            }
        }
    }
}

/// A member's troubles are those of its `ensemble`.
fn problems(state: &DaemonState, report: &ClusterReport<'_>, name: &str, ensemble: Option<&str>) -> Markup {
    let is_own_alert = |alert: &&Alert| {
        let (finding, label) = (&alert.finding, |label| alert.finding.labels.get(label));
        let is_of_ensemble = ensemble.is_some() && label("ensemble") == ensemble && label("table").is_none();
        is_of_ensemble || [finding.server.as_deref(), label("server"), label("target")].contains(&Some(name))
    };
    let own_alerts = Vec::from_iter(report.alerts.iter().map(|alert| &**alert).filter(is_own_alert));
    let is_own = |condition: &&Condition<'_>| match condition.subject {
        Subject::Ensemble(own) => Some(own) == ensemble,
        subject => subject.server() == Some(name),
    };
    let unalerted = report.diagnosis.conditions.iter().filter(|condition| {
        condition.fact().is_some() && (!condition.is_fault() || report.rulebook.severity(condition).is_none())
    });
    let conditions =
        unalerted.chain(report.diagnosis.unknowns().map(|(condition, _)| condition)).filter(is_own);
    let keyed = conditions.map(|condition| ((condition.unknown_because(), condition.kind), condition));
    let lines = Vec::from_iter(first_of_each(keyed).map(|((unknown, _), line)| match unknown {
        Some(_) => (badge(Tone::Unknown, "unknown"), line),
        None => (badge(Tone::Info, "no alert"), line),
    }));
    let has_none = own_alerts.is_empty() && lines.is_empty();
    let items = lines.iter().map(|(badge, line)| html! { li { p { (badge) " " (sentence(line)) } } });
    html! {
        h2 { "What is wrong now" }
        (alerts::groups(state, own_alerts))
        @if !lines.is_empty() { div.card { (folded("conditions", CONDITIONS_SHOWN, items)) } }
        @if has_none { p.card.pad.muted { "No alert or condition names it." } }
    }
}

fn replica_on<'t, 'a>(table: &'t Table<'a>, name: &str) -> Option<&'t Replica<'a>> {
    table.replicas.iter().find(|replica| replica.server.is_some_and(|server| server.name() == name))
}

/// For a server that is already away, as of the latest poll.
fn nearest_loss(report: &ClusterReport<'_>, name: &str) -> Markup {
    let headrooms = report.view.tables.iter().filter_map(|table| {
        let replica = replica_on(table, name).filter(|replica| replica.is_lost() == Some(false))?;
        Some((table, table.headroom(replica)?))
    });
    let is_lost = |table: &&Table<'_>| {
        replica_on(table, name)
            .is_some_and(|own| own.is_lost() == Some(true) && own.is_active() == Some(false))
    };
    let lost = Vec::from_iter(report.view.tables.iter().filter(is_lost).map(Table::title));
    html! {
        @if !lost.is_empty() {
            p.card.pad { (badge(Tone::Critical, "already marked lost")) " " (sentence(&some_of(&lost, 5))) }
        } @else if let Some((table, headroom)) = headrooms.min_by_key(|(_, headroom)| headroom.left()) {
            p.card.pad {
                "Nearest to being marked lost: "
                a href=(table_url(report.view.cluster(), table.database, table.name)) { (table.title()) }
                ", with " (headroom.left()) " of " (count(headroom.limit, "log entry")) " left."
            }
        }
    }
}
