use super::{POLLS, R2, alert, has_ended};
use crate::fixture::{Fixture, World};
use crate::model::cause::FaultCause;
use crate::model::settings::RemoteSettings;
use crate::model::znodes::ReplicaZnodes;
use crate::outputs::overview::Overview;
use crate::outputs::report::Status;
use crate::outputs::verification::VerifiedTables;
use crate::plans::explain;
use crate::plans::step::{Action, Step};

const DIVERGED: &str = "ClickHouseReplicasDiverged";
const FREEZE: &str = "ALTER TABLE `d`.`t` FREEZE PARTITION ID '0'";
/// Half an hour, and one more.
const POLLS_UNTIL_OVERDUE: u32 = 121;

fn lack_blocks(world: &mut World) {
    world.make_r2_differ(FaultCause::MissingBlocks);
}

fn fall_behind(world: &mut World) {
    world.is_too_far_behind_to_compare = true;
}

fn steps(fixture: &Fixture) -> Vec<Step> {
    let report = fixture.report();
    explain(&report, &[&report.view.tables[0]], &[]).shards.remove(0).steps
}

fn verified(fixture: &Fixture) -> VerifiedTables {
    let mut tables = VerifiedTables::default();
    tables.add(&fixture.report(), |_| true);
    tables
}

fn is_overdue(fixture: &Fixture) -> bool {
    Overview::of(&fixture.report()).unknown.iter().any(|unknown| unknown.cause == "comparison_overdue")
}

#[test]
fn replicas_diverged() {
    let diverged = alert(DIVERGED, R2).seen_by("verification");
    diverged.holds_because("missing_blocks", lack_blocks);
    diverged.holds_because("different_content", |world| world.make_r2_differ(FaultCause::DifferentContent));
    diverged.holds_because("not_in_zookeeper", |world| world.make_r2_differ(FaultCause::NotInZookeeper));
    diverged.ignores(fall_behind);
    diverged.ignores(|world| world.r2.stop());
}

#[test]
fn the_summary_and_the_plan_lead_to_a_freeze_of_the_holder() {
    let faulty = Fixture::healthy().after(1, lack_blocks);
    let summary = alert(DIVERGED, R2).expect_in(&faulty).summary;
    assert!(summary.starts_with("r2 of d.t lacks 1000 rows in partition 0, held by r1"), "{summary}");
    assert!(summary.contains(&format!("on r1 (ch1:8123): {FREEZE};")), "{summary}");
    let first = steps(&faulty).remove(0);
    assert!(
        matches!(&first.action, Action::Sql { node, sql, .. } if node.contains("ch1") && sql.starts_with(FREEZE)),
        "{first:?}"
    );
}

#[test]
fn a_partition_id_stays_text() {
    let faulty = Fixture::healthy().after(1, |world| {
        lack_blocks(world);
        world.differences[0].partition_id = "x'; DROP".to_owned();
    });
    assert!(alert(DIVERGED, R2).expect_in(&faulty).summary.contains(r"PARTITION ID 'x\'; DROP';"));
}

#[test]
fn a_zero_copy_table_is_given_no_freeze_that_it_would_refuse() {
    let faulty = Fixture::healthy().after(1, |world| {
        lack_blocks(world);
        world.r1.settings.remote = Some(Box::new(RemoteSettings { zero_copy: true, ..Default::default() }));
    });
    let summary = alert(DIVERGED, R2).expect_in(&faulty).summary;
    assert!(summary.contains("without zero-copy") && !summary.contains("ALTER TABLE"), "{summary}");
    assert!(!steps(&faulty).iter().any(Step::is_runnable));
}

#[test]
fn an_undecided_table_is_a_note_until_it_is_overdue() {
    let undecided = Fixture::healthy().after(POLLS, fall_behind);
    let overview = Overview::of(&undecided.report());
    assert_eq!((overview.unknown.len(), overview.notes.len()), (0, 1));
    let overdue = undecided.after(POLLS_UNTIL_OVERDUE, fall_behind);
    assert!(is_overdue(&overdue));
    assert!(!is_overdue(&overdue.after(1, |world| *world = World::healthy())));
    assert!(is_overdue(&Fixture::unread("").after(POLLS_UNTIL_OVERDUE + 1, fall_behind)));
}

#[test]
fn a_replica_that_is_not_watched_makes_nothing_overdue() {
    let r3 = ReplicaZnodes { name: "r3".to_owned(), registered: true, is_active: true, ..Default::default() };
    let watched_in_part =
        Fixture::healthy().after(POLLS_UNTIL_OVERDUE + POLLS, |world| world.unwatched = vec![r3.clone()]);
    assert!(!is_overdue(&watched_in_part));
}

#[test]
fn an_adopted_alert_lasts_until_its_table_is_compared_again() {
    let finding = alert(DIVERGED, R2).expect_in(&Fixture::healthy().after(1, lack_blocks));
    for mut daemon in [Fixture::unread(""), Fixture::healthy()] {
        daemon.monitor.adopt(finding.clone(), 0);
        assert!(!has_ended(&finding, &daemon));
        let undecided = daemon.after(POLLS, fall_behind);
        assert!(!has_ended(&finding, &undecided));
        assert!(has_ended(&finding, &undecided.after(1, |world| *world = World::healthy())));
    }
}

#[test]
fn verify_says_what_the_diagnosis_does() {
    assert_eq!(verified(&Fixture::healthy()).status(), Status::Ok);
    assert_eq!(verified(&Fixture::healthy().after(1, fall_behind)).status(), Status::Unknown);
    assert_eq!(verified(&Fixture::unread("")).status(), Status::Unknown);
    let different = verified(&Fixture::healthy().after(1, lack_blocks));
    assert_eq!(different.status(), Status::Critical);
    assert!(different.text().contains("In partition 0, r2 lacks 1000 rows that r1 has (0_1_1_0)."));
}
