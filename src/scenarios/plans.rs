//! Plans on paper. Those that are runnable are also carried out on real servers, in `tests/lab/plans`.

use std::collections::{BTreeMap, BTreeSet};

use super::{POLLS, lose_both, lose_r2};
use crate::base::parse::log_entry::{Entry, part_name};
use crate::fixture::{Fixture, Host, PATH, World};
use crate::model::evidence::{Definition, Evidence, Local, Part, Registration, TableRecords};
use crate::model::replica::{ReplicaStatus, Unfinished};
use crate::model::view::Table;
use crate::model::znodes::ReplicaZnodes;
use crate::plans::explain;
use crate::plans::explanation::ShardExplanation;
use crate::plans::step::{Action, Step};

/// `NAME` or `NAME=CONTENT`, with one row for each block.
pub(super) fn parts(names: &str) -> Vec<Part> {
    let part = |word: &str| {
        let (name, content) = word.split_once('=').unwrap_or((word, word));
        let part = Part::named(name).unwrap();
        let rows = part.range.max_block.abs_diff(part.range.min_block) + 1;
        Part { rows, content: Some(content.to_owned()), ..part }
    };
    names.split_whitespace().map(part).collect()
}

/// What `explain` would read of a table whose replicas hold these parts.
pub(super) fn evidence(table: &Table<'_>, held: [&str; 2]) -> Evidence {
    let (mut evidence, mut registered, mut records) =
        (Evidence::new(table, 0), BTreeMap::new(), TableRecords::default());
    for (replica, held) in table.replicas.iter().zip(held) {
        let name = replica.name.to_owned();
        if let Some(&ReplicaZnodes { is_lost, is_lost_version, .. }) =
            replica.znodes.filter(|znodes| znodes.registered)
        {
            registered.insert(name.clone(), Registration { is_lost, is_lost_version, log_pointer: Some(0) });
            records.parts.insert(name.clone(), parts(held));
        }
        let engine_full = format!("ReplicatedMergeTree('{PATH}', '{{replica}}') ORDER BY a");
        let create_table_query = format!("CREATE TABLE d.t (a UInt64) ENGINE = {engine_full}");
        let definition =
            Some(Definition { create_table_query, engine_full, database_engine: "Atomic".to_owned() });
        let (patches, parts) = parts(held).into_iter().partition(Part::is_patch);
        let local = match replica.status {
            ReplicaStatus::Unknown => continue,
            ReplicaStatus::Missing => Local::Gone,
            _ => Local::Table {
                parts,
                patches,
                detached_parts: None,
                detached_namesakes: Some(0),
                side_tables: Vec::new(),
                definition,
            },
        };
        evidence.local.insert(name, local);
    }
    Evidence { registered: Some(registered), records: Some(records), ..evidence }
}

pub(super) fn planned_with(
    fault: impl Fn(&mut World),
    held: [&str; 2],
    adjust: impl FnOnce(&mut Evidence),
) -> ShardExplanation {
    let fixture = Fixture::healthy().after(POLLS, fault);
    let report = fixture.report();
    let table = &report.view.tables[0];
    let mut evidence = evidence(table, held);
    adjust(&mut evidence);
    explain(&report, &[table], &[evidence]).shards.remove(0)
}

pub(super) fn planned(fault: impl Fn(&mut World), held: [&str; 2]) -> ShardExplanation {
    planned_with(fault, held, |_| {})
}

/// What a script does: each step's `sql`, `wait_until` or `znode`, as the JSON has them.
pub(super) fn script(steps: &[Step]) -> String {
    let steps = serde_json::to_value(steps).unwrap();
    let fields = steps
        .as_array()
        .unwrap()
        .iter()
        .flat_map(|step| ["sql", "wait_until", "znode"].map(|field| &step[field]));
    fields.filter(|value| !value.is_null()).map(|value| format!("{value}\n")).collect()
}

/// The risk of the one decision, and the script of what follows from it.
#[track_caller]
pub(super) fn decision(shard: &ShardExplanation) -> (&str, String) {
    assert_eq!(script(&shard.steps), "", "a script would act without the decision");
    let step = shard.steps.iter().find(|step| step.if_accepted().is_some()).expect("a decision");
    assert!(step.destructive);
    (step.risk.as_deref().unwrap(), script(step.if_accepted().unwrap()))
}

#[track_caller]
pub(super) fn assert_only_advice(shard: &ShardExplanation, because: &str) {
    assert!(shard.steps.iter().all(|step| matches!(step.action, Action::Manual)), "{:#?}", shard.steps);
    assert!(shard.diagnosis.iter().any(|line| line.contains(because)), "{:#?}", shard.diagnosis);
}

#[track_caller]
pub(super) fn assert_in_order(script: &str, words: &[&str]) {
    let mut rest = script;
    for word in words {
        rest = rest.split_once(word).unwrap_or_else(|| panic!("no {word} in its place in:\n{script}")).1;
    }
}

pub(super) fn records(evidence: &mut Evidence) -> &mut TableRecords {
    evidence.records.as_mut().unwrap()
}

pub(super) fn unregister(host: &mut Host) {
    host.refuse_writes();
    host.znodes.registered = false;
}

pub(super) fn wipe_znodes(world: &mut World) {
    world.on_both(unregister);
}

#[test]
fn rows_that_would_stay_detached_are_a_decision() {
    let shard = planned(lose_both, ["0_1_5_1_6", "0_0_0_0"]);
    let (risk, then) = decision(&shard);
    assert!(risk.contains("gives up 1 row, in 0_0_0_0") && then.contains("is_lost"), "{risk}");

    // r1 was restored before, so its block 0 is not the block 0 of r2.
    let restored = |evidence: &mut Evidence| records(evidence).created_unix = Some(1);
    let only_r2 = |world: &mut World| unregister(&mut world.r2);
    assert!(
        decision(&planned_with(only_r2, ["0_0_2_1", "0_0_0_0"], restored))
            .0
            .contains("from before the table's znodes")
    );
    for shard in [planned_with(only_r2, ["0_0_0_0=x"; 2], restored), planned(only_r2, ["0_0_2_1", "0_0_0_0"])]
    {
        assert!(script(&shard.steps).contains("RESTORE REPLICA"));
    }
}

#[test]
fn a_part_that_the_source_passed_by_is_a_decision_unless_its_partition_was_dropped() {
    let passed = |held, has_hashes: bool| {
        planned_with(lose_both, held, |evidence| {
            evidence.registered.as_mut().unwrap().get_mut("r1").unwrap().log_pointer = Some(50);
            records(evidence).log_start = 40;
            records(evidence).inserted_into.extend(has_hashes.then(|| "0".to_owned()));
        })
    };
    for dropped in [passed(["1_0_0_0", "0_0_0_0"], false), passed(["0_5_5_0", "0_0_0_0"], true)] {
        assert!(script(&dropped.steps).contains("r1/is_lost"));
    }
    for gap in [passed(["0_0_0_0", "0_0_0_0 0_1_1_0"], false), passed(["1_0_0_0", "0_1_1_0"], true)] {
        assert!(decision(&gap).0.contains("gives up 1 row, in 0_1_1_0"));
    }
}

#[test]
fn a_source_that_block_numbers_flatter_is_a_decision() {
    let merged_across_a_gap = |evidence: &mut Evidence| {
        let Some(Local::Table { parts, .. }) = evidence.local.get_mut("r1") else {
            panic!("r1 has the table")
        };
        parts[0].rows = 2;
    };
    for fault in [wipe_znodes, lose_both] {
        let shard = planned_with(fault, ["0_0_2_1", "0_0_0_0 0_1_1_0 0_2_2_0"], merged_across_a_gap);
        assert!(decision(&shard).0.contains("r2 has more rows in the blocks of 0_0_2_1"));
    }
    assert!(
        decision(&planned(wipe_znodes, ["0_0_0_0 1_0_0_0", "0_0_0_0_1"]))
            .0
            .contains("has applied a mutation")
    );
    assert!(
        decision(&planned(wipe_znodes, ["0_0_0_0 0_1_1_0", "0_3_3_0"]))
            .0
            .contains("share no part of partition 0")
    );
}

pub(super) fn redefined(change: impl Fn(&mut Definition)) -> impl FnOnce(&mut Evidence) {
    move |evidence| {
        for local in evidence.local.values_mut() {
            if let Local::Table { definition: Some(definition), .. } = local {
                change(definition);
            }
        }
    }
}

#[test]
fn rows_that_would_come_back_changed_are_a_decision() {
    let held = ["0_0_0_0 1_0_5_1", "0_0_0_0 0_1_1_0"];
    let replacing =
        redefined(|table| table.engine_full = table.engine_full.replace("Merge", "ReplacingMerge"));
    assert!(decision(&planned_with(wipe_znodes, held, replacing)).0.contains("count as the newest"));
    let computed = redefined(|table| table.create_table_query += " m MATERIALIZED now()");
    assert!(script(&planned_with(wipe_znodes, held, computed).steps).contains("ATTACH PART '0_1_1_0'"));
    let versioned = redefined(|table| {
        table.engine_full = table.engine_full.replace("Merge", "ReplacingMerge").replace("')", "', v)");
    });
    assert!(script(&planned_with(wipe_znodes, held, versioned).steps).contains("ATTACH PART '0_1_1_0'"));
}

#[test]
fn a_table_is_not_created_while_its_views_are_unknown() {
    assert_only_advice(&planned(|world| world.r2.forget_table(), ["0_0_0_0"; 2]), "came back empty");
}

#[test]
fn a_running_replicas_flag_is_cleared_only_while_it_still_runs() {
    let shard = planned(|world| world.r2.mark_lost(), ["0_0_0_0"; 2]);
    assert_in_order(&script(&shard.steps), &["NOT is_readonly", "r2/is_lost"]);
}

#[test]
fn stopped_merges_are_resumed_only_by_decision() {
    let stopped =
        |world: &mut World| world.r2.enqueue("MERGE_PARTS", 5, "", "merges and mutations are cancelled");
    assert_in_order(&decision(&planned(stopped, ["0_0_0_0"; 2])).1, &["FREEZE", "START MERGES"]);
}

#[test]
fn rows_that_the_table_dropped_need_no_decision() {
    let log_a_drop = |evidence: &mut Evidence| {
        records(evidence).log = vec![(0, Entry::Drop(part_name("0_0_9_999999999").unwrap()))];
    };
    let shard = planned_with(lose_both, ["1_0_0_0", "0_0_0_0"], log_a_drop);
    assert_in_order(&script(&shard.steps), &["FREEZE", "r1/is_lost"]);

    // The drop may be that of the empty part which stood in for a lost one.
    let has_lost_a_part = |world: &mut World| {
        lose_both(world);
        world.swept.lost_parts = 1;
    };
    assert!(
        decision(&planned_with(has_lost_a_part, ["1_0_0_0", "0_0_0_0"], log_a_drop)).0.contains("0_0_0_0")
    );
}

#[test]
fn a_dead_replica_is_dropped_only_by_decision() {
    let shard = planned(lose_r2, ["0_0_0_0", "0_0_0_0 0_1_1_0"]);
    let (risk, then) = decision(&shard);
    assert!(risk.starts_with("No good replica has 0_1_1_0") && then.contains("DROP REPLICA 'r2'"), "{risk}");
    assert!(!decision(&planned(lose_r2, ["0_0_0_0"; 2])).0.contains("No good replica"));
}

#[test]
fn a_mutation_is_killed_only_by_decision() {
    let failing = Unfinished {
        id: "0000000001".to_owned(),
        fail_reason: "Code: 6.".to_owned(),
        ..Unfinished::default()
    };
    let shard = planned(|world| world.r1.mutation = Some(failing.clone()), ["0_0_0_0"; 2]);
    assert!(shard.steps.iter().any(|step| step.description.contains("SELECT command")));
    assert_in_order(&decision(&shard).1, &["KILL MUTATION", "NOT is_done"]);
}

#[test]
fn nearly_lost_follows_its_rules_threshold() {
    let extends_the_log = |more_yaml: &str| {
        let fixture = Fixture::unread(more_yaml).after(POLLS, |_| {}).after(POLLS, |world| {
            world.r2.stop();
            world.r2.entries_behind = 200;
        });
        let report = fixture.report();
        script(&explain(&report, &[&report.view.tables[0]], &[]).shards[0].steps)
            .contains("logs_to_keep = 10000")
    };
    assert!(!extends_the_log(""));
    assert!(extends_the_log("alerts: {rules: {ClickHouseReplicaNearlyLost: {threshold: 0.1}}}\n"));
}

#[test]
fn a_table_that_changes_while_it_is_read_gets_no_step() {
    let set_flag = |is_lost| {
        move |evidence: &mut Evidence| {
            evidence.registered.as_mut().unwrap().get_mut("r1").unwrap().is_lost = is_lost
        }
    };
    for shard in [
        planned_with(lose_both, ["0_0_0_0"; 2], set_flag(false)),
        planned_with(|_| {}, ["0_0_0_0"; 2], set_flag(true)),
    ] {
        assert!(!shard.healthy && shard.steps.is_empty(), "{:?}", shard.diagnosis);
    }
}

/// Whatever the replicas hold, a script that does act accounts for every part.
#[test]
fn no_script_lets_a_restore_skip_equal_parts_or_leaves_a_part_behind() {
    let mut acted = 0;
    for seed in 0..150 {
        let mut random = fastrand::Rng::with_seed(seed);
        let blocks = (0..6).map(|block| {
            let mutation = if random.u8(..12) == 0 { "_9" } else { "" };
            format!("0_{block}_{block}_0{mutation}={}", random.u8(..25))
        });
        let blocks: Vec<String> = blocks.collect();
        let mut some = || blocks.iter().filter(|_| random.u8(..3) > 0).cloned().collect::<Vec<_>>().join(" ");
        let held = [some(), some()];
        let shard = planned(wipe_znodes, [&held[0], &held[1]]);
        let script = script(&shard.steps);
        if script.is_empty() {
            continue;
        }
        acted += 1;
        let is_first = shard.source_replica.as_deref() == Some("r1");
        let (mut kept, other) = (parts(&held[usize::from(!is_first)]), parts(&held[usize::from(is_first)]));
        kept.extend(other.iter().filter(|part| script.contains(&format!("'{}'", part.name))).cloned());
        assert!(
            other.iter().all(|part| kept.iter().any(|own| own.name == part.name)),
            "seed {seed} leaves a part"
        );
        let attached = parts(&held[usize::from(!is_first)]);
        let contents: BTreeSet<_> = attached.iter().map(|part| &part.content).collect();
        assert_eq!(contents.len() < attached.len(), script.contains("REPLACE PARTITION"), "seed {seed}");
    }
    assert!(acted > 30, "only {acted} plans had steps");
}
