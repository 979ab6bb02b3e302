//! One table's page: its state now, then `explain`'s diagnosis and plan.

use maud::{Markup, html};

use super::layout::Page;
use super::parts::{Tone, ago, badge, command};
use super::{TableName, alerts, grid, plan};
use crate::alerts::Alert;
use crate::base::clock::Moment;
use crate::base::text::{shell_word, table_name};
use crate::model::catalog::Catalogs;
use crate::model::evidence::Evidence;
use crate::outputs::explanation::{COLUMNS, yes_or_no};
use crate::outputs::state::DaemonState;
use crate::plans::explanation::{ReplicaSummary, ShardExplanation};
use crate::plans::incident;

/// The extra reads of one table's shards.
pub struct Fresh {
    pub evidence: Vec<Evidence>,
    pub catalogs: Catalogs,
    pub read_at: Moment,
}

/// `fresh`'s error says why there is only the snapshot. `None` if the table is not watched.
pub fn table(state: &DaemonState, name: &TableName, fresh: Result<&Fresh, &str>) -> Option<String> {
    let cluster = name.cluster_in(state)?.report();
    let tables: Vec<_> = cluster.view.shards_of(&name.database, &name.table).iter().collect();
    let first = tables.first()?;
    // Only the reads are kept between requests, so the diagnosis is as new as the tiles beside it.
    let explanation = match fresh {
        Ok(fresh) => incident::of_table(&cluster, &tables, &fresh.catalogs, &fresh.evidence),
        Err(_) => incident::of_table(&cluster, &tables, &Catalogs::default(), &[]),
    };
    let is_about_it = |alert: &&Alert| alert.finding.table_name() == Some((first.database, first.name));
    let own_alerts: Vec<&Alert> = cluster.alerts.iter().map(|alert| &**alert).filter(is_about_it).collect();
    let title = first.title();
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
        p.muted { "The same in a terminal:" }
        (command(&format!("replwatch explain {}", arguments(state, name))))
    };
    let read_at = fresh.map_or_else(|_| Moment::now(), |fresh| fresh.read_at);
    Some(with_plan(state, name, content, &explanation.shards, read_at))
}

pub fn unknown_table(state: &DaemonState, name: &TableName) -> String {
    let cluster = name.cluster_in(state);
    let explanation = cluster
        .and_then(|cluster| incident::of_absent_table(&cluster.report(), (&name.database, &name.table)));
    let entries = explanation.map(|explanation| explanation.shards).unwrap_or_default();
    let content = html! {
        h1 { (table_name(&name.database, &name.table)) }
        p.card.pad {
            (badge(Tone::Unknown, "not watched"))
            @if cluster.is_some() {
                " No server that was read shows a replicated table of this name."
            } @else {
                " The address names no cluster that is watched."
            }
        }
        @for each in &entries { (shard(each)) }
    };
    with_plan(state, name, content, &entries, Moment::now())
}

fn with_plan(
    state: &DaemonState,
    name: &TableName,
    content: Markup,
    entries: &[ShardExplanation],
    read_at: Moment,
) -> String {
    let (title, arguments) = (table_name(&name.database, &name.table), arguments(state, name));
    let plan = plan::section(&arguments, entries, read_at, &format!("replwatch repair {arguments}"));
    Page { title: &title, state: Some(state), search: "", content }.render_above(plan)
}

/// What names the table to a command, however the address names it.
fn arguments(state: &DaemonState, name: &TableName) -> String {
    let cluster = name.cluster_in(state).map_or(name.cluster.as_str(), |cluster| cluster.name());
    format!("{} --cluster {}", shell_word(&table_name(&name.database, &name.table)), shell_word(cluster))
}

fn shard(shard: &ShardExplanation) -> Markup {
    html! {
        @if shard.replicas.is_empty() {
            h3 { (shard.title) }
        } @else {
            h3 { @if let Some(number) = shard.shard { "Shard " (number) " · " } code { (shard.zookeeper_path) } }
            div.card.scroll { (side_by_side(&shard.replicas)) }
        }
        div.card {
            div.heading {
                strong { "Diagnosis" }
                @if shard.healthy { (badge(Tone::Ok, "healthy")) }
                @if let Some(source) = &shard.source_replica { span.muted { "source replica " code { (source) } } }
            }
            ul.steps { @for line in &shard.diagnosis { li { (line) } } }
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
