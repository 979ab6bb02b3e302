//! Replicas that differ: gaps, merges across them, and parts with two versions.

use std::fs;
use std::sync::atomic::{AtomicBool, Ordering};

use serde_json::Value;
use xtask::Version::{V24_8, V25_8};
use xtask::{Cluster, Operator, Reading, carry_out, wait_for};

use super::engines::{Engine, Engines, Table};

/// OPTIMIZE still merges.
const NO_MERGES: &str = "max_replicated_merges_in_queue = 0";

/// `holder` gets one more part in `partition`, and somebody deletes the others' queue entries for it.
fn insert_on_one(engines: &mut Engines<'_>, holder: usize, partition: u64) {
    behind_their_backs(engines, holder, 1, |engines| engines.insert(holder, partition, 1));
}

fn behind_their_backs(
    engines: &mut Engines<'_>,
    holder: usize,
    entries: usize,
    write: impl FnOnce(&mut Engines<'_>),
) {
    let cluster = engines.cluster;
    let others = || (0..cluster.servers.len()).filter(|&server| server != holder);
    engines.sync();
    for server in others() {
        engines.sql(server, "SYSTEM STOP REPLICATION QUEUES @");
    }
    write(engines);
    for server in others() {
        for table in &engines.tables {
            let queue = format!("{}/replicas/{}/queue", table.path, cluster.servers[server].replica);
            wait_for("the entries", || cluster.zk().children(&queue).len() == entries);
            cluster
                .zk()
                .children(&queue)
                .iter()
                .for_each(|entry| cluster.zk().delete(&format!("{queue}/{entry}")));
        }
        engines.sql(server, "SYSTEM RESTART REPLICA @");
    }
    engines.sync();
}

/// Partition 0 has three parts, and the second is only on the first server.
fn with_gap(mut engines: Engines<'_>) -> Engines<'_> {
    engines.insert(0, 0, 1);
    insert_on_one(&mut engines, 0, 0);
    engines.insert(0, 0, 1);
    engines.sync();
    engines
}

/// The second server merges across the gap, while the first has its merges stopped.
fn merge_across(engines: &Engines<'_>) {
    engines.sql(0, "SYSTEM STOP MERGES @");
    engines.sql(1, "OPTIMIZE TABLE @ PARTITION 0 SETTINGS alter_sync = 1");
    for table in &engines.tables {
        let queue = format!("FROM system.replication_queue WHERE table = '{}'", table.name);
        engines.cluster.wait_until(0, &format!("SELECT count() {queue} AND num_postponed > 0"));
    }
}

fn in_replicated_database(cluster: &Cluster) -> Engines<'_> {
    cluster
        .sql_everywhere("CREATE DATABASE r ENGINE = Replicated('/clickhouse/databases/r', '1', '{replica}')");
    let create = |(engine, name): (Engine, &str)| {
        let clause = engine.clause(None);
        cluster.sql(0, &format!("CREATE TABLE r.{name} (a UInt64, n UInt64) {clause} SETTINGS {NO_MERGES}"));
        Table::existing(cluster, engine, "r", name)
    };
    Engines::over(cluster, Engine::USUAL.into_iter().zip(["t", "u", "w"]).map(create).collect())
}

/// Merges work again, and destroy nothing.
#[track_caller]
fn assert_whole(engines: &mut Engines<'_>) {
    engines.assert_rows();
    engines.sql(1, "OPTIMIZE TABLE @ PARTITION 0 FINAL SETTINGS alter_sync = 2");
    engines.assert_recovered();
}

#[track_caller]
fn assert_nothing_is_left(cluster: &Cluster, operator: &Operator) {
    operator.expect_quiet();
    for server in &cluster.servers {
        assert_eq!(server.sql("SELECT groupArray(name) FROM system.detached_parts"), "[]");
    }
}

fn decisions(operator: &Operator, table: &str) -> Vec<Value> {
    let mut steps = operator.explain(table)["shards"][0]["steps"].as_array().unwrap().clone();
    steps.retain(|step| step["kind"] == "confirm");
    steps
}

#[test]
fn gaps_are_filled_and_merges_across_them_lose_nothing() {
    let cluster = Cluster::start(&[V25_8; 2]);
    let operator = Operator::new(crate::binary(), &cluster, Reading::Direct);
    let mut both_sides = with_gap(in_replicated_database(&cluster));
    insert_on_one(&mut both_sides, 1, 0);

    // The holder has merged the missing part with one that the other has.
    let mut covering = Engines::create(&cluster, "covering", NO_MERGES);
    covering.insert(0, 0, 1);
    behind_their_backs(&mut covering, 0, 2, |engines| {
        engines.insert(0, 0, 1);
        engines.sql(0, "OPTIMIZE TABLE @ PARTITION 0 SETTINGS alter_sync = 1");
    });
    let mut crossed = with_gap(Engines::create(&cluster, "crossed", NO_MERGES));
    merge_across(&crossed);

    operator.repairs(&[]);
    [&mut both_sides, &mut covering, &mut crossed].into_iter().for_each(assert_whole);
    assert_nothing_is_left(&cluster, &operator);
}

#[test]
#[ignore = "slow tier"]
fn three_replicas_are_mended_though_the_executor_is_killed() {
    let cluster = Cluster::start(&[V25_8; 3]);
    let operator = Operator::new(crate::binary(), &cluster, Reading::Direct);
    let mut engines = with_gap(Engines::of(&cluster, &[Engine::Summing], "t", NO_MERGES));
    engines.insert(0, 1, 1);
    insert_on_one(&mut engines, 2, 1);
    merge_across(&engines);
    assert!(operator.repairs_though_killed(&[]) > 20);
    assert_whole(&mut engines);
    assert_nothing_is_left(&cluster, &operator);
}

#[test]
#[ignore = "slow tier"]
fn a_script_brings_back_rows_that_every_replica_has_covered() {
    let cluster = Cluster::start(&[V24_8; 2]);
    let operator = Operator::new(crate::binary(), &cluster, Reading::Direct);
    let mut engines = with_gap(Engines::create(&cluster, "t", NO_MERGES));
    engines.sql(1, "OPTIMIZE TABLE @ PARTITION 0 SETTINGS alter_sync = 2");
    engines.insert(0, 1, 1);
    insert_on_one(&mut engines, 1, 1);
    for table in &engines.tables {
        let name = format!("d.{}", table.name);
        carry_out(&cluster, &operator.explain(&name));
        assert_eq!(
            operator.explain(&name)["shards"][0]["healthy"],
            true,
            "the rows must come back only once"
        );
    }
    assert_whole(&mut engines);
}

#[test]
#[ignore = "slow tier"]
fn a_gap_is_filled_under_steady_inserts_and_default_merges() {
    let cluster = Cluster::start(&[V25_8; 2]);
    let operator = Operator::new(crate::binary(), &cluster, Reading::Direct);
    let mut engines = with_gap(Engines::create(&cluster, "t", ""));
    let (names, is_over) =
        (Vec::from_iter(engines.tables.iter().map(|table| table.name.clone())), AtomicBool::new(false));
    std::thread::scope(|scope| {
        let writer = scope.spawn(|| {
            for turn in (0..).take_while(|_| !is_over.load(Ordering::Relaxed)) {
                engines.insert(turn % 2, 0, 1);
            }
        });
        let repaired: Vec<_> = names.iter().map(|name| operator.repair(&[&format!("d.{name}")])).collect();
        is_over.store(true, Ordering::Relaxed);
        writer.join().unwrap();
        repaired.iter().for_each(|repaired| assert_eq!(repaired.code, 0, "{}", repaired.output));
    });
    engines.sync();
    assert_whole(&mut engines);
    assert_nothing_is_left(&cluster, &operator);
}

#[test]
#[ignore = "slow tier"]
fn a_person_decides_between_versions_and_on_the_order_of_rows() {
    let cluster = Cluster::start(&[V25_8; 2]);
    let operator = Operator::new(crate::binary(), &cluster, Reading::Direct);
    let mut ordered = with_gap(Engines::of(&cluster, &[Engine::ReplacingByOrder], "t", NO_MERGES));
    merge_across(&ordered);
    assert_eq!(operator.repair(&["d.t_ordered"]).code, 1);
    assert_eq!(cluster.sql(0, "SELECT count() FROM d.t_ordered"), "6");
    operator.repairs(&[
        "d.t_ordered",
        "--accept",
        decisions(&operator, "d.t_ordered")[0]["id"].as_str().unwrap(),
    ]);
    // As the decision said, the second insert now counts as the newest.
    ordered.rows.rotate_left(4);
    ordered.assert_rows();

    let (mut engines, mut other) =
        (Engines::create(&cluster, "t", NO_MERGES), Engines::create(&cluster, "o", NO_MERGES));
    engines.insert(0, 0, 2);
    other.insert_rows(1, &[(0, 70), (2, 70)]);
    engines.sync();
    for (table, other) in engines.tables.iter().zip(&other.tables) {
        let path = |name: &str| {
            cluster.sql(
                1,
                &format!("SELECT path FROM system.parts WHERE table = '{name}' AND name LIKE '0_0_0_%'"),
            )
        };
        let (own, foreign) = (path(&table.name), path(&other.name));
        cluster.sql(1, &format!("DETACH TABLE {} SYNC", table.quoted()));
        for file in fs::read_dir(foreign).unwrap().map(Result::unwrap) {
            let target = format!("{own}/{}", file.file_name().to_string_lossy());
            fs::remove_file(&target).unwrap();
            fs::copy(file.path(), target).unwrap();
        }
        cluster.sql(1, &format!("ATTACH TABLE {}", table.quoted()));
    }
    engines.sync();
    let sides: Vec<_> =
        engines.tables.iter().map(|table| decisions(&operator, &format!("d.{}", table.name))).collect();
    assert!(sides.iter().all(|sides| sides.len() == 2), "{sides:#?}");
    operator.repairs(&Vec::from_iter(
        sides.iter().flat_map(|sides| ["--accept", sides[0]["id"].as_str().unwrap()]),
    ));
    assert_whole(&mut engines);
    assert_eq!(cluster.sql(1, "SELECT count() FROM system.detached_parts WHERE name LIKE '0_0_0_%'"), "3");
    operator.expect_quiet();
}
