//! Rows that block numbers hide. No plan may give them up unasked, or remove their last copy.

use super::lose_both;
use super::plans::{decision, planned, planned_with, records, script, unregister, wipe_znodes};
use crate::base::parse::log_entry::{Entry, part_name};
use crate::fixture::World;
use crate::model::evidence::{Evidence, Local};
use crate::plans::explanation::ShardExplanation;
use crate::plans::step::{Action, flattened};

#[track_caller]
fn assert_at_stake(shard: &ShardExplanation, words: &str) {
    let (risk, _) = decision(shard);
    assert!(risk.contains(words), "{risk}");
    assert!(!flattened(&shard.steps).iter().any(|step| matches!(step.action, Action::CleanUp { .. })));
}

fn only_r2(world: &mut World) {
    unregister(&mut world.r2);
}

fn log_a_drop(evidence: &mut Evidence, range: &str) {
    records(evidence).log = vec![(0, Entry::Drop(part_name(range).unwrap()))];
}

#[test]
fn one_name_may_stand_for_different_rows() {
    for fault in [wipe_znodes, lose_both, only_r2] {
        assert_at_stake(&planned(fault, ["0_0_0_0=x", "0_0_0_0=y"]), "r2 has other rows in 0_0_0_0");
    }
}

#[test]
fn a_followers_wider_part_shows_that_the_source_merged_across_a_gap() {
    let short = |evidence: &mut Evidence| {
        let Some(Local::Table { parts, .. }) = evidence.local.get_mut("r1") else {
            panic!("r1 has the table")
        };
        parts[0].rows = 2;
    };
    let held = ["0_0_2_1 0_3_3_0", "0_0_3_2"];
    for fault in [wipe_znodes, lose_both] {
        assert_at_stake(&planned_with(fault, held, short), "0_0_3_2 on r2 has blocks or rows");
        assert!(!script(&planned(fault, held).steps).is_empty());
    }
    let deleted = planned_with(lose_both, ["0_0_2_1_4 0_3_3_0_4", "0_0_3_2"], short);
    assert!(!script(&deleted.steps).is_empty());
}

#[test]
fn one_part_of_a_restored_source_does_not_stand_for_two_equal_ones() {
    let shard = planned_with(only_r2, ["0_0_0_0=x 0_1_2_1", "0_0_0_0=x 0_1_1_0=x"], |evidence| {
        records(evidence).created_unix = Some(1);
    });
    assert_at_stake(&shard, "r2 has 0_1_1_0 from before");
}

#[test]
fn a_drop_says_nothing_of_a_part_that_is_older_than_the_znodes() {
    let dropped = |created: i64| {
        planned_with(only_r2, ["0_1_1_0", "0_0_0_0"], |evidence| {
            records(evidence).created_unix = Some(created);
            log_a_drop(evidence, "0_0_0_999999999");
        })
    };
    assert_at_stake(&dropped(1), "r2 has 0_0_0_0 from before");
    assert!(script(&dropped(0).steps).contains("RESTORE REPLICA"));
}

#[test]
fn a_part_that_spans_a_dropped_one_is_proven() {
    let shard = planned_with(lose_both, ["0_0_5_1"; 2], |evidence| log_a_drop(evidence, "0_3_3_0"));
    let proofs = shard.steps.iter().filter(|step| matches!(step.action, Action::Prove { .. }));
    assert!(script(&proofs.cloned().collect::<Vec<_>>()).contains("'0_0_5_1'"));
}
