//! Plans that move single parts between working replicas, on paper. `tests/lab/repair` carries them out.

use super::POLLS;
use super::plans::{evidence, parts};
use crate::base::parse::log_entry::{Entry, Merge, part_name};
use crate::fixture::{Fixture, START_UNIX_MILLIS, World};
use crate::model::cause::FaultCause;
use crate::model::evidence::{BlockEvidence, Directory, Evidence, OnDisk, Registration};
use crate::plans::explain;
use crate::plans::explanation::ShardExplanation;
use crate::plans::step::{Action, Step};
use crate::plans::znode_change::{ZnodeChange, ZnodeOp};

const NOW: i64 = START_UNIX_MILLIS / 1000;

fn planned(
    fault: impl Fn(&mut World),
    held: [&str; 2],
    adjust: impl FnOnce(&mut BlockEvidence),
) -> ShardExplanation {
    let fixture = Fixture::healthy().after(POLLS, fault);
    let report = fixture.report();
    let table = &report.view.tables[0];
    let (mut evidence, mut blocks) = (evidence(table, held), BlockEvidence::default());
    for (replica, held) in table.replicas.iter().zip(held) {
        let name = || replica.name.to_owned();
        let registration = Registration { is_lost: false, is_lost_version: 0, log_pointer: Some(7) };
        evidence.registered.get_or_insert_default().insert(name(), registration);
        blocks.records.parts.insert(name(), parts(held));
        blocks.disks.insert(name(), OnDisk { active: parts(held), ..OnDisk::default() });
    }
    blocks.records.log_end = 7;
    adjust(&mut blocks);
    explain(&report, &[table], &[Evidence { blocks: Some(blocks), ..evidence }]).shards.remove(0)
}

fn differing(
    cause: FaultCause,
    held: [&str; 2],
    adjust: impl FnOnce(&mut BlockEvidence),
) -> ShardExplanation {
    planned(|world| world.make_r2_differ(cause), held, adjust)
}

/// What a script would append to the log: each entry's index, kind and part.
fn appended(steps: &[Step]) -> Vec<String> {
    let entry = |step: &Step| match &step.action {
        Action::Znode {
            znode: ZnodeChange { op: ZnodeOp::Create { value, sequential: true }, path, .. },
        } => {
            let command = Vec::from_iter(value.lines().skip(4)).join(" ");
            Some(format!("{} {command}", path.rsplit_once("/log-")?.1.parse::<u64>().ok()?))
        }
        _ => None,
    };
    steps.iter().filter_map(entry).collect()
}

fn attached(steps: &[Step]) -> Vec<&str> {
    let statements = steps.iter().filter_map(|step| match &step.action {
        Action::Sql { sql, .. } => sql.split_once("ATTACH PART '"),
        _ => None,
    });
    statements.filter_map(|(_, rest)| rest.split('\'').next()).collect()
}

fn decisions(plan: &ShardExplanation) -> Vec<&Step> {
    plan.steps.iter().filter(|step| matches!(step.action, Action::Confirm { needs_id: true, .. })).collect()
}

fn offers_clean_up(plan: &ShardExplanation) -> bool {
    plan.steps.iter().any(|step| matches!(step.action, Action::CleanUp { .. }))
}

#[test]
fn each_side_gets_what_it_lacks_and_does_not_await() {
    let plan =
        differing(FaultCause::MissingBlocks, ["0_0_0_0 0_1_1_0 0_3_3_0", "0_0_0_0 0_2_2_0"], |blocks| {
            blocks.records.queues.insert("r2".to_owned(), vec![Entry::Fetch(part_name("0_3_3_0").unwrap())]);
        });
    assert_eq!(appended(&plan.steps), ["7 get 0_1_1_0", "8 get 0_2_2_0"]);
    assert!(offers_clean_up(&plan));
}

#[test]
fn a_copy_is_kept_of_a_piece_that_the_fetched_part_may_lack() {
    let plan = |held| differing(FaultCause::MissingBlocks, ["0_0_3_1", held], |_| {});
    assert!(offers_clean_up(&plan("0_0_0_0")) && !offers_clean_up(&plan("0_0_0_0 0_1_1_0")));
}

#[test]
fn a_part_that_a_merge_skips_is_attached_anew() {
    let plan = differing(FaultCause::MissingBlocks, ["0_0_0_0 0_1_1_0 0_2_2_0", "0_0_2_1"], |blocks| {
        let merge = Merge::parse("block_id: \nmerge\n0_0_0_0\n0_2_2_0\ninto\n0_0_2_1\n").unwrap();
        blocks.records.queued_merges.insert("r1".to_owned(), vec![merge]);
    });
    assert_eq!((appended(&plan.steps).len(), attached(&plan.steps)), (0, vec!["0_1_1_0"]));
}

#[test]
fn no_entry_brings_a_part_that_would_intersect_or_was_dropped() {
    let crossing = differing(FaultCause::MissingBlocks, ["0_0_1_1", "0_1_2_1"], |_| {});
    let dropped = differing(FaultCause::MissingBlocks, ["0_0_0_0 0_1_1_0", "0_0_0_0"], |blocks| {
        blocks.records.log.push((3, Entry::Drop(part_name("0_1_1_0").unwrap())));
    });
    for plan in [crossing, dropped] {
        assert!(appended(&plan.steps).is_empty() && plan.diagnosis.join(" ").contains("No safe step"));
    }
    let forgotten =
        differing(FaultCause::MissingBlocks, ["0_1_1_0", "0_2_2_0"], |blocks| blocks.records.log_start = 5);
    assert_eq!((appended(&forgotten.steps).len(), decisions(&forgotten).len()), (0, 1));
}

#[test]
fn two_versions_are_two_decisions() {
    let plan = differing(FaultCause::DifferentContent, ["0_1_1_0=a", "0_1_1_0=b"], |_| {});
    assert_eq!((attached(&plan.steps).len(), decisions(&plan).len()), (0, 2));
}

#[test]
fn parts_with_no_znode_are_attached_once() {
    let plan = |held| {
        differing(FaultCause::NotInZookeeper, held, |blocks| {
            blocks.records.parts.values_mut().for_each(|listed| *listed = parts("0_0_0_0 0_1_1_0"));
        })
    };
    let lagging = plan(["0_0_0_0 0_1_2_1 0_3_3_0", "0_0_0_0 0_1_1_0 0_2_2_0 0_3_3_0"]);
    assert_eq!(appended(&lagging.steps), ["7 detach 0_1_3_999999999_999999999"]);
    assert_eq!(attached(&lagging.steps), ["0_1_2_1", "0_3_3_0"]);
    let perhaps_retried = plan(["0_0_0_0 0_1_1_0 0_2_2_0", "0_0_0_0 0_1_1_0"]);
    assert_eq!((attached(&perhaps_retried.steps).len(), decisions(&perhaps_retried).len()), (0, 1));
}

fn with_detached(active: &str, directories: &[&str]) -> ShardExplanation {
    let directory = |name: &&str| Directory {
        name: (*name).to_owned(),
        path: format!("/it's/detached/{name}"),
        modified_unix: NOW,
    };
    planned(
        |world| world.on_both(|host| host.set_aside(directories, NOW, true)),
        [active; 2],
        |blocks| {
            blocks
                .disks
                .values_mut()
                .for_each(|disk| disk.detached = directories.iter().map(directory).collect())
        },
    )
}

#[test]
fn detached_directories_are_picked_so_that_no_row_is_doubled() {
    let targets = |active: &str| -> Vec<String> {
        let plan = with_detached(active, &["ignored_0_0_2_1", "ignored_0_2_2_0"]);
        let commands =
            plan.steps.iter().filter_map(|step| shlex::split(step.description.split_once(": mv ")?.1));
        commands.map(|words| words[2].replace("/it's/detached/", "")).collect()
    };
    assert_eq!(targets("0_0_0_0 0_1_1_0"), ["spare-ignored_0_0_2_1", "0_2_2_0_777000001"]);
    assert_eq!(targets(""), ["spare-ignored_0_2_2_0", "0_0_2_1_777000001"]);
    assert_eq!(decisions(&with_detached("0_0_0_0", &["clone_0_2_2_0"])).len(), 1);
}

#[test]
fn a_part_that_is_staged_on_two_replicas_is_not_attached() {
    let plan = with_detached("0_0_0_0", &["0_2_2_0_777000001"]);
    assert!(attached(&plan.steps).is_empty() && plan.diagnosis.join(" ").contains("share rows"));
}
