//! Each kind of difference, its look-alikes, and what ends it.

use std::collections::HashSet;
use std::sync::Arc;

use super::part;
use crate::base::clock::Now;
use crate::base::hash::hash;
use crate::collect::verification::compare::{review, suspects};
use crate::collect::verification::holding::Holding;
use crate::collect::verification::outcome::Outcome;
use crate::collect::verification::reader::Halt;
use crate::collect::verification::shard::{Member, Shard};
use crate::model::cause::FaultCause;
use crate::model::verification::{Comparison, Undecided, UndecidedReason};

fn holding(parts: &[(&str, u64)]) -> Holding {
    Holding { parts: parts.iter().map(|&(name, rows)| part(name, rows)).collect(), ..Holding::default() }
}

fn shard(replicas: usize, earlier: Option<Comparison>) -> Shard {
    let member = |server: usize| Member {
        name: format!("r{}", server + 1).into(),
        server,
        database: "d".into(),
        table: "t".into(),
    };
    let members = (0..replicas).map(member).collect();
    Shard { path: "/t".into(), members, absent: None, checks_znodes: false, earlier: earlier.map(Arc::new) }
}

fn compared(holdings: &[Holding], earlier: Option<Comparison>) -> Comparison {
    let (shard, mut found) = (shard(holdings.len(), earlier), suspects(holdings));
    review(&mut found, holdings);
    let mut outcome = Outcome::default();
    outcome.add(&shard, "0", &found);
    outcome.conclude(&shard, None, Now::read())
}

fn told(holdings: &[Holding]) -> Vec<String> {
    let differences = compared(holdings, None).differences.into_iter();
    differences.map(|found| format!("{} {} {}", found.replica, found.cause, found.rows)).collect()
}

fn gap() -> [Holding; 2] {
    [holding(&[("0_0_0_0", 1), ("0_1_1_0", 5), ("0_2_2_0", 1)]), holding(&[("0_0_0_0", 1), ("0_2_2_0", 1)])]
}

#[test]
fn missing_blocks_are_told_once_however_many_hold_them() {
    let [full, short] = gap();
    assert_eq!(told(&[full.clone(), full, short.clone()]), ["r3 missing_blocks 5"]);
    assert_eq!(told(&[holding(&[("0_0_3_1", 9)]), short]), ["r2 missing_blocks 7"]);
}

#[test]
fn a_merge_across_the_gap_is_no_excuse_but_one_that_reads_every_part_is() {
    let ([mut full, _], merged) = (gap(), holding(&[("0_0_2_1", 2)]));
    full.backlog.merges = vec![(0, 2)].into();
    full.backlog.brings = vec![(0, 0), (2, 2)].into();
    assert_eq!(told(&[full.clone(), merged.clone()]), ["r2 different_content 5"]);
    full.backlog.brings = vec![(0, 0), (1, 1), (2, 2)].into();
    assert!(told(&[full, merged]).is_empty());
}

#[test]
fn rows_may_differ_across_mutations_and_where_merges_drop_them() {
    let [mut full, _] = gap();
    assert!(told(&[full.clone(), holding(&[("0_0_2_1_3", 2)])]).is_empty());
    full.parts[0].keeps_rows = false;
    assert!(told(&[full, holding(&[("0_0_2_1", 2)])]).is_empty());
    assert!(told(&[holding(&[("0_0_0_0_1", 0)]), holding(&[])]).is_empty());
}

#[test]
fn the_odd_one_out_has_the_different_content() {
    let (usual, mut odd) = (holding(&[("0_0_0_0", 3)]), holding(&[("0_0_0_0", 3)]));
    odd.parts[0].content = 2;
    assert_eq!(told(&[odd.clone(), usual.clone(), usual.clone()]), ["r1 different_content 3"]);
    odd.parts[0].content = 0;
    assert!(told(&[odd, usual]).is_empty());
}

#[test]
fn a_part_needs_a_znode_and_a_znode_announces_a_part() {
    let names = |names: &[&str]| Some(Arc::new(names.iter().copied().map(hash).collect::<HashSet<u64>>()));
    let [mut full, mut short] = gap();
    short.registered = names(&["0_0_0_0", "0_1_1_0", "0_2_2_0"]);
    assert!(told(&[full.clone(), short]).is_empty());
    full.registered = names(&["0_0_0_0", "0_2_2_0"]);
    assert_eq!(told(&[full]), ["r1 not_in_zookeeper 5"]);
}

#[test]
fn a_failed_insert_is_given_time_to_be_detached() {
    let [mut full, short] = gap();
    full.registered = Some(Arc::new(HashSet::from(["0_0_0_0", "0_2_2_0"].map(hash))));
    assert_eq!(told(&[full.clone(), short.clone()]), ["r1 not_in_zookeeper 5", "r2 missing_blocks 5"]);
    full.parts[1].is_recent = true;
    let waiting = compared(&[full.clone(), short], None);
    assert!(waiting.differences.is_empty() && waiting.verified_at.is_none());
    // A part that has reached another replica was once in the log.
    assert_eq!(told(&[full.clone(), full]).len(), 2);
}

#[test]
fn lag_is_accounted_for_only_once_it_is_in_a_queue() {
    let [full, mut short] = gap();
    short.is_behind_log = true;
    let behind = compared(&[full.clone(), short.clone()], None);
    assert!(behind.differences.is_empty() && behind.verified_at.is_none());
    short.backlog.brings = vec![(1, 1)].into();
    let queued = compared(&[full, short], None);
    assert!(queued.differences.is_empty() && queued.verified_at.is_some() && queued.undecided.is_some());
}

#[test]
fn only_the_rows_arrival_ends_a_difference() {
    let [full, mut short] = gap();
    let found = compared(&[full.clone(), short.clone()], None);
    assert_eq!(found.differences[0].cause, FaultCause::MissingBlocks);

    let absent = Some(Undecided { reason: UndecidedReason::ReplicaAway, detail: String::new() });
    let alone = Shard { absent, ..shard(1, Some(found.clone())) };
    assert_eq!(Outcome::default().conclude(&alone, None, Now::read()).differences, found.differences);
    let halted =
        Outcome::default().conclude(&shard(2, Some(found.clone())), Some(&Halt::Left(0)), Now::read());
    assert_eq!(halted.differences, found.differences);

    short.backlog.brings = vec![(1, 1)].into();
    assert_eq!(compared(&[full.clone(), short], Some(found.clone())).differences, found.differences);
    assert!(compared(&[full.clone(), full], Some(found)).differences.is_empty());
}
