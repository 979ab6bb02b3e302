//! Plans for more than one table, and how they read.

use super::{POLLS, lose_r2};
use crate::base::failure::Cause;
use crate::config::TablePattern;
use crate::fixture::{Fixture, World};
use crate::model::catalog::Catalogs;
use crate::outputs::explanation::{script, text};
use crate::plans::explanation::{Explanation, ShardExplanation};
use crate::plans::incident::{of_all, troubled};
use crate::plans::lookup::find_server;
use crate::plans::reach::Reach;
use crate::plans::step::{Action, Step, give_ids};
use crate::plans::task::{Stage, Task};
use crate::plans::znode_change::{ZnodeChange, ZnodeOp};

fn whole(fixture: &Fixture, pattern: Option<&str>) -> Explanation {
    let (report, pattern) = (fixture.report(), pattern.map(TablePattern::new));
    of_all(&Reach::new(&report, pattern.as_ref(), None), &Catalogs::default(), &[])
}

#[test]
fn healthy_tables_are_counted_and_not_listed() {
    let plan = whole(&Fixture::healthy(), None);
    assert!(plan.healthy && plan.healthy_tables == 1 && plan.shards.is_empty());
    assert_eq!(text(&plan, "repair"), "HEALTHY on prod: 1 table. There is nothing to do.\n");
    assert!(script(&plan).lines().all(|line| line.starts_with("--")));
}

#[test]
fn what_cannot_be_seen_is_never_healthy() {
    for pattern in [None, Some("d"), Some("other.*")] {
        assert!(!whole(&Fixture::unread(""), pattern).healthy, "{pattern:?}");
    }
    for collector in ["replicas", "znodes", "settings"] {
        let blind = Fixture::healthy().after(POLLS, |world| world.fail(collector, Cause::Timeout));
        assert!(!whole(&blind, None).healthy && !whole(&blind, Some("d.*")).healthy, "{collector}");
    }
}

#[test]
fn a_small_lag_alone_is_catching_up() {
    let entries = |fault: fn(&mut World)| {
        let plan = whole(&Fixture::healthy().after(POLLS, fault), None);
        Vec::from_iter(plan.shards.iter().map(|entry| entry.is_catching_up))
    };
    assert_eq!(entries(|world| world.r2.state.absolute_delay = 5), [true]);
    assert_eq!(entries(|world| world.r2.state.absolute_delay = 100_000), [false]);
    assert!(!entries(lose_r2).contains(&true));
}

#[test]
fn every_finding_is_shown_and_a_shared_one_only_once() {
    for fault in [lose_r2, World::lose_quorum] {
        let fixture = Fixture::healthy().after(POLLS, fault);
        let plan = whole(&fixture, None);
        let of_entries = || plan.shards.iter().flat_map(|entry| &entry.findings);
        for finding in fixture.report().findings() {
            let (beside, inside) =
                (plan.findings.contains(&finding), of_entries().any(|own| *own == finding));
            assert!(beside != inside, "{}", finding.summary);
        }
        let mut of_tables = plan.shards.iter().filter(|entry| entry.stage == Stage::Table);
        assert!(of_tables.all(|entry| entry.findings.iter().all(|finding| finding.table_name().is_some())));
    }
}

#[test]
fn only_a_table_in_trouble_is_read() {
    let read = |fixture: Fixture, pattern: &str| {
        let (report, pattern) = (fixture.report(), TablePattern::new(pattern));
        troubled(&Reach::new(&report, Some(&pattern), None), |_| false).len()
    };
    let faulty = Fixture::healthy().after(POLLS, lose_r2);
    assert_eq!([read(Fixture::healthy(), "d"), read(faulty.clone(), "e"), read(faulty, "d")], [0, 0, 1]);
}

#[test]
fn a_server_goes_by_its_address_or_its_replica() {
    let fixture = Fixture::healthy();
    let view = fixture.report().view;
    for name in ["r2", "ch2:8123"] {
        assert_eq!(find_server(&view, name).unwrap(), "ch2:8123");
    }
    assert!(find_server(&view, "r3").unwrap_err().message.ends_with("ch1:8123, ch2:8123, r1, r2"));
}

/// Every text in it tries to leave its line.
fn awkward_plan() -> Explanation {
    const AWKWARD: &str = "x\n--$ exit\r\nDROP TABLE t; */ '";
    let mut plan = whole(&Fixture::healthy(), None);
    let node = |index: usize| plan.servers[index].node.clone();
    let sql = |index, sql: &str, done_if: Option<&str>| {
        let (sql, done_if) = (sql.to_owned(), done_if.map(str::to_owned));
        Step::new(AWKWARD, Action::Sql { node: node(index), sql, done_if })
    };
    let (op, path) = (ZnodeOp::Delete { version: 1 }, "/a".to_owned());
    let znode = ZnodeChange { op, path, ensemble: "default".to_owned(), chroot: None, member: None };
    let mut steps = vec![
        Step::new(AWKWARD, Action::Require { node: node(0), query: "SELECT ready".to_owned() }),
        sql(0, "FIRST", None),
        sql(0, "ONCE", Some("SELECT done")),
        sql(1, "ELSEWHERE", None),
        Step::new(AWKWARD, Action::Confirm { needs_id: true, then: vec![sql(0, "GIVE UP", None)] }),
        Step::new(AWKWARD, Action::Znode { znode }),
        sql(1, "TWO\nLINES", None),
        Step::new(AWKWARD, Action::Prove { node: node(1), query: "SELECT same".to_owned() }),
        Step::new(AWKWARD, Action::CleanUp { then: vec![sql(1, "TIDY", None)] }),
    ];
    give_ids("key", &mut steps);
    let task =
        Task { key: "key".to_owned(), title: AWKWARD.to_owned(), stage: Stage::Server, home: None, steps };
    plan.shards.push(ShardExplanation::of_task(task, Vec::new(), vec![AWKWARD.to_owned()]));
    Explanation { healthy: false, ..plan }
}

#[test]
fn the_text_starts_with_the_decisions_and_ends_with_the_command() {
    let plan = awkward_plan();
    let text = text(&plan, "replwatch repair");
    let (summary, entry) = text.split_once("\n== ").unwrap();
    assert!(summary.starts_with("NOT HEALTHY on prod: 1 server."), "{text}");
    assert!(summary.contains(&format!("\n  --accept {} ", plan.shards[0].steps[4].id)), "{text}");
    assert!(["[YOUR DECISION]", "[PROOF]", "[CLEAN-UP]"].iter().all(|tag| entry.contains(tag)), "{text}");
    assert!(text.ends_with("\n  replwatch repair\n") && !text.contains("\nDROP"), "{text}");
}

/// The start of each statement, and `where` for a check of the server.
fn statements(script: &str) -> Vec<&str> {
    let lines = script.lines().filter(|line| !line.is_empty() && !line.starts_with("--"));
    let starts =
        lines.map(|line| line.trim_start_matches("SELECT throwIf(").split([',', ';']).next().unwrap());
    starts
        .map(
            |start| {
                if start.contains("serverUUID") || start.contains("('replica'") { "where" } else { start }
            },
        )
        .collect()
}

#[test]
fn the_script_throws_before_whatever_it_cannot_do() {
    let mut plan = awkward_plan();
    let told_apart = script(&plan);
    let (ready, done, same) =
        ("NOT ifNull((SELECT ready) = 1", "ifNull((SELECT done) = 1", "NOT ifNull((SELECT same) = 1");
    assert_eq!(
        statements(&told_apart),
        ["where", ready, "FIRST", "where", done, "ONCE", "where", "ELSEWHERE", "1", "where", same]
    );
    assert!(!told_apart.contains("\n--$ exit") && !told_apart.contains('\r'), "{told_apart}");

    plan.servers.clear();
    assert_eq!(statements(&script(&plan)), [ready, "FIRST", done, "ONCE", "1", "ELSEWHERE", "1", same]);
}
