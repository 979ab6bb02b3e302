//! The gates, on paper.

use std::collections::BTreeSet;

use crate::base::failure::{Cause, Failure};
use crate::base::parse::four_letter::{Answer, Stats};
use crate::base::parse::log_entry::part_name;
use crate::gates::evidence::{
    GateEvidence, HeldPart, Holding, InsertQuorum, Member, Question, QueueEntry, Registration, ReplicaCopy,
    ShardCopies, Task, Unread,
};
use crate::gates::{Gate, GateAnswer, ReasonKind, judge};

const STOP: Gate = Gate::OkToStop;
const DROP: Gate = Gate::OkToDrop;

fn holding(parts: &[(&str, u64)], keeps_rows: bool) -> Holding {
    let part = |&(name, rows): &(&str, u64)| HeldPart {
        name: part_name(name).unwrap(),
        rows,
        content: 0,
        keeps_rows,
    };
    Holding { parts: parts.iter().map(part).collect(), queue: Vec::new() }
}

fn plain(parts: &[(&str, u64)]) -> Holding {
    holding(parts, true)
}

fn entry(number: u32, task: Task) -> QueueEntry {
    QueueEntry { znode: format!("queue-{number:010}"), task, is_stopped: false }
}

/// One table, on r1, r2 and so on. The gate is asked about r1.
fn shard(holdings: &[Holding]) -> GateEvidence {
    let copy = |(index, holding): (usize, &Holding)| ReplicaCopy {
        server: format!("ch{}:8123", index + 1),
        name: format!("r{}", index + 1),
        is_named: index == 0,
        is_writable: true,
        log_limit: Some(1000),
        rows: holding.parts.iter().map(|part| part.rows).sum(),
        first: holding.clone(),
        latest: holding.clone(),
        ..ReplicaCopy::default()
    };
    let copies = holdings.iter().enumerate().map(copy).collect();
    let shard =
        ShardCopies { database: "d".to_owned(), table: "t".to_owned(), copies, ..ShardCopies::default() };
    let mut evidence = GateEvidence { shards: vec![shard], ..GateEvidence::default() };
    evidence.named.servers.insert("ch1:8123".to_owned());
    evidence
}

fn answer(gate: Gate, evidence: &GateEvidence) -> GateAnswer {
    judge("lab", &Question::new(gate, &[]), evidence)
}

fn kinds(gate: Gate, evidence: &GateEvidence) -> Vec<ReasonKind> {
    let kinds: BTreeSet<_> = answer(gate, evidence).reasons.iter().map(|reason| reason.kind).collect();
    Vec::from_iter(kinds)
}

fn register(evidence: &mut GateEvidence, flags: &[(bool, bool)]) {
    let registration = |(index, &(is_active, is_lost)): (usize, &(bool, bool))| {
        (format!("r{}", index + 1), Registration { is_active, is_lost, log_pointer: 0 })
    };
    evidence.shards[0].registered = Some(flags.iter().enumerate().map(registration).collect());
}

/// Block `n` has `n` rows. Runs of these blocks are merged at random, but never across a block that is `lacked`.
fn merged_at_random(
    random: &mut fastrand::Rng,
    blocks: &[i64],
    lacked: Option<i64>,
    keeps_rows: bool,
) -> Holding {
    let sides = blocks.split(|block| Some(*block) == lacked);
    let runs: Vec<Vec<i64>> =
        sides.flat_map(|side| side.chunks(random.usize(1..5)).map(<[i64]>::to_vec)).collect();
    let name = |run: &Vec<i64>| format!("all_{}_{}_{}", run[0], run[run.len() - 1], run.len() - 1);
    let names: Vec<String> = runs.iter().map(name).collect();
    let rows = runs.iter().map(|run| run.iter().sum::<i64>().unsigned_abs());
    holding(&names.iter().map(String::as_str).zip(rows).collect::<Vec<_>>(), keeps_rows)
}

#[test]
fn a_peer_that_lacks_any_insert_shuts_the_gates_however_the_parts_are_merged() {
    for seed in 0..2000 {
        let mut random = fastrand::Rng::with_seed(seed);
        let blocks: Vec<i64> = (1..30).filter(|block| *block == 1 || random.u8(..4) > 0).collect();
        let (lacked, keeps_rows) = (random.choice(&blocks).copied(), random.bool());
        let own = merged_at_random(&mut random, &blocks, None, keeps_rows);
        let short = shard(&[own.clone(), merged_at_random(&mut random, &blocks, lacked, keeps_rows)]);
        assert_eq!([kinds(STOP, &short), kinds(DROP, &short)], [[ReasonKind::Behind]; 2], "seed {seed}");

        let unmerged =
            blocks.iter().flat_map(|block| merged_at_random(&mut random, &[*block], None, true).parts);
        let unmerged = Holding { parts: unmerged.collect(), queue: Vec::new() };
        let merged = merged_at_random(&mut random, &blocks, None, true);
        for pair in [[merged.clone(), unmerged.clone()], [unmerged, merged]] {
            assert_eq!(kinds(STOP, &shard(&pair)), [], "seed {seed}");
        }
    }
}

#[test]
fn a_merge_across_a_gap_does_not_hide_it() {
    let own = plain(&[("all_1_1_0", 1), ("all_2_2_0", 1), ("all_3_3_0", 1)]);
    assert_eq!(kinds(DROP, &shard(&[own, plain(&[("all_1_3_1", 2)])])), [ReasonKind::Behind]);
}

#[test]
fn a_queued_merge_tells_which_blocks_a_folded_part_had() {
    let (own, mut peer) =
        (holding(&[("all_1_5_1", 1)], false), holding(&[("all_1_1_0", 1), ("all_5_5_0", 1)], false));
    assert_eq!(kinds(STOP, &shard(&[own.clone(), peer.clone()])), [ReasonKind::Behind]);
    let sources = peer.parts.iter().map(|part| part.name.clone()).collect();
    peer.queue.push(entry(1, Task::Merge { result: own.parts[0].name.clone(), sources }));
    assert_eq!(kinds(STOP, &shard(&[own, peer])), []);
}

#[test]
fn only_what_was_written_before_the_call_counts() {
    let mut evidence = shard(&[plain(&[("all_1_1_0", 1)]), plain(&[])]);
    assert_eq!(kinds(STOP, &evidence), [ReasonKind::Behind]);
    let copies = &mut evidence.shards[0].copies;
    copies[0].latest = plain(&[("all_1_1_0", 1), ("all_2_2_0", 1)]);
    copies[1].latest = plain(&[("all_1_1_0", 1)]);
    copies[1].latest.queue.push(entry(2, Task::Fetch(part_name("all_2_2_0").unwrap())));
    assert_eq!(kinds(STOP, &evidence), []);
}

#[test]
fn a_part_that_was_dropped_is_not_awaited_unless_its_table_is_restarting() {
    let mut evidence = shard(&[plain(&[("all_1_1_0", 1)]), plain(&[])]);
    evidence.shards[0].copies[0].latest = plain(&[]);
    assert_eq!(kinds(DROP, &evidence), []);
    evidence.shards[0].copies[0].is_writable = false;
    assert_eq!(kinds(DROP, &evidence), [ReasonKind::Behind]);
}

#[test]
fn stopping_needs_one_complete_peer_and_dropping_only_a_home_for_each_part() {
    let (first, second) = (("all_1_1_0", 1), ("all_2_2_0", 1));
    let evidence = shard(&[plain(&[first, second]), plain(&[first]), plain(&[second])]);
    assert_eq!([kinds(STOP, &evidence), kinds(DROP, &evidence)], [vec![ReasonKind::Behind], vec![]]);
}

#[test]
fn a_peer_that_is_not_seen_is_never_a_yes() {
    let mut evidence = shard(&[plain(&[("all_1_1_0", 1)])]);
    assert_eq!(kinds(STOP, &evidence), [ReasonKind::LastReplica]);
    register(&mut evidence, &[(true, false), (true, false)]);
    assert_eq!(answer(STOP, &evidence).answer.exit_code(), 3, "an active replica on an unwatched server");
    register(&mut evidence, &[(true, false), (false, false)]);
    assert_eq!(kinds(DROP, &evidence), [ReasonKind::NoWritablePeer]);
}

#[test]
fn a_silent_server_of_another_shard_is_in_nobodys_way() {
    let mut evidence = shard(&[plain(&[]), plain(&[])]);
    evidence.unread.insert("ch3:8123".to_owned(), Unread::Failed(Failure::new(Cause::Timeout, "silent")));
    assert_eq!(kinds(STOP, &evidence), []);
    evidence.unread.insert("ch1:8123".to_owned(), Unread::Loading);
    assert_eq!(
        [kinds(STOP, &evidence), kinds(Gate::Wait, &evidence)],
        [[ReasonKind::Unseen], [ReasonKind::Loading]]
    );
}

#[test]
fn insert_quorum_counts_the_replicas_that_are_left() {
    for (replicas, quorum, is_open) in [
        (2, InsertQuorum::Majority, false),
        (3, InsertQuorum::Majority, true),
        (3, InsertQuorum::Replicas(2), true),
        (3, InsertQuorum::Replicas(3), false),
    ] {
        let mut evidence = shard(&vec![plain(&[]); replicas]);
        evidence.shards[0].insert_quorums.insert(quorum);
        assert_eq!(kinds(STOP, &evidence).is_empty(), is_open, "{replicas} replicas, {quorum:?}");
    }
}

#[test]
fn downtime_is_the_headroom_at_the_present_pace() {
    let mut evidence = shard(&[plain(&[]), plain(&[])]);
    assert_eq!(answer(STOP, &evidence).downtime.unwrap().seconds, None);
    evidence.shards[0].copies[1].log_entries_per_second = 2.0;
    assert_eq!(answer(STOP, &evidence).downtime.unwrap().seconds, Some(500));
}

/// The first member is on the named server's host.
fn with_members(roles: &[&str]) -> GateEvidence {
    let member = |(index, role): (usize, &&str)| Member {
        ensemble: "default".to_owned(),
        name: format!("ch{}:2181", index + 1),
        beside: vec![format!("ch{}:8123", index + 1)],
        answer: Some(match *role {
            "down" => Err(Failure::new(Cause::Unreachable, "refused")),
            "mute" => Ok(Answer::Forbidden),
            role => Ok(Answer::Serving(Stats { role: role.to_owned(), ..Stats::default() })),
        }),
    };
    GateEvidence {
        members: roles.iter().enumerate().map(member).collect(),
        ..shard(&[plain(&[]), plain(&[])])
    }
}

#[test]
fn a_member_on_the_servers_host_stops_with_it() {
    for (roles, code) in [
        (["leader", "follower", "follower"], 0),
        (["down", "follower", "leader"], 0),
        (["leader", "follower", "down"], 2),
        (["leader", "follower", "observer"], 2),
        (["leader", "follower", "mute"], 3),
    ] {
        assert_eq!(answer(STOP, &with_members(&roles)).answer.exit_code(), code, "{roles:?}");
    }
}

#[test]
fn a_host_that_stays_up_keeps_its_member_unless_that_is_embedded() {
    let question = Question { host_stays_up: true, ..Question::new(STOP, &[]) };
    let mut evidence = with_members(&["standalone"]);
    assert_eq!(judge("lab", &question, &evidence).answer.exit_code(), 0);
    evidence.embedded_keepers.insert("ch1:8123".to_owned());
    assert_eq!(judge("lab", &question, &evidence).answer.exit_code(), 2);
    evidence.members.clear();
    assert_eq!(judge("lab", &question, &evidence).answer.exit_code(), 3);
}
