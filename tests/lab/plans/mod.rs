//! Recovery plans, proven: cause the fault, carry out the JSON plan, and compare every replica's rows.
//!
//! Plans race with the server's own recovery, so `PLAN_RUNS=N` plays each scenario on N tables. Most faults are
//! made with DETACH and ATTACH, which deactivate and start one replica as a restart would, and cost far less.

mod absent;
mod lost;
mod metadata;
mod queues;
mod subject;
mod zero_copy;

use serde_json::Value;
use xtask::{Cluster, Operator, Reading};

/// Table settings: no merges, so that each insert stays a part.
const NO_MERGES: &str = "max_replicated_merges_in_queue = 0";

/// One table name for each run.
fn runs(scenario: &str) -> Vec<String> {
    let runs: usize =
        std::env::var("PLAN_RUNS").map_or(1, |runs| runs.parse().expect("PLAN_RUNS is a number"));
    assert!(runs > 0, "PLAN_RUNS is at least 1");
    (0..runs).map(|run| format!("{scenario}_{run}")).collect()
}

fn operator(cluster: &Cluster, reading: Reading) -> Operator {
    Operator::new(crate::binary(), cluster, reading)
}

fn steps(shard: &Value) -> &[Value] {
    shard["steps"].as_array().expect("a shard has steps")
}

fn has_sql(shard: &Value, words: &str) -> bool {
    steps(shard).iter().any(|step| step["sql"].as_str().is_some_and(|sql| sql.contains(words)))
}

fn has_znode_step(shard: &Value, op: &str) -> bool {
    steps(shard).iter().any(|step| step["znode"]["op"] == op)
}

fn says(shard: &Value, words: &str) -> bool {
    let diagnosis = shard["diagnosis"].as_array().expect("a shard has a diagnosis");
    diagnosis.iter().any(|line| line.as_str().is_some_and(|line| line.contains(words)))
}

/// The steps of the plan's one decision, as a plan: what a person who accepts it goes on to do.
#[track_caller]
fn accepted(shard: &Value) -> Value {
    let decisions: Vec<_> = steps(shard).iter().filter(|step| step["kind"] == "confirm").collect();
    assert!(
        decisions.len() == 1 && decisions[0]["risk"].is_string(),
        "not one decision with its risk: {shard:#}"
    );
    serde_json::json!({"steps": decisions[0]["then"]})
}

#[track_caller]
fn assert_only_advice(shard: &Value) {
    let is_advice = |step: &Value| ["sql", "wait_until", "znode"].iter().all(|field| step[*field].is_null());
    assert!(!steps(shard).is_empty() && steps(shard).iter().all(is_advice), "not only advice: {shard:#}");
}
