//! One table's page: its diagnosis, its replicas now and lately, then `explain`'s plan.

use std::cmp::Reverse;
use std::collections::HashSet;

use maud::{Markup, html};

use super::causes::families;
use super::layout::Page;
use super::marks::Marks;
use super::parts::{Tone, ago, badge, command, folded, sentence, url};
use super::{TableName, alerts, charts, differences, grid, plan};
use crate::alerts::Alert;
use crate::base::clock::Moment;
use crate::base::hash::hash;
use crate::base::text::{shell_word, some_of, table_name};
use crate::cluster_report::ClusterReport;
use crate::model::catalog::Catalogs;
use crate::model::evidence::Evidence;
use crate::model::view::Table;
use crate::outputs::state::DaemonState;
use crate::plans::explanation::ShardExplanation;
use crate::plans::incident;
use crate::rules::finding::Finding;

const DIAGNOSIS_LINES: usize = 6;
/// With more shards than this, the healthy ones start folded.
const OPEN_SHARDS: usize = 4;

/// The extra reads of one table's shards.
pub struct Fresh {
    pub evidence: Vec<Evidence>,
    pub catalogs: Catalogs,
    pub read_at: Moment,
}

struct Shard<'a> {
    table: &'a Table<'a>,
    entry: &'a ShardExplanation,
    tone: Tone,
}

/// `fresh`'s error says why there is only the snapshot. `None` if the table is not watched.
pub fn table(state: &DaemonState, name: &TableName, fresh: Result<&Fresh, &str>) -> Option<String> {
    let watched = name.cluster_in(state)?;
    let cluster = watched.report();
    let tables = name.shards_in(&cluster.view);
    let (first, title) = (tables.first()?, tables.first()?.title());
    // Only the reads are kept between requests, so the diagnosis is as new as the tiles beside it.
    let evidence = fresh.map_or(&[][..], |fresh| &fresh.evidence);
    let no_catalogs = Catalogs::default();
    let catalogs = fresh.map_or(&no_catalogs, |fresh| &fresh.catalogs);
    let entries = incident::of_table(&cluster, &tables, catalogs, evidence).shards;
    let (shards, alerts) = (shards(&cluster, &tables, &entries), concerning(&cluster, &tables, &entries));
    let cause = families(alerts.clone()).first().map(|family| &family.causes[0].finding);
    let history =
        url("history", &[("cluster", watched.name()), ("database", first.database), ("table", first.name)]);
    let content = html! {
        h1 { (title) " " small { "on " (cluster.view.cluster()) } }
        div id="diagnosis" {
            @for alike in shards.chunk_by(|a, b| (a.tone, &a.entry.diagnosis) == (b.tone, &b.entry.diagnosis)) {
                @let names = some_of(alike.iter().map(|shard| shard_name(shard.entry)), 4);
                (diagnosis(alike[0].entry, alike[0].tone, if shards.len() > 1 { &names } else { "" }, cause))
            }
            @for entry in entries.iter().filter(|entry| !shards.iter().any(|shard| shard.entry.key == entry.key)) {
                (diagnosis(entry, Tone::Warning, &entry.title, None))
            }
            @if let Err(why) = fresh {
                p.card.pad {
                    (badge(Tone::Unknown, "from the snapshot only"))
                    " Parts were not compared, so no source replica is chosen: " (sentence(why)) "."
                }
            }
        }
        section id="replicas" {
            h2 { "Replicas" }
            (grid::shards(&cluster, &Vec::from_iter(shards.iter().map(|shard| shard.table))))
            @for Shard { table, entry, tone } in &shards {
                details.card id={ "shard-" (hash(table.key())) } open[*tone > Tone::Ok || shards.len() <= OPEN_SHARDS] {
                    summary { strong { (shard_name(entry)) } @if entry.shard.is_some() { " " code.muted { (table.path) } } }
                    (charts::charts(&cluster.view, table, &watched.trends))
                    (differences::comparison(&cluster.view, table))
                    (differences::side_by_side(&entry.replicas))
                    @if let Some(evidence) = evidence.iter().find(|evidence| evidence.is_of(table)) {
                        (differences::partitions(&entry.replicas, evidence))
                    }
                    @if let Ok(fresh) = fresh { p.more { "Rows and parts were read " (ago(fresh.read_at)) "." } }
                }
            }
        }
        @if !alerts.is_empty() { section id="alerts" { h2 { "Alerts" } (alerts::groups(state, alerts)) } }
        div id="in-a-terminal" {
            p.muted { a href=(history) { "This table's history" } ". The diagnosis in a terminal:" }
            (command(&format!("{} --cluster {}", first.explain_command(), shell_word(cluster.view.cluster()))))
        }
    };
    let read_at = fresh.map_or_else(|_| Moment::now(), |fresh| fresh.read_at);
    Some(with_plan(state, name, &title, content, &entries, read_at))
}

pub fn unknown_table(state: &DaemonState, name: &TableName) -> String {
    let (cluster, title) = (name.cluster_in(state), table_name(&name.database, &name.table));
    let explanation = cluster
        .and_then(|cluster| incident::of_absent_table(&cluster.report(), (&name.database, &name.table)));
    let entries = explanation.map(|explanation| explanation.shards).unwrap_or_default();
    let content = html! {
        h1 { (title) }
        p.card.pad {
            (badge(Tone::Unknown, "not watched"))
            @if cluster.is_some() {
                " No server that was read shows a replicated table of this name. "
            } @else {
                " The address names no cluster that is watched. "
            }
            a href="tables" { "See all tables" } "."
        }
        @for entry in &entries { (diagnosis(entry, Tone::Warning, &entry.title, None)) }
    };
    with_plan(state, name, &title, content, &entries, Moment::now())
}

/// The worst first. None has a better tone than its tiles.
fn shards<'a>(
    cluster: &ClusterReport<'a>,
    tables: &[&'a Table<'a>],
    entries: &'a [ShardExplanation],
) -> Vec<Shard<'a>> {
    let marks = Marks::new(cluster);
    let shard = |&table: &&'a Table<'a>| {
        let entry = entries.iter().find(|entry| (&*entry.ensemble, &*entry.zookeeper_path) == table.key())?;
        let of_findings = entry.findings.iter().map(|finding| Tone::from(finding.severity));
        let tone = match of_findings.fold(marks.worst(table), Tone::max) {
            Tone::Ok if !entry.healthy => Tone::Unknown,
            tone => tone,
        };
        Some(Shard { table, entry, tone })
    };
    let mut shards: Vec<_> = tables.iter().filter_map(shard).collect();
    shards.sort_by_key(|shard| (Reverse(shard.tone), shard.entry.shard));
    shards
}

/// The table's own alerts, and those of what it depends on.
fn concerning<'a>(
    cluster: &ClusterReport<'a>,
    tables: &[&Table<'_>],
    entries: &[ShardExplanation],
) -> Vec<&'a Alert> {
    let ids: HashSet<u64> = entries.iter().flat_map(|entry| &entry.findings).map(Finding::id).collect();
    let concerns = |finding: &Finding| {
        tables.iter().any(|table| finding.table_name() == Some((table.database, table.name)))
            || ids.contains(&finding.id())
    };
    cluster.alerts.iter().map(|alert| &**alert).filter(|alert| concerns(&alert.finding)).collect()
}

fn shard_name(entry: &ShardExplanation) -> String {
    entry.shard.map_or_else(|| entry.zookeeper_path.clone(), |number| format!("Shard {number}"))
}

fn diagnosis(entry: &ShardExplanation, tone: Tone, subject: &str, cause: Option<&Finding>) -> Markup {
    let word = match tone {
        Tone::Ok => "healthy",
        Tone::Info => "no alert",
        Tone::Unknown => "not known to be healthy",
        Tone::Warning | Tone::Critical => "not healthy",
    };
    let mut lines: Vec<&String> = entry.diagnosis.iter().collect();
    lines.sort_by_key(|line| !cause.is_some_and(|cause| cause.summary.starts_with(line.as_str())));
    let lines = lines.into_iter().map(|line| html! { li { (sentence(line)) } });
    let id = format!("diagnosis-{}", hash(&entry.key));
    html! {
        article id=(id) class={ "card alert " (tone.class()) } {
            div.heading {
                strong { "Diagnosis" }
                (badge(tone, word))
                @if !subject.is_empty() { span.muted { (subject) } }
                @if let Some(source) = &entry.source_replica { span.muted { "source replica " code { (source) } } }
                @if !entry.steps.is_empty() { a.aside href="#plan" { "Go to the plan" } }
            }
            (folded(&format!("more-{id}"), DIAGNOSIS_LINES, lines))
        }
    }
}

fn with_plan(
    state: &DaemonState,
    name: &TableName,
    title: &str,
    content: Markup,
    entries: &[ShardExplanation],
    read_at: Moment,
) -> String {
    let arguments = arguments(state, name);
    let plan = plan::section(&arguments, entries, read_at, &format!("replwatch repair {arguments}"));
    Page { title, state: Some(state), search: "", content }.render_above(plan)
}

/// What names the table to a command, however the address names it.
fn arguments(state: &DaemonState, name: &TableName) -> String {
    let cluster = name.cluster_in(state).map_or(name.cluster.as_str(), |cluster| cluster.name());
    format!("{} --cluster {}", shell_word(&table_name(&name.database, &name.table)), shell_word(cluster))
}
