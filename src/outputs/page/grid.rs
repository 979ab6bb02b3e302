//! Tables by replica. Replicas are tiles and not columns, since each shard may name its own.

use std::cmp::Reverse;
use std::collections::HashSet;
use std::time::Duration;

use maud::{Markup, html};

use super::marks::Marks;
use super::parts::{Tone, badge, table_url};
use crate::base::text::{count, span};
use crate::cluster_report::ClusterReport;
use crate::model::replica::ReplicaStatus;
use crate::model::view::{Replica, Table, View};

/// Rows of troubled or matching tables.
const ROWS: usize = 100;
/// Healthy tables fill the grid up to this many rows.
const FILLED_ROWS: usize = 12;

fn worst<'a>(marks: &Marks<'a>, table: &Table<'a>) -> Tone {
    let replicas = table.replicas.iter().map(|replica| marks.replica(table, replica.name));
    replicas.chain(marks.table(table)).map(|(tone, _)| tone).max().unwrap_or(Tone::Unknown)
}

fn details(table: &Table<'_>, replica: &Replica<'_>) -> String {
    let mut details = Vec::new();
    if let Some(headroom) = table.headroom(replica).filter(|_| replica.is_lost() == Some(false)) {
        details.push(format!("headroom {} of {}", headroom.left(), headroom.limit));
    }
    if let Some(state) = replica.state {
        details.push(format!("queue {}", state.queue_size));
        let delay = state.delay_seconds().map(|seconds| span(Duration::from_secs(seconds)));
        details.push(format!("delay {}", delay.as_deref().unwrap_or("unknown")));
    } else if replica.status == ReplicaStatus::Unknown {
        details.push(
            replica
                .server
                .map_or("on no watched server".to_owned(), |server| format!("{} not read", server.name())),
        );
    }
    details.join(" · ")
}

pub fn tables(cluster: &ClusterReport<'_>, search: &str) -> Markup {
    let (view, marks, needle) = (&cluster.view, Marks::new(cluster), search.to_lowercase());
    let matches = |table: &&Table<'_>| {
        needle.is_empty() || format!("{}.{}", table.database, table.name).to_lowercase().contains(&needle)
    };
    let mut rows: Vec<_> =
        view.tables.iter().filter(matches).map(|table| (worst(&marks, table), table)).collect();
    rows.sort_by_key(|row| Reverse(row.0));
    let troubled = rows.partition_point(|row| row.0 > Tone::Ok);
    let shown = if search.is_empty() { troubled.clamp(FILLED_ROWS, ROWS) } else { ROWS };
    let names: HashSet<_> = rows.iter().map(|(_, table)| (table.database, table.name)).collect();
    html! {
        p.muted {
            (count(names.len(), "table"))
            @if names.len() < rows.len() { " in " (count(rows.len(), "shard")) }
            @if !search.is_empty() { " matching “" (search) "”" }
            @if troubled > 0 { ", " (troubled) " troubled or unknown" }
            "."
            @if !view.lists_every_table() { " " (badge(Tone::Unknown, "there may be others")) }
            @if !search.is_empty() { " " a href="./" { "Clear the search" } }
        }
        @if !rows.is_empty() {
            div.card {
                @for (_, table) in rows.iter().take(shown) { (row(view, &marks, table)) }
                @if rows.len() > shown {
                    p.more {
                        "and " (rows.len() - shown) " more"
                        @if troubled > shown { ", " (troubled - shown) " of them troubled or unknown" }
                        ": find them by search"
                    }
                }
            }
        }
    }
}

/// Every shard of one table.
pub fn shards<'a>(cluster: &ClusterReport<'a>, shards: &[&Table<'a>]) -> Markup {
    let marks = Marks::new(cluster);
    html! { div.card { @for table in shards { (row(&cluster.view, &marks, table)) } } }
}

fn row<'a>(view: &View<'_>, marks: &Marks<'a>, table: &Table<'a>) -> Markup {
    html! {
        div.row {
            div.name {
                a href=(table_url(view.cluster(), table.database, table.name)) { (table.title()) }
                small { (table.path) }
                @if let Some((tone, name)) = marks.table(table) { (badge(tone, name)) }
            }
            div.tiles {
                @for replica in &table.replicas {
                    @let (tone, word) = marks.replica(table, replica.name);
                    div class={ "tile " (tone.class()) } {
                        div { code { (replica.name) } (badge(tone, word)) }
                        small { (details(table, replica)) }
                    }
                }
            }
        }
    }
}
