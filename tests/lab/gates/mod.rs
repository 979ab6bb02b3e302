//! `ok-to-stop`, `ok-to-drop` and `wait`.

mod dropping;
mod stopping;

use std::collections::BTreeSet;

use serde_json::Value;
use xtask::{Cluster, Operator, Reading, Version};

#[track_caller]
fn ask(operator: &Operator, arguments: &[&str], code: i32) -> Value {
    let outcome = operator.run(&[arguments, &["--format", "json"]].concat());
    assert_eq!(outcome.code, code, "{arguments:?}: {outcome}");
    outcome.json()
}

#[track_caller]
fn opens(operator: &Operator, arguments: &[&str]) -> Value {
    ask(operator, arguments, 0)
}

/// The reasons must be exactly these, each a kind and a table.
#[track_caller]
fn shut(operator: &Operator, arguments: &[&str], code: i32, expected: &[(&str, &str)]) {
    let answer = ask(operator, arguments, code);
    let reasons = answer["reasons"].as_array().unwrap().iter();
    let found: BTreeSet<_> = reasons
        .map(|reason| (reason["kind"].as_str().unwrap(), reason["table"].as_str().unwrap_or_default()))
        .collect();
    assert_eq!(found, expected.iter().copied().collect(), "{arguments:?}: {answer:#}");
}

#[test]
fn gates_list_exactly_what_stands_in_the_way() {
    // The older server writes, since it cannot read the parts of the newer.
    let cluster = Cluster::start(&[Version::V24_8, Version::V25_8]);
    cluster.create_table("t", "");
    cluster.insert(0, "t", 2);
    cluster.sync("t");
    let operator = Operator::new(crate::binary(), &cluster, Reading::ThroughClickHouse);
    stopping::peers_must_hold_everything(&cluster, &operator);
    dropping::nothing_may_exist_only_here(&cluster, &operator);
}
