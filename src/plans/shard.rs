//! The entry of one shard of a table.

use super::case::Case;
use super::explanation::ShardExplanation;
use super::names::Names;
use super::task::Stage;
use super::{builder, recovery, statements};
use crate::model::task_key;

/// Its steps have no mark and no ids yet.
pub fn explain(case: &Case<'_>, names: &Names<'_>) -> ShardExplanation {
    let (table, plan) = (case.table, recovery::plan(case));
    let mut diagnosis = statements::of_trouble(case);
    diagnosis.extend(plan.remarks);
    let shares_trouble = statements::shares_trouble(case);
    let healthy = diagnosis.is_empty() && !shares_trouble;
    if diagnosis.is_empty() {
        diagnosis.push(if healthy { statements::HEALTHY } else { statements::ONLY_SHARED }.to_owned());
    }
    diagnosis.extend(statements::worth_knowing(case));
    let mut findings: Vec<_> =
        statements::told(case).filter_map(|found| case.report.rulebook.finding(found)).collect();
    findings.sort_by(|a, b| a.order().cmp(&b.order()));
    let home = table.replicas.iter().find(|replica| replica.state.is_some());
    ShardExplanation {
        key: task_key::of_table(table.ensemble, table.path),
        title: names.title(table),
        stage: Stage::Table,
        home: home.map(|replica| builder::node(replica).to_owned()),
        table_title: Some(table.title()),
        database: Some(table.database.to_owned()),
        table: Some(table.name.to_owned()),
        shard: table.shard_number(),
        ensemble: table.ensemble.to_owned(),
        zookeeper_path: table.path.to_owned(),
        healthy,
        is_catching_up: plan.steps.is_empty() && statements::is_only_catching_up(case),
        findings,
        replicas: table.replicas.iter().map(|replica| case.summary(replica)).collect(),
        diagnosis,
        source_replica: plan.source_replica,
        parts_only_elsewhere: plan.parts_only_elsewhere,
        steps: plan.steps,
    }
}
