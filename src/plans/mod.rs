//! One table's replicas side by side, the conditions that concern it, and the steps that put it right.
//!
//! All of it is pure: conditions and evidence go in, and typed steps come out. Nothing here carries a step out.

mod absent;
mod builder;
mod case;
mod causes;
mod detached;
mod diverged;
pub mod explanation;
mod loading;
mod lost;
pub mod mark;
mod obstacles;
mod queue;
mod recovery;
mod rescue;
mod restore;
mod source;
mod stakes;
mod statements;
pub mod step;
mod storage;
pub mod task;
pub mod znode_change;

use std::collections::BTreeSet;

use self::case::Case;
use self::explanation::{Explanation, ShardExplanation};
use self::task::Stage;
use crate::base::failure::{Cause, Failure};
use crate::base::text::table_name;
use crate::cluster_report::ClusterReport;
use crate::model::evidence::Evidence;
use crate::model::task_key;
use crate::model::view::{Table, View};

/// The shards of a table, or the one with this number.
pub fn find_shards<'v, 'a>(
    view: &'v View<'a>,
    (database, table): (&str, &str),
    number: Option<u32>,
) -> Result<Vec<&'v Table<'a>>, Failure> {
    let (title, all) = (table_name(database, table), view.shards_of(database, table));
    let found: Vec<_> =
        all.iter().filter(|shard| number.is_none() || shard_number(view, shard) == number).collect();
    match number {
        _ if all.is_empty() => Err(unknown_table(view, &title)),
        Some(number) if found.is_empty() => {
            let known: Vec<_> =
                all.iter().filter_map(|shard| Some(shard_number(view, shard)?.to_string())).collect();
            let known = if known.is_empty() { "none".to_owned() } else { known.join(", ") };
            Err(Failure::new(
                Cause::NotFound,
                format!("{title} has no shard {number}; numbered shards: {known}"),
            ))
        }
        _ => Ok(found),
    }
}

/// The replicated table that holds the rows of a view or a Distributed table.
pub fn table_behind(view: &View<'_>, (database, table): (&str, &str)) -> Option<(String, String)> {
    if !view.shards_of(database, table).is_empty() {
        return None;
    }
    view.servers.iter().find_map(|server| {
        let (database, table) = server.settings()?.definitions.table_behind(database, table)?;
        (!view.shards_of(database, table).is_empty()).then(|| (database.to_owned(), table.to_owned()))
    })
}

/// A shard for which there is no `evidence` is explained from the snapshot alone, and gets no source replica.
pub fn explain(report: &ClusterReport<'_>, shards: &[&Table<'_>], evidence: &[Evidence]) -> Explanation {
    let (database, table) = shards.first().map(|shard| (shard.database, shard.name)).unwrap_or_default();
    let explain = |shard: &&Table<'_>| {
        explain_shard(&Case::new(report, shard, evidence.iter().find(|evidence| evidence.is_of(shard))))
    };
    Explanation {
        cluster: report.view.cluster().to_owned(),
        database: Some(database.to_owned()),
        table: Some(table.to_owned()),
        shards: shards.iter().map(explain).collect(),
    }
}

fn explain_shard(case: &Case<'_>) -> ShardExplanation {
    let (table, mut plan) = (case.table, recovery::plan(case));
    let key = task_key::of_table(table.ensemble, table.path);
    step::give_ids(&key, &mut plan.steps);
    let mut diagnosis = statements::of_trouble(case);
    let healthy = diagnosis.is_empty() && plan.remarks.is_empty();
    if healthy {
        diagnosis.push(statements::HEALTHY.to_owned());
    }
    diagnosis.extend(plan.remarks);
    diagnosis.extend(statements::worth_knowing(case));
    let mut findings: Vec<_> =
        case.conditions.iter().filter_map(|found| case.report.rulebook.finding(found)).collect();
    findings.sort_by(|a, b| a.order().cmp(&b.order()));
    ShardExplanation {
        key,
        title: table.title(),
        stage: Stage::Table,
        home: table
            .replicas
            .iter()
            .find(|replica| replica.state.is_some())
            .map(|replica| builder::node(replica).to_owned()),
        database: Some(table.database.to_owned()),
        table: Some(table.name.to_owned()),
        shard: shard_number(case.view, table),
        ensemble: table.ensemble.to_owned(),
        zookeeper_path: table.path.to_owned(),
        healthy,
        findings,
        replicas: table.replicas.iter().map(|replica| case.summary(replica)).collect(),
        diagnosis,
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
    for (server, _, failures) in view.snapshot.loading.each_current() {
        if let Some(failure) =
            failures.iter().find(|failed| table_name(&failed.database, &failed.table) == title)
        {
            let advice = "keep its data, and follow the runbook of ClickHouseTableNotLoaded";
            let message = format!("{title} failed to load on {server}; {advice}: {}", failure.error);
            return Failure::new(Cause::NotFound, message);
        }
    }
    let mut message = format!("no replicated table {title} is watched in {}", view.cluster());
    if let Some(nearest) =
        view.tables.iter().map(Table::title).min_by_key(|other| strsim::levenshtein(other, title))
    {
        message += &format!("; the nearest is {nearest}");
    }
    if !view.lists_every_table() {
        message += "; not every server's tables could be listed, see `replwatch doctor`";
    }
    Failure::new(Cause::NotFound, message)
}
