//! Plans on paper for a Replicated database.

use super::POLLS;
use crate::fixture::{Fixture, World};
use crate::model::catalog::{Catalog, Catalogs, Database, DatabaseReplicaName, DatabaseZnodes, Object};
use crate::plans::database::explain;
use crate::plans::explanation::ShardExplanation;
use crate::plans::step::{Action, Step};

/// A name, an engine, and when it was changed, which also stands for its definition.
type Defined = (&'static str, &'static str, u32);

const TABLE: Defined = ("t", "ReplicatedMergeTree", 1);

fn catalog(replica: &str, objects: &[Defined]) -> Catalog {
    let [ensemble, path, shard, replica] = ["default", "/d", "1", replica].map(str::to_owned);
    let replica = Some(DatabaseReplicaName { ensemble, path, shard, replica });
    let object = |&(name, engine, changed_unix): &Defined| {
        let (engine, uuid, digest) = (engine.to_owned(), Some(name.to_owned()), changed_unix.into());
        (
            ("d".to_owned(), name.to_owned()),
            Object { engine, uuid, digest, changed_unix, ..Object::default() },
        )
    };
    Catalog {
        databases: [("d".to_owned(), Database { replica, ..Database::default() })].into(),
        objects: objects.iter().map(object).collect(),
        can_restore_databases: true,
        ..Catalog::default()
    }
}

fn planned(fault: impl Fn(&mut World), catalogs: &Catalogs) -> ShardExplanation {
    explain(&Fixture::healthy().after(POLLS, fault).report(), catalogs, &|_, _| true).remove(0)
}

fn wiped(first: &[Defined], second: &[Defined], adjust: impl FnOnce(&mut Catalogs)) -> ShardExplanation {
    let mut catalogs = Catalogs::default();
    catalogs.servers.insert("ch1:8123".to_owned(), catalog("r1", first));
    catalogs.servers.insert("ch2:8123".to_owned(), catalog("r2", second));
    catalogs.znodes.insert(("default".to_owned(), "/d".to_owned()), DatabaseZnodes::default());
    adjust(&mut catalogs);
    planned(|world| world.database_replica.registered = false, &catalogs)
}

/// The servers that a script restores, in order.
fn restored(plan: &ShardExplanation) -> Vec<&str> {
    let nodes = plan.steps.iter().filter_map(|step| match &step.action {
        Action::Sql { node, sql, done_if: Some(_) } if sql.starts_with("SYSTEM RESTORE DATABASE") => {
            Some(node)
        }
        _ => None,
    });
    nodes.map(|node| if node.contains("ch1") { "ch1" } else { "ch2" }).collect()
}

fn decisions(plan: &ShardExplanation) -> Vec<&str> {
    let needs_id = |step: &&Step| matches!(step.action, Action::Confirm { needs_id: true, .. });
    plan.steps.iter().filter(needs_id).filter_map(|step| step.risk.as_deref()).collect()
}

#[test]
fn the_server_that_has_everything_or_is_newest_goes_first() {
    assert_eq!(restored(&wiped(&[TABLE], &[TABLE], |_| {})), ["ch1", "ch2"]);
    assert_eq!(restored(&wiped(&[TABLE], &[("t", "ReplicatedMergeTree", 2)], |_| {})), ["ch2", "ch1"]);
    let has_more = wiped(&[("t", "ReplicatedMergeTree", 9)], &[TABLE, ("u", "MergeTree", 2)], |_| {});
    assert_eq!((restored(&has_more), decisions(&has_more)), (vec!["ch2", "ch1"], vec![]));
}

#[test]
fn what_would_be_moved_or_dropped_is_a_decision() {
    for (engine, fate) in [("MergeTree", "d_broken_tables"), ("View", "hold no rows")] {
        let plan = wiped(&[TABLE, ("u", engine, 1)], &[TABLE, ("u", engine, 2)], |_| {});
        assert_eq!(restored(&plan), ["ch2"]);
        assert!(
            decisions(&plan)[0].starts_with("ch1:8123 gives up its own u")
                && decisions(&plan)[0].contains(fate)
        );
    }
}

#[test]
fn an_inner_table_goes_by_its_views_name() {
    let inner = ".inner_id.1";
    let with_view = [TABLE, ("v", "MaterializedView", 1), (inner, "MergeTree", 1)];
    let more_tables = [TABLE, ("a", "MergeTree", 2), ("b", "MergeTree", 2), ("c", "MergeTree", 2)];
    let plan = wiped(&with_view, &more_tables, |catalogs| {
        let objects = &mut catalogs.servers.get_mut("ch1:8123").unwrap().objects;
        let view = objects.get_mut(&("d".to_owned(), "v".to_owned())).unwrap();
        view.writes_to = Some(("d".to_owned(), inner.to_owned()));
    });
    let decision = decisions(&plan)[0];
    assert!(decision.starts_with("ch1:8123 gives up its own v (inner table), v."), "{decision}");
}

#[test]
fn a_server_that_was_not_read_may_have_newer_definitions() {
    let plan = wiped(&[TABLE], &[TABLE], |catalogs| drop(catalogs.servers.remove("ch1:8123")));
    assert!(restored(&plan).is_empty() && decisions(&plan)[0].contains("ch1:8123 was not read"));
}

#[test]
fn the_one_fact_in_the_way_is_named() {
    let in_the_way = |fact: &str, adjust: fn(&mut Catalogs)| {
        let plan = wiped(&[TABLE], &[TABLE], adjust);
        assert!(plan.diagnosis.iter().any(|line| line.contains(fact)), "{:#?}", plan.diagnosis);
        assert!(plan.steps.iter().all(|step| step.action == Action::Manual));
    };
    in_the_way("has no SYSTEM RESTORE", |all| {
        all.servers.values_mut().for_each(|one| one.can_restore_databases = false)
    });
    in_the_way("still has definitions", |all| {
        all.znodes.values_mut().for_each(|one| one.has_definitions = true)
    });
    in_the_way("none is active and up to date", |all| {
        all.znodes.values_mut().for_each(|one| one.replicas = [("1|r3".to_owned(), false)].into());
    });
    in_the_way("is detached", |all| {
        all.servers
            .values_mut()
            .for_each(|one| one.detached = Some([("d".to_owned(), "u".to_owned())].into()));
    });
}

#[test]
fn a_replica_that_is_down_holds_up_only_ddl() {
    let plan = planned(|world| world.database_replica.active = false, &Catalogs::default());
    assert!(plan.diagnosis.iter().any(|line| line.contains("distributed_ddl_task_timeout")));
    assert!(plan.steps[0].description.starts_with("Start ch2:8123") && plan.findings.len() == 1);
}
