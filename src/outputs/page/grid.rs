//! Tables by replica. Replicas are tiles and not columns, since each shard may name its own.

use std::cmp::Reverse;
use std::time::Duration;

use maud::{Markup, html};

use super::marks::Marks;
use super::parts::{PAGE_ROWS, Tone, badge, fold, see_all, server_url, table_url};
use super::search::{Search, is_on};
use crate::base::hash::hash;
use crate::base::text::{count, span};
use crate::cluster_report::ClusterReport;
use crate::model::replica::ReplicaStatus;
use crate::model::view::{Replica, Table, View, count_tables};

/// Healthy tables fill the grid up to this many rows.
const FILLED_ROWS: usize = 12;

/// The shards that match a search.
pub struct Found<'a> {
    view: &'a View<'a>,
    marks: Marks<'a>,
    search: &'a str,
    /// The worst first.
    pub rows: Vec<&'a Table<'a>>,
    troubled: usize,
}

impl<'a> Found<'a> {
    pub fn of(cluster: &'a ClusterReport<'a>, search: &'a str) -> Self {
        let wanted = Search::new(search);
        Self::among(cluster, cluster.view.tables.iter().filter(|table| wanted.finds(table)).collect(), search)
    }

    fn among(cluster: &'a ClusterReport<'a>, mut rows: Vec<&'a Table<'a>>, search: &'a str) -> Self {
        let marks = Marks::new(cluster);
        rows.sort_by_cached_key(|table| Reverse(marks.worst(table)));
        let troubled = rows.partition_point(|table| marks.worst(table) > Tone::Ok);
        Self { view: &cluster.view, marks, search, rows, troubled }
    }

    pub fn caption(&self) -> Markup {
        let tables = |rows: &[&Table<'_>]| count_tables(rows.iter().copied());
        html! {
            p.muted {
                (count(tables(&self.rows), "table"))
                @if !self.search.is_empty() { " matching “" (self.search) "”" }
                @if self.troubled > 0 { ", " (tables(&self.rows[..self.troubled])) " troubled or unknown" }
                "."
                @if tables(&self.rows) < self.rows.len() { " Each shard has a row." }
                @if !self.view.lists_every_table() { " " (badge(Tone::Unknown, "there may be others")) }
                @if !self.search.is_empty() { " " a href="./" { "Clear the search" } }
            }
        }
    }

    pub fn show(&self, rows: &[&Table<'a>]) -> Markup {
        html! { @for table in rows { (row(self.view, &self.marks, table)) } }
    }
}

pub fn tables(cluster: &ClusterReport<'_>, search: &str) -> Markup {
    let found = Found::of(cluster, search);
    let room = if search.is_empty() { found.troubled.clamp(FILLED_ROWS, PAGE_ROWS) } else { PAGE_ROWS };
    html! { (found.caption()) (capped(&found, room, search)) }
}

/// The shards that have a replica on one server.
pub fn on_server(cluster: &ClusterReport<'_>, server: &str) -> Markup {
    let is_there = |table: &&Table<'_>| is_on(table, server);
    let found = Found::among(cluster, cluster.view.tables.iter().filter(is_there).collect(), "");
    html! { (found.caption()) (capped(&found, FILLED_ROWS, server)) }
}

/// `search` finds the whole list.
fn capped(found: &Found<'_>, room: usize, search: &str) -> Markup {
    let (name, (shown, rest)) = (found.view.cluster(), found.rows.split_at(room.min(found.rows.len())));
    html! {
        @if !shown.is_empty() {
            div.card id={ "tables-" (name) } {
                (found.show(shown))
                @if !rest.is_empty() {
                    (fold(&format!("more-tables-{name}"), rest.len(), html! {
                        (found.show(&rest[..rest.len().min(PAGE_ROWS)]))
                        @if rest.len() > PAGE_ROWS { (see_all("tables", name, search)) }
                    }))
                }
            }
        }
    }
}

pub fn shards<'a>(cluster: &ClusterReport<'a>, shards: &[&Table<'a>]) -> Markup {
    let marks = Marks::new(cluster);
    html! { div.card { @for table in shards { (row(&cluster.view, &marks, table)) } } }
}

fn row<'a>(view: &View<'_>, marks: &Marks<'a>, table: &Table<'a>) -> Markup {
    html! {
        div.row data-key=(hash(table.key())) {
            div.name {
                a href=(table_url(view.cluster(), table.database, table.name)) { (table.title()) }
                small { (table.path) }
                @if let Some((tone, name)) = marks.table(table) { (badge(tone, name)) }
            }
            div.tiles {
                @for replica in &table.replicas {
                    @let (tone, word) = marks.replica(table, replica.name);
                    div class={ "tile " (tone.class()) } {
                        div { (replica_name(view, replica)) (badge(tone, word)) }
                        small { (details(table, replica)) }
                    }
                }
            }
        }
    }
}

fn replica_name(view: &View<'_>, replica: &Replica<'_>) -> Markup {
    let name = html! { code { (replica.name) } };
    match replica.server.map(|server| server.name()) {
        Some(server) => html! { a href=(server_url(view.cluster(), server)) title=(server) { (name) } },
        None => name,
    }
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
