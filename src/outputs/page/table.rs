//! One table's page: its state now, then `explain`'s content with commands to copy.

use maud::{Markup, html};

use super::layout::Page;
use super::parts::{Tone, ago, badge};
use super::{TableName, alerts, grid};
use crate::alerts::Alert;
use crate::base::clock::Moment;
use crate::base::text::{printable, shell_word, table_name};
use crate::model::evidence::Evidence;
use crate::outputs::explanation::{COLUMNS, yes_or_no};
use crate::outputs::state::DaemonState;
use crate::plans::explain;
use crate::plans::explanation::{ReplicaSummary, ShardExplanation};
use crate::plans::step::Step;

/// The extra reads of one table's shards.
pub struct Fresh {
    pub evidence: Vec<Evidence>,
    pub read_at: Moment,
}

/// `fresh`'s error says why there is only the snapshot. `None` if the table is not watched.
pub fn table(state: &DaemonState, name: &TableName, fresh: Result<&Fresh, &str>) -> Option<String> {
    let cluster = name.cluster_in(state)?.report();
    let tables: Vec<_> = cluster.view.shards_of(&name.database, &name.table).iter().collect();
    let first = tables.first()?;
    // Only the reads are kept between requests, so the diagnosis is as new as the tiles beside it.
    let explanation =
        explain(&cluster, &tables, fresh.map(|fresh| fresh.evidence.as_slice()).unwrap_or_default());
    let is_about_it = |alert: &&Alert| alert.finding.table_name() == Some((first.database, first.name));
    let own_alerts: Vec<&Alert> = cluster.alerts.iter().map(|alert| &**alert).filter(is_about_it).collect();
    let title = first.title();
    let explain_command =
        format!("{} --cluster {}", first.explain_command(), shell_word(cluster.view.cluster()));
    let content = html! {
        h1 { (title) }
        p.muted { "on " (cluster.view.cluster()) }
        (grid::shards(&cluster, &tables))
        (alerts::groups(state, own_alerts))
        h2 { "Explanation" }
        @match fresh {
            Ok(fresh) => { p.muted { "Read " (ago(fresh.read_at)) "." } },
            Err(why) => {
                p.card.pad {
                    (badge(Tone::Unknown, "from the snapshot only"))
                    " Parts were not compared, so no source replica is chosen: " (why) "."
                }
            },
        }
        @for each in &explanation.shards { (shard(each)) }
        p.muted { "This page follows the table, so its steps change as you take them. For a copy that stays:" }
        (command(&explain_command))
    };
    Some(Page { title: &title, state: Some(state), search: "", content }.render())
}

pub fn unknown_table(state: &DaemonState, name: &TableName) -> String {
    let title = table_name(&name.database, &name.table);
    let content = html! {
        h1 { (title) }
        p.card.pad {
            (badge(Tone::Unknown, "not watched"))
            @if name.cluster_in(state).is_some() {
                " No server that was read shows a replicated table of this name."
            } @else {
                " The address names no cluster that is watched."
            }
        }
    };
    Page { title: &title, state: Some(state), search: "", content }.render()
}

fn shard(shard: &ShardExplanation) -> Markup {
    html! {
        h3 { @if let Some(number) = shard.shard { "Shard " (number) " · " } code { (shard.zookeeper_path) } }
        div.card.scroll { (side_by_side(&shard.replicas)) }
        div.card {
            div.heading {
                strong { "Diagnosis" }
                @if shard.healthy { (badge(Tone::Ok, "healthy")) }
                @if let Some(source) = &shard.source_replica { span.muted { "source replica " code { (source) } } }
            }
            ul.steps { @for line in &shard.diagnosis { li { (line) } } }
        }
        @if !shard.steps.is_empty() {
            div.card {
                div.heading {
                    strong { "Steps" }
                    span.muted { "replwatch runs none of them; stop at the first that fails" }
                }
                ol.steps { @for each in &shard.steps { (step(each)) } }
            }
        }
    }
}

fn side_by_side(replicas: &[ReplicaSummary]) -> Markup {
    let row = |title: &str, value: fn(&ReplicaSummary) -> Option<String>| {
        html! {
            tr {
                th scope="row" { (title) }
                @for replica in replicas {
                    td.wraps { @if let Some(value) = value(replica) { (value) } @else { (badge(Tone::Unknown, "unknown")) } }
                }
            }
        }
    };
    html! {
        table {
            thead { tr { th { "replica" } @for replica in replicas { th { code { (replica.name) } } } } }
            tbody {
                @for (title, value) in COLUMNS { (row(title, value)) }
                (row("active", |replica| replica.is_active.map(yes_or_no)))
                @if replicas.iter().any(|replica| replica.last_error.is_some()) {
                    (row("last error", |replica| Some(replica.last_error.clone().unwrap_or_default())))
                }
            }
        }
    }
}

fn step(step: &Step) -> Markup {
    html! {
        li {
            p {
                @if step.if_accepted().is_some() { (badge(Tone::Warning, "your decision")) " " }
                @if step.destructive { (badge(Tone::Critical, "destructive")) " " } (step.description) }
            @if let Some(risk) = &step.risk { p { strong { "Risk: " } (risk) } }
            @for (label, line) in step.commands() { small { (label) } (command(&line)) }
            @if let Some(then) = step.if_accepted() {
                p { strong { "Only if you accept that:" } }
                ol.steps { @for each in then { (self::step(each)) } }
            }
        }
    }
}

fn command(line: &str) -> Markup {
    html! { div.command { pre { code { (printable(line)) } } button.copy type="button" { "Copy" } } }
}
