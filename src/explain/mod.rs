//! One table's replicas side by side, what is wrong, and the steps that put it right.
//!
//! `evidence` does all the reading. `source` and `plans` are pure, and nothing here carries a step out.

mod case;

mod entries;
mod evidence;
mod model;
mod plans;
mod source;
mod step;
mod znode_change;

use std::collections::BTreeSet;

use self::case::Case;
use self::evidence::Evidence;
pub use self::model::*;
pub use self::step::Step;
use crate::failure::{Cause, Failure};
use crate::history::History;
use crate::text::table_name;
use crate::view::{Table, View};
use crate::watch::Watch;

/// Explains a table from the watch's latest snapshot, and from fresh reads of that one table.
pub async fn explain(
    watch: &Watch,
    history: &History,
    database: &str,
    table: &str,
    shard: Option<u32>,
) -> Result<Explanation, Failure> {
    let snapshot = watch.snapshot();
    let view = watch.view(&snapshot);
    let (title, all) = (table_name(database, table), view.shards_of(database, table));
    if all.is_empty() {
        return Err(unknown_table(&view, &title));
    }
    let mut shards = Vec::new();
    for found in all {
        if shard.is_none() || shard_number(&view, found) == shard {
            let evidence = evidence::gather(watch.poll("explain", &title), found).await;
            shards.push(explain_shard(&view, history, found, Some(&evidence)));
        }
    }
    if let Some(number) = shard.filter(|_| shards.is_empty()) {
        let known: Vec<_> = all.iter().filter_map(|it| Some(shard_number(&view, it)?.to_string())).collect();
        let known = if known.is_empty() { "none".to_owned() } else { known.join(", ") };
        return Err(Failure::new(
            Cause::NotFound,
            format!("{title} has no shard {number}; numbered shards: {known}"),
        ));
    }
    Ok(explanation(&view, database, table, shards))
}

/// Like `explain`, with no read at all. It has not compared parts, so it never chooses a source.
pub fn from_snapshot(view: &View<'_>, history: &History, database: &str, table: &str) -> Option<Explanation> {
    let all = view.shards_of(database, table);
    let shards = all.iter().map(|shard| explain_shard(view, history, shard, None)).collect();
    (!all.is_empty()).then(|| explanation(view, database, table, shards))
}

fn explanation(view: &View<'_>, database: &str, table: &str, shards: Vec<Shard>) -> Explanation {
    Explanation {
        cluster: view.cluster().to_owned(),
        database: database.to_owned(),
        table: table.to_owned(),
        shards,
    }
}

fn explain_shard(
    view: &View<'_>,
    history: &History,
    table: &Table<'_>,
    evidence: Option<&Evidence>,
) -> Shard {
    let case = Case { view, history, table, evidence };
    let plan = plans::plan(&case);
    Shard {
        shard: shard_number(view, table),
        ensemble: table.ensemble.to_owned(),
        zookeeper_path: table.path.to_owned(),
        healthy: plan.healthy,
        replicas: table.replicas.iter().map(|replica| case.summary(replica)).collect(),
        diagnosis: plan.diagnosis,
        source_replica: plan.source_replica,
        parts_only_elsewhere: plan.parts_only_elsewhere,
        steps: plan.steps,
    }
}

/// The number that `system.clusters` gives the table's servers, if it gives just one; else their macro.
fn shard_number(view: &View<'_>, table: &Table<'_>) -> Option<u32> {
    let mut servers = table.replicas.iter().filter_map(|replica| replica.server);
    let entries =
        servers.clone().filter_map(|server| view.snapshot.topology.remembered(server.name())).flatten();
    let own = entries.filter(|entry| entry.is_own && entry.is_real());
    let numbers: BTreeSet<u32> = own.map(|entry| entry.number).collect();
    let agreed = numbers.first().copied().filter(|_| numbers.len() == 1);
    agreed.or_else(|| servers.find_map(|server| server.macro_value("shard")?.parse().ok()))
}

fn unknown_table(view: &View<'_>, title: &str) -> Failure {
    let mut message = format!("no replicated table {title} is watched in {}", view.cluster());
    if let Some(nearest) =
        view.tables.iter().map(Table::title).min_by_key(|it| strsim::levenshtein(it, title))
    {
        message += &format!("; the nearest is {nearest}");
    }
    if !view.lists_every_table() {
        message += "; not every server's tables could be listed, see `replwatch doctor`";
    }
    Failure::new(Cause::NotFound, message)
}
