//! Every replica is lost, and each has rows that the other lacks.

use std::path::Path;

use xtask::Version::V25_8;
use xtask::{Cluster, Operator, QUICK_CLEANUP, Reading, wait_for};

use super::engines::{Engine, Engines, Table};
use super::proofs::Checks;

/// A stopped replica is lost after three entries, and only OPTIMIZE merges.
fn settings() -> String {
    format!(
        "min_replicated_logs_to_keep = 1, max_replicated_logs_to_keep = 3, max_replicated_merges_in_queue = 0, \
         {QUICK_CLEANUP}"
    )
}

/// r1 is the fuller, and has merged two parts that r2 has not. Of the parts that only r2 has, r1 waits for one that is
/// older than its own, and the log has forgotten most of the others.
fn lose_all(tables: &mut Engines<'_>) {
    let cluster = tables.cluster;
    tables.insert(0, 0, 2);
    tables.sync();
    tables.sql(1, "SYSTEM STOP MERGES @");
    cluster.sql_everywhere("SYSTEM STOP FETCHES");
    tables.sql(0, "OPTIMIZE TABLE @ PARTITION 0");
    tables.insert(1, 1, 1);
    tables.insert(0, 1, 8);
    tables.sql(0, "SYSTEM SYNC REPLICA @ PULL");
    cluster.servers[0].stop();
    tables.insert(1, 0, 5);
    for table in &tables.tables {
        let flag = format!("{}/replicas/r1/is_lost", table.path);
        wait_for(&format!("{flag} to be 1"), || cluster.zk().get(&flag) == "1");
    }
    cluster.servers[1].stop();
    for table in &tables.tables {
        cluster.zk().set(&format!("{}/replicas/r2/is_lost", table.path), "1");
    }
    for server in 0..2 {
        cluster.restart(server);
        cluster.wait_until(server, "SELECT count() FROM system.errors WHERE code = 415");
        tables.sql(server, "SELECT count() FROM @");
    }
}

/// With the default path.
fn definition(engine: Engine) -> String {
    format!("(a UInt64, n UInt64) {} SETTINGS {}", engine.clause(None), settings())
}

fn in_a_replicated_database(cluster: &Cluster) -> Table {
    cluster.sql_everywhere(
        "CREATE DATABASE r ENGINE = Replicated('/clickhouse/databases/r', 's1', '{replica}')",
    );
    cluster.sql_everywhere("SYSTEM SYNC DATABASE REPLICA r");
    cluster.sql(0, &format!("CREATE TABLE r.t {}", definition(Engine::Replacing)));
    Table::existing(cluster, Engine::Replacing, "r", "t")
}

fn inside_a_view(cluster: &Cluster) -> Table {
    cluster.sql(0, "CREATE TABLE d.feed ON CLUSTER lab (a UInt64, n UInt64) ENGINE = Null");
    let view = format!("d.v ON CLUSTER lab {} AS SELECT a, n FROM d.feed", definition(Engine::Summing));
    cluster.sql(0, &format!("CREATE MATERIALIZED VIEW {view}"));
    let inner = cluster.sql(0, "SELECT table FROM system.replicas WHERE startsWith(table, '.inner')");
    Table::existing(cluster, Engine::Summing, "d", &inner)
}

#[track_caller]
fn assert_nothing_is_left(tables: &Engines<'_>, operator: &Operator) {
    for server in &tables.cluster.servers {
        assert_eq!(server.sql("SELECT name FROM system.detached_parts"), "", "on {}", server.replica);
        let data = server.sql("SELECT path FROM system.disks WHERE name = 'default'");
        assert!(!has_a_part(&Path::new(&data).join("shadow")), "{} has frozen parts", server.replica);
        // It is refused while merges are stopped.
        for table in &tables.tables {
            server.sql(&format!("OPTIMIZE TABLE {} PARTITION 0 FINAL", table.quoted()));
        }
    }
    tables.sync();
    tables.assert_rows();
    operator.wait_quiet();
}

fn has_a_part(directory: &Path) -> bool {
    let mut entries = std::fs::read_dir(directory).into_iter().flatten().flatten();
    entries.any(|entry| entry.file_name() == "checksums.txt" || has_a_part(&entry.path()))
}

#[test]
fn one_repair_brings_back_the_rows_of_both_sides_in_their_order() {
    let cluster = Cluster::start(&[V25_8; 2]);
    let engines = [Engine::Plain, Engine::Replacing, Engine::ReplacingByOrder, Engine::Summing];
    let mut tables = Engines::of(&cluster, &engines, "lost", &settings());
    tables.tables.extend([in_a_replicated_database(&cluster), inside_a_view(&cluster)]);
    lose_all(&mut tables);
    let operator = Operator::new(crate::binary(), &cluster, Reading::Direct);
    let checks = |table: &Table| {
        let plan = operator.explain(&table.quoted());
        (Checks::of(&cluster, &plan, "require"), Checks::of(&cluster, &plan, "prove"))
    };
    let checks: Vec<_> = tables.tables.iter().map(checks).collect();
    assert!(
        checks.iter().all(|(unchanged, proof)| unchanged.hold() && !proof.hold()),
        "r1 lacks the parts of r2"
    );

    operator.repairs(&[]);
    tables.assert_rows();
    (0..2).for_each(|server| tables.insert(server, 0, 1));
    tables.sync();
    assert_nothing_is_left(&tables, &operator);
    for (table, (unchanged, proof)) in tables.tables.iter().zip(&checks) {
        assert!(!unchanged.hold(), "r1 has new parts");
        proof.assert_teeth(table, 1, table.engine == Engine::Plain);
    }
}

#[test]
#[ignore = "slow tier"]
fn the_repair_of_lost_replicas_may_be_killed_at_every_step() {
    let cluster = Cluster::start(&[V25_8; 2]);
    let mut tables = Engines::of(&cluster, &[Engine::Plain, Engine::Summing], "lost", &settings());
    tables.tables.push(in_a_replicated_database(&cluster));
    lose_all(&mut tables);
    let operator = Operator::new(crate::binary(), &cluster, Reading::Direct);
    let kills = operator.repairs_though_killed(&[]);
    assert!(kills > 40, "only {kills} kills");
    tables.assert_recovered();
    assert_nothing_is_left(&tables, &operator);
}
