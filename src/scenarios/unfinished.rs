//! The marks of recoveries: their steps, their finding, and the plans that they hold back.

use super::{POLLS, alert, has_ended, lose_both};
use crate::alerts::State;
use crate::base::labels::Pairs;
use crate::fixture::{Fixture, Host, PATH, START_UNIX_MILLIS, World};
use crate::model::catalog::Catalogs;
use crate::model::mark::Mark;
use crate::model::task_key;
use crate::outputs::page::{self, TableName};
use crate::plans::explanation::ShardExplanation;
use crate::plans::incident;
use crate::plans::mark::{Role, guard, role};
use crate::plans::reach::Reach;
use crate::plans::step::{Action, Step, flattened};

const UNFINISHED: &str = "ClickHouseRecoveryUnfinished";
const OF_TABLE: &Pairs<'static> = &[("server", "ch2:8123"), ("database", "d"), ("table", "t")];
const OF_DATABASE: &Pairs<'static> = &[("server", "ch2:8123"), ("database", "d")];
const OF_SERVER: &Pairs<'static> = &[("server", "ch2:8123"), ("target", "ch1:8123")];

fn mark(key: String, title: &str) -> Mark {
    Mark { key, title: title.to_owned(), stamp: START_UNIX_MILLIS }
}

fn of_table() -> Mark {
    mark(task_key::of_table("default", PATH), "d.t")
}

fn of_database() -> Mark {
    mark(task_key::of_database("d"), "database d")
}

fn of_server() -> Mark {
    mark(task_key::of_server("ch1:8123"), "server ch1:8123")
}

/// On ch2, though a new plan for the table would choose ch1.
fn leave(mark: Mark) -> impl Fn(&mut World) {
    move |world| world.r2.marks = vec![mark.clone()]
}

fn entries(change: impl Fn(&mut World)) -> Vec<ShardExplanation> {
    let fixture = Fixture::healthy().after(POLLS, change);
    let report = fixture.report();
    incident::of_all(&Reach::new(&report, None, None), &Catalogs::default(), &[]).shards
}

fn decisions(entries: &[ShardExplanation]) -> Vec<&Step> {
    entries.iter().flat_map(|entry| &entry.steps).filter(|step| step.if_accepted().is_some()).collect()
}

/// One letter for each step, with those of a decision in brackets.
fn outline(steps: &[Step]) -> String {
    let letter = |step: &Step| match (role(step), &step.action) {
        (Some(Role::Prepare | Role::CheckOwner), _) => String::new(),
        (Some(Role::Take), _) => "<".to_owned(),
        (Some(Role::Release), _) => ">".to_owned(),
        (None, Action::Confirm { then, .. }) => format!("[{}]", outline(then)),
        (None, _) => step.description.clone(),
    };
    steps.iter().map(letter).collect()
}

/// Require, Sql, Prove, Clean-up and Manual.
fn steps(letters: &str) -> Vec<Step> {
    let step = |letter: char| {
        let (node, query) = (String::new(), String::new());
        let action = match letter {
            'r' => Action::Require { node, query },
            's' => Action::Sql { node, sql: query, done_if: None },
            'p' => Action::Prove { node, query },
            'c' => Action::CleanUp { then: steps("s") },
            _ => Action::Manual,
        };
        Step::new(letter, action)
    };
    letters.chars().map(step).collect()
}

fn decision(letters: &str) -> Vec<Step> {
    vec![Step::new("", Action::Confirm { needs_id: true, then: steps(letters) })]
}

#[test]
fn the_mark_encloses_every_change_but_the_clean_up() {
    for (mut plan, guarded) in [
        (steps("mrspscm"), "m<rsps>cm"),
        (steps("rpm"), "rpm"),
        ([steps("r"), decision("spc"), decision("m"), decision("s")].concat(), "r[<sp>c][m][<s>]"),
        ([steps("s"), decision("sp"), steps("c")].concat(), "<s[sp]>c"),
    ] {
        for stamp in [1, 2] {
            guard("server:a", "server a", "http://a", stamp, &mut plan);
            assert_eq!(outline(&plan), guarded);
        }
    }
}

#[test]
fn a_mark_is_a_finding_whatever_it_is_of() {
    for (labels, mark) in [(OF_TABLE, of_table()), (OF_DATABASE, of_database()), (OF_SERVER, of_server())] {
        let finding = alert(UNFINISHED, labels).seen_by("marks").holds(leave(mark));
        assert!(finding.summary.contains("since 2027-01-15 08:00:00 UTC"), "{}", finding.summary);
    }
}

#[test]
fn a_repair_at_work_pages_nobody_and_one_that_is_left_pages_once() {
    let firing = |fixture: &Fixture| -> Vec<&str> {
        let alerts = fixture.report().alerts.iter().filter(|alert| alert.state == State::Firing);
        alerts.map(|alert| alert.finding.rule.name).collect()
    };
    let at_work = Fixture::healthy().after(200, |world| {
        leave(of_table())(world);
        world.r1.forget_table();
    });
    assert_eq!(firing(&at_work), [""; 0]);
    assert_eq!(firing(&at_work.after(50, |_| {})), [UNFINISHED]);
}

#[test]
fn it_outlasts_its_table_and_the_sight_of_its_home() {
    let marked = Fixture::healthy().after(POLLS, leave(of_table()));
    let finding = alert(UNFINISHED, OF_TABLE).expect_in(&marked);
    alert(UNFINISHED, OF_TABLE).expect_in(&marked.clone().after(POLLS, super::drop_table));
    assert!(!has_ended(&finding, &marked.clone().after(POLLS, |world| world.r2.stop())));
    let finished = marked.after(1, |world| {
        world.r2.marks.clear();
        world.r1.stop();
    });
    assert!(has_ended(&finding, &finished));
}

#[test]
fn no_step_is_given_while_a_mark_concerns_the_table() {
    let lacks_a_leader = |world: &mut World| world.on_both(|host| host.state.is_leader = false);
    let has_steps =
        |entries: &[ShardExplanation]| entries.iter().flat_map(|entry| &entry.steps).any(Step::is_runnable);
    for mark in [of_table(), of_database(), of_server()] {
        let held = entries(|world| {
            lacks_a_leader(world);
            leave(mark.clone())(world);
        });
        assert!(!has_steps(&held) && held.iter().all(|entry| !entry.healthy));
        assert!(held[0].steps[0].description.contains("with its journal"));
        let [abandonment] = decisions(&held)[..] else { panic!("not one decision for {}", mark.key) };
        let Action::Confirm { needs_id: true, then } = &abandonment.action else { panic!("it needs no id") };
        let roles: Vec<_> = then.iter().filter(|step| step.is_runnable()).map(role).collect();
        assert_eq!(roles, [Some(Role::CheckOwner), Some(Role::Release)]);
        assert!(then[1].commands()[0].0.contains("http://ch2:8123"));
    }
    let others = [
        mark(task_key::of_table("default", "/clickhouse/tables/2/t"), "d.t"),
        mark(task_key::of_database("other"), "database other"),
        mark(task_key::of_server("ch9:8123"), "server ch9:8123"),
    ];
    for other in others {
        let free = entries(|world| {
            lacks_a_leader(world);
            leave(other.clone())(world);
        });
        assert!(has_steps(&free), "{} holds the table back", other.key);
    }
}

#[test]
fn an_id_abandons_one_recovery_whatever_becomes_of_its_table() {
    let id = |stamp, change: fn(&mut World)| {
        let found = entries(|world| {
            change(world);
            leave(Mark { stamp, ..of_table() })(world);
        });
        decisions(&found)[0].id.clone()
    };
    let first = id(1, |_| {});
    assert_eq!([id(1, lose_both), id(1, super::drop_table)], [first.clone(), first.clone()]);
    assert_ne!(id(2, |_| {}), first);
}

#[test]
fn abandoning_names_what_is_detached() {
    let found = entries(|world| {
        leave(of_table())(world);
        Host::forget_table(&mut world.r1);
    });
    let words: String = flattened(&found[0].steps).iter().map(|step| step.description.as_str()).collect();
    assert!(words.contains("detached d.t on r1") && words.contains("SYSTEM START MERGES `d`.`t`"), "{words}");
}

#[test]
fn the_page_of_a_table_that_is_gone_still_tells_of_its_recovery() {
    let fixture = Fixture::healthy().after(POLLS, |world| {
        leave(of_table())(world);
        super::drop_table(world);
    });
    let name = TableName { cluster: String::new(), database: "d".to_owned(), table: "t".to_owned() };
    let page = page::unknown_table(&fixture.published(), &name);
    assert!(page.contains("has been unfinished since") && page.contains("--accept "), "{page}");
}
