//! Plans for a whole server, on paper. `tests/lab/repair/servers.rs` carries them out.

use std::time::Duration;

use super::plans::script;
use super::schema::never_create_on_r2;
use super::{POLLS, lose_r2};
use crate::fixture::{Fixture, PATH, World};
use crate::model::catalog::{Catalog, Catalogs, Database, Enrolment, Object, ShardRecord};
use crate::model::ddl::Tasks;
use crate::model::definitions::Name;
use crate::model::evidence::Part;
use crate::model::server::Discovered;
use crate::plans::explanation::ShardExplanation;
use crate::plans::server;
use crate::plans::step::{Action, Step};

fn name(table: &str) -> Name {
    ("d".to_owned(), table.to_owned())
}

fn object(engine: &str, statement: String) -> Object {
    Object {
        engine: engine.to_owned(),
        uuid: Some("u".to_owned()),
        statement: Some(statement),
        ..Object::default()
    }
}

fn replicated(path: &str, replica: &str) -> String {
    format!("CREATE TABLE d.t (`a` UInt64) ENGINE = ReplicatedMergeTree('{path}', '{replica}') ORDER BY a")
}

/// r1 has `d.t`, whose view `d.v` writes to the plain `d.sink`. r2 has nothing, and its replica lists r1's part.
fn catalogs() -> Catalogs {
    let part = Part { rows: 1, ..Part::named("0_0_0_0").unwrap() };
    let view = object(
        "MaterializedView",
        "CREATE MATERIALIZED VIEW d.v TO d.sink (`a` UInt64) AS SELECT".to_owned(),
    );
    let table = object("ReplicatedMergeTree", replicated(PATH, "{replica}"));
    let plain =
        |table: &str| (name(table), object("MergeTree", format!("CREATE TABLE d.{table} (`a` UInt64)")));
    let objects = [
        (name("t"), Object { feeds: [name("v")].into(), ..table }),
        (name("v"), Object { writes_to: Some(name("sink")), refers_to: [name("t")].into(), ..view }),
        plain("sink"),
        plain("scratch"),
    ];
    let atomic =
        Database { engine: "Atomic".to_owned(), engine_full: "Atomic".to_owned(), ..Database::default() };
    let empty = Catalog { detached: Some([].into()), ..Catalog::default() };
    let full =
        Catalog { databases: [("d".to_owned(), atomic)].into(), objects: objects.into(), ..empty.clone() };
    let registered = [
        ("r1".to_owned(), Enrolment { is_active: true, ..Enrolment::default() }),
        ("r2".to_owned(), Enrolment { listed: vec![part.clone()], ..Enrolment::default() }),
    ];
    let record = ShardRecord { registered: registered.into(), held: [("r1".to_owned(), vec![part])].into() };
    Catalogs {
        servers: [("ch1:8123".to_owned(), full), ("ch2:8123".to_owned(), empty)].into(),
        shards: [(("default".to_owned(), PATH.to_owned()), record)].into(),
        ..Catalogs::default()
    }
}

fn on_r1<'c>(catalogs: &'c mut Catalogs, table: &str) -> &'c mut Object {
    catalogs.servers.get_mut("ch1:8123").unwrap().objects.get_mut(&name(table)).unwrap()
}

fn record(catalogs: &mut Catalogs) -> &mut ShardRecord {
    catalogs.shards.values_mut().next().unwrap()
}

fn entries(fault: impl Fn(&mut World), catalogs: &Catalogs, named: Option<&str>) -> Vec<ShardExplanation> {
    let fixture = Fixture::healthy().after(POLLS, fault);
    let report = fixture.report();
    let evidence = [super::plans::evidence(&report.view.tables[0], ["0_0_0_0"; 2])];
    server::explain(&report, catalogs, &evidence, &|_, _| true, named)
}

fn rebuilt(adjust: impl FnOnce(&mut Catalogs)) -> ShardExplanation {
    let mut catalogs = catalogs();
    adjust(&mut catalogs);
    entries(|world| world.r2.forget_table(), &catalogs, None).remove(0)
}

/// Whether the one decision needs its id.
#[track_caller]
fn needs_id(steps: &[Step]) -> bool {
    let decision =
        |step: &Step| if let Action::Confirm { needs_id, .. } = step.action { Some(needs_id) } else { None };
    let [needs_id] = steps.iter().filter_map(decision).collect::<Vec<_>>()[..] else { panic!("{steps:#?}") };
    needs_id
}

#[test]
fn a_view_is_there_before_the_table_that_feeds_it() {
    let entry = rebuilt(|_| {});
    let script = script(&entry.steps);
    let words = [
        "CREATE DATABASE",
        "inserts_in_queue = 0",
        "DROP REPLICA 'r2'",
        "TABLE d.sink",
        "ATTACH MAT",
        "TABLE d.t ",
    ];
    let places = words.map(|word| script.find(word).unwrap_or_else(|| panic!("no {word} in {script}")));
    assert!(places.is_sorted() && !script.contains("scratch"), "{script}");
    assert!(matches!(entry.steps.last().unwrap().action, Action::Prove { .. }));
    assert!(entry.diagnosis.concat().contains("rows are not copied: d.sink"), "{:?}", entry.diagnosis);
}

#[test]
fn a_new_server_has_no_replica_to_drop() {
    let mut catalogs = catalogs();
    record(&mut catalogs).registered.remove("r2");
    let script = script(&entries(never_create_on_r2, &catalogs, None)[0].steps);
    assert!(script.contains("CREATE TABLE d.t ") && !script.contains("DROP"), "{script}");
}

#[test]
fn a_peers_own_name_is_replaced() {
    let entry = rebuilt(|catalogs| on_r1(catalogs, "t").statement = Some(replicated(PATH, "r1")));
    assert!(script(&entry.steps).contains(&format!("('{PATH}', 'r2')")), "{:#?}", entry.steps);
}

#[test]
fn a_table_that_would_not_be_right_is_not_touched() {
    type Change = fn(&mut Catalogs);
    let obstacles: [(&str, Change); 5] = [
        ("may hold a secret", |catalogs| on_r1(catalogs, "v").statement = None),
        ("give the path /r2", |catalogs| {
            on_r1(catalogs, "t").statement = Some(replicated("/{replica}", "a"))
        }),
        ("a macro that this server lacks", |catalogs| {
            on_r1(catalogs, "t").statement = Some(replicated(PATH, "{x}"))
        }),
        ("still in use", |catalogs| record(catalogs).registered.get_mut("r2").unwrap().is_active = true),
        ("no healthy replica", |catalogs| record(catalogs).held.clear()),
    ];
    for (words, change) in obstacles {
        let steps = rebuilt(change).steps;
        let script = script(&steps);
        assert!(!script.contains("DROP") && !script.contains("CREATE TABLE d.t "), "{words}: {script}");
        assert!(steps.iter().any(|step| step.description.contains(words)), "{words}: {steps:#?}");
    }
}

#[test]
fn a_view_is_not_put_beside_the_one_that_replaces_it() {
    let entry = rebuilt(|catalogs| {
        let successor = Object { uuid: Some("new".to_owned()), ..on_r1(catalogs, "v").clone() };
        catalogs.servers.get_mut("ch2:8123").unwrap().objects.insert(name("v2"), successor);
    });
    assert!(!script(&entry.steps).contains("ATTACH MAT"), "{:#?}", entry.steps);
    assert!(entry.steps.iter().any(|step| step.description.contains("d.v2 writes to the same table")));
}

#[test]
fn a_table_that_a_running_statement_may_be_dropping_comes_back_only_by_its_id() {
    let mut catalogs = catalogs();
    record(&mut catalogs).registered.remove("r2");
    let other = Object { uuid: None, ..on_r1(&mut catalogs, "t").clone() };
    catalogs.servers.get_mut("ch2:8123").unwrap().objects.insert(name("other"), other);
    let migrating = |world: &mut World| {
        never_create_on_r2(world);
        world.ddl = Tasks { unfinished: 1, age_seconds: 5, ..Tasks::default() };
    };
    assert!(needs_id(&entries(migrating, &catalogs, None)[0].steps));
}

#[test]
fn the_only_copy_is_given_up_only_by_its_id() {
    let entry = rebuilt(|catalogs| record(catalogs).held.get_mut("r1").unwrap().clear());
    let script = script(&entry.steps);
    assert!(needs_id(&entry.steps) && !script.contains("DROP") && !script.contains("d.v"), "{script}");
}

#[test]
fn a_configured_server_is_retired_without_its_id_only_if_it_is_named() {
    let needs_id = |named| needs_id(&entries(lose_r2, &Catalogs::default(), named)[0].steps);
    assert_eq!([None, Some("r2"), Some("ch2:8123")].map(needs_id), [true, false, false]);
    assert!(entries(lose_r2, &Catalogs::default(), Some("r1")).is_empty());
}

#[test]
fn a_server_that_only_discovery_lists_may_be_restarting_too() {
    let mut fixture = Fixture::healthy().after(POLLS, lose_r2);
    let found = Discovered { servers: fixture.snapshot.configured.clone(), not_allowed: [].into() };
    let reading = fixture.snapshot.discovery.0.entry(String::new()).or_default();
    reading.record(fixture.now, Duration::ZERO, Ok(found), None);
    fixture.snapshot.configured.truncate(1);
    let report = fixture.report();
    let evidence = [super::plans::evidence(&report.view.tables[0], ["0_0_0_0"; 2])];
    let needs_id = |named| {
        needs_id(&server::explain(&report, &Catalogs::default(), &evidence, &|_, _| true, named)[0].steps)
    };
    assert_eq!([None, Some("r2")].map(needs_id), [true, false]);
    assert_eq!(server::retired(&report, false), Vec::<String>::new());
}
