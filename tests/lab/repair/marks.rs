//! A recovery that is cut short: its mark, its finding, and the ways to go on.

use serde_json::{Value, json};
use xtask::Version::{V24_8, V25_8};
use xtask::{Cluster, Operator, Reading, SHORT_LOG, carry_out, wait_for};

use super::engines::{Engine, Engines};

pub const UNFINISHED: &str = "ClickHouseRecoveryUnfinished";

/// Both replicas of each `d.lost_*` are lost, and each has rows that the other lacks.
pub fn lost_with_rows_on_both_sides<'a>(cluster: &'a Cluster, engines: &[Engine]) -> Engines<'a> {
    let settings = format!("{SHORT_LOG}, max_replicated_merges_in_queue = 0");
    let mut tables = Engines::of(cluster, engines, "lost", &settings);
    tables.sql(1, "SYSTEM STOP FETCHES @");
    tables.insert(0, 1, 20);
    tables.sql(0, "DETACH TABLE @ SYNC");
    tables.insert(1, 0, 15);
    let flags = |replica| {
        Vec::from_iter(tables.tables.iter().map(|table| format!("{}/replicas/{replica}/is_lost", table.path)))
    };
    wait_for("r1 to be lost", || flags("r1").iter().all(|flag| cluster.zk().get(flag) == "1"));
    tables.sql(1, "DETACH TABLE @ SYNC");
    flags("r2").iter().for_each(|flag| cluster.zk().set(flag, "1"));
    (0..2).for_each(|server| tables.sql(server, "ATTACH TABLE @"));
    tables
}

fn steps(plan: &Value) -> &[Value] {
    plan["shards"][0]["steps"].as_array().expect("a shard has steps")
}

fn position(steps: &[Value], words: &str) -> usize {
    let found = steps.iter().position(|step| step["sql"].as_str().is_some_and(|sql| sql.contains(words)));
    found.unwrap_or_else(|| panic!("no step has {words}: {steps:#?}"))
}

#[test]
fn a_recovery_that_is_cut_short_is_reported_and_holds_others_back_until_it_is_abandoned() {
    let cluster = Cluster::start(&[V25_8; 2]);
    let mut tables = lost_with_rows_on_both_sides(&cluster, &[Engine::Plain]);
    let operator = Operator::new(crate::binary(), &cluster, Reading::Direct);
    let (first, second) = (operator.explain("d.lost_plain"), operator.explain("d.lost_plain"));
    let (first, second) = (steps(&first), steps(&second));
    carry_out(&cluster, &json!({"steps": first[..=position(first, "FREEZE")]}));

    // Another plan can neither take the mark, nor take it for its own, nor remove it.
    let ask = |step: &Value, field: &str| cluster.try_sql(0, step[field].as_str().expect("a statement"));
    let take = position(first, "ENGINE = Null");
    assert!(ask(&second[take], "sql").is_err_and(|error| error.contains("TABLE_ALREADY_EXISTS")));
    assert_eq!([first, second].map(|plan| ask(&plan[take], "done_if").unwrap()), ["1", "0"]);
    let check = position(first, "DROP TABLE IF EXISTS replwatch_rescue.`recovery-") - 1;
    assert_eq!([first, second].map(|plan| ask(&plan[check], "wait_until").unwrap()), ["1", "0"]);

    operator.expect(UNFINISHED, "", &[("database", "d"), ("table", "lost_plain")]);
    let held = operator.explain("d.lost_plain");
    let [advice, abandonment] = steps(&held) else { panic!("not advice and one decision: {held:#}") };
    assert!(advice["kind"] == "manual" && abandonment["needs_id"] == true, "{held:#}");
    let refused = operator.repair(&["d.lost_plain"]);
    assert!(refused.code == 1 && refused.output.contains("unfinished"), "{}", refused.output);

    operator.repairs(&["d.lost_plain", "--accept", abandonment["id"].as_str().expect("an id")]);
    tables.assert_recovered();
    operator.wait_quiet();
}

#[test]
fn a_mark_is_the_only_finding_that_the_rescue_database_causes() {
    let cluster = Cluster::start(&[V24_8; 2]);
    cluster.create_table("t", "");
    let mut operator = Operator::new(crate::binary(), &cluster, Reading::ThroughClickHouse);
    operator.rule("ClickHouseSchemaDrift", json!({"threshold": "1s"}));
    operator.rule(UNFINISHED, json!({"for": "0s"}));
    let daemon = operator.start_daemon();
    // The name is part of the format: another build must find it.
    let comment = json!({"key": "database:d", "title": "database d", "stamp": 1_800_000_000_000_u64});
    for statement in [
        "CREATE DATABASE replwatch_rescue",
        "CREATE TABLE replwatch_rescue.copy AS d.t ENGINE = MergeTree ORDER BY a",
        &format!(
            "CREATE TABLE replwatch_rescue.`recovery-682c1e104a6b5190899dd31e55aae2be` (mark UInt8) ENGINE = Null COMMENT '{comment}'"
        ),
    ] {
        cluster.sql(1, statement);
    }
    daemon.wait_alert(UNFINISHED, "firing", &[("database", "d")]);
    let report = operator.check();
    assert!(report.code == Some(1) && report.json["findings"].as_array().unwrap().len() == 1, "{report}");

    let held = operator.explain("d.t");
    assert!(held["shards"][0]["healthy"] == false && held["shards"][1]["key"] == "database:d", "{held:#}");
    carry_out(&cluster, &json!({"steps": held["shards"][1]["steps"][1]["then"]}));
    daemon.wait_resolved(UNFINISHED, &[]);
    operator.expect_quiet();
}
