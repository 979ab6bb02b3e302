//! Tables by replica. Replicas are tiles and not columns, since each shard may name its own.

use std::cmp::Reverse;
use std::collections::{HashMap, HashSet};
use std::time::Duration;

use maud::{Markup, html};

use super::parts::{Tone, badge, table_url};
use crate::outputs::state::Shown;
use crate::rules::read_only_cause;
use crate::text::{count, span};
use crate::view::{Replica, Sight, Table, View};

/// Rows of troubled or matching tables.
const ROWS: usize = 100;
/// Healthy tables fill the grid up to this many rows.
const FILLED_ROWS: usize = 12;

/// The worst alert on each `zookeeper_path` and replica; the replica is empty for the table as a whole.
struct Alerted<'a>(HashMap<(&'a str, &'a str), (Tone, &'static str)>);

impl<'a> Alerted<'a> {
    fn new(cluster: &Shown<'a>) -> Self {
        let mut worst = HashMap::new();
        for finding in cluster.state.alerts.iter().map(|alert| &alert.finding) {
            let labels = &finding.labels;
            let paths: Vec<&'a str> =
                match (labels.get("zookeeper_path"), labels.get("database"), labels.get("table")) {
                    (Some(path), ..) => vec![path],
                    (None, Some(database), Some(name)) => {
                        cluster.view.shards_of(database, name).iter().map(|table| table.path).collect()
                    }
                    _ => continue,
                };
            let found = (Tone::from(finding.severity), finding.rule.name.trim_start_matches("ClickHouse"));
            for path in paths {
                let entry = worst.entry((path, labels.get("replica").unwrap_or_default())).or_insert(found);
                *entry = found.max(*entry);
            }
        }
        Self(worst)
    }

    fn on(&self, path: &str, replica: &str) -> Option<(Tone, &'static str)> {
        self.0.get(&(path, replica)).copied()
    }

    fn replica(&self, table: &Table<'_>, replica: &Replica<'_>) -> (Tone, &'static str) {
        let seen = condition(replica);
        self.on(table.path, replica.name)
            .filter(|alert| seen.0 == Tone::Ok && alert.0 > Tone::Info)
            .unwrap_or(seen)
    }

    fn table(&self, table: &Table<'_>) -> Tone {
        let seen = table.replicas.iter().map(|replica| condition(replica).0);
        let subjects = table.replicas.iter().map(|replica| replica.name).chain([""]);
        let alerts = subjects.filter_map(|name| self.on(table.path, name)).map(|alert| alert.0);
        seen.chain(alerts).max().unwrap_or(Tone::Unknown)
    }
}

/// A replica is healthy only if its server and its znodes were both read.
fn condition(replica: &Replica<'_>) -> (Tone, &'static str) {
    match (replica.znodes.filter(|it| it.registered && it.is_lost), replica.sight) {
        (Some(znodes), _) if znodes.being_dropped => (Tone::Info, "being dropped"),
        (Some(znodes), _) if znodes.is_lost_version == 0 => (Tone::Info, "new"),
        (Some(_), Sight::Writable) => (Tone::Warning, "marked lost"),
        (Some(_), _) => (Tone::Critical, "lost"),
        (None, Sight::ReadOnly) => (Tone::Critical, "read-only"),
        (None, Sight::Missing) => (Tone::Warning, "table missing"),
        (None, Sight::Unseen) if replica.is_active() == Some(false) => (Tone::Warning, "inactive"),
        (None, Sight::Unseen) => (Tone::Unknown, "unseen"),
        (None, Sight::Writable) if replica.is_lost().is_none() => (Tone::Unknown, "znodes unread"),
        (None, Sight::Writable) => (Tone::Ok, "ok"),
    }
}

fn details(table: &Table<'_>, replica: &Replica<'_>) -> String {
    let mut details = Vec::new();
    if replica.sight == Sight::ReadOnly {
        details.push(format!("cause: {}", read_only_cause(table, replica).replace('_', " ")));
    }
    if let Some(headroom) = table.headroom(replica).filter(|_| replica.is_lost() == Some(false)) {
        details.push(format!("headroom {} of {}", headroom.left(), headroom.limit));
    }
    if let Some(state) = replica.state {
        details.push(format!("queue {}", state.queue_size));
        let delay = state.delay_seconds().map(|seconds| span(Duration::from_secs(seconds)));
        details.push(format!("delay {}", delay.as_deref().unwrap_or("unknown")));
    } else if replica.sight == Sight::Unseen {
        details.push(
            replica.server.map_or("on no watched server".to_owned(), |it| format!("{} not read", it.name())),
        );
    }
    details.join(" · ")
}

pub fn tables(cluster: &Shown<'_>, search: &str) -> Markup {
    let (view, alerted, needle) = (&cluster.view, Alerted::new(cluster), search.to_lowercase());
    let matches = |table: &&Table<'_>| {
        needle.is_empty() || format!("{}.{}", table.database, table.name).to_lowercase().contains(&needle)
    };
    let mut rows: Vec<_> =
        view.tables.iter().filter(matches).map(|table| (alerted.table(table), table)).collect();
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
                @for (_, table) in rows.iter().take(shown) { (row(view, &alerted, table)) }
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
pub fn shards(cluster: &Shown<'_>, shards: &[Table<'_>]) -> Markup {
    let alerted = Alerted::new(cluster);
    html! { div.card { @for table in shards { (row(&cluster.view, &alerted, table)) } } }
}

fn row(view: &View<'_>, alerted: &Alerted<'_>, table: &Table<'_>) -> Markup {
    html! {
        div.row {
            div.name {
                a href=(table_url(view.cluster(), table.database, table.name)) { (table.title()) }
                small { (table.path) }
                @if let Some((tone, name)) = alerted.on(table.path, "") { (badge(tone, name)) }
            }
            div.tiles {
                @for replica in &table.replicas {
                    @let (tone, word) = alerted.replica(table, replica);
                    div class={ "tile " (tone.class()) } {
                        div { code { (replica.name) } (badge(tone, word)) }
                        small { (details(table, replica)) }
                    }
                }
            }
        }
    }
}
