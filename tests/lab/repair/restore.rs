//! Replicas whose znodes are gone, half gone, or do not match their disk.

use xtask::Version::{V24_8, V25_8};
use xtask::{Cluster, Operator, Reading, wait_for};

use super::engines::{Engine, Engines, Table};

const NO_MERGES: &str = "max_replicated_merges_in_queue = 0";
const PATCHES: &str =
    "max_replicated_merges_in_queue = 0, enable_block_number_column = 1, enable_block_offset_column = 1";
const LIGHTWEIGHT: &str = "SETTINGS allow_experimental_lightweight_update = 1, lightweight_delete_mode = 'lightweight_update_force'";
const EVERY_ENGINE: [Engine; 4] =
    [Engine::Plain, Engine::Replacing, Engine::ReplacingByOrder, Engine::Summing];

fn filled<'a>(cluster: &'a Cluster, engines: &[Engine], prefix: &str, settings: &str) -> Engines<'a> {
    let mut tables = Engines::of(cluster, engines, prefix, settings);
    tables.insert(0, 0, 2);
    tables.insert(0, 1, 1);
    tables.sync();
    tables
}

/// The last part must stay the last, or it would lose to the equal ones.
fn insert_equal_parts(tables: &mut Engines<'_>) {
    (0..2).for_each(|_| tables.insert_rows(0, &[(100, 1)]));
    tables.insert_rows(0, &[(100, 2)]);
    tables.sync();
}

/// `change` gets each table's path while no replica runs.
fn while_detached(tables: &Engines<'_>, servers: &[usize], change: impl Fn(&str)) {
    servers.iter().for_each(|&server| tables.sql(server, "DETACH TABLE @ SYNC"));
    tables.tables.iter().for_each(|table| change(&table.path));
    servers.iter().for_each(|&server| tables.sql(server, "ATTACH TABLE @"));
}

/// `leaves` are relative to the table's path.
fn lose(tables: &Engines<'_>, servers: &[usize], leaves: &[&str]) {
    let zk = tables.cluster.zk();
    while_detached(tables, servers, |path| {
        leaves.iter().for_each(|leaf| zk.delete_recursively(&format!("{path}{leaf}")));
    });
}

fn forget_parts(tables: &Engines<'_>, servers: &[usize]) {
    let zk = tables.cluster.zk();
    while_detached(tables, servers, |path| {
        for server in servers {
            let parts = format!("{path}/replicas/r{}/parts", server + 1);
            zk.children(&parts).iter().for_each(|part| zk.delete_recursively(&format!("{parts}/{part}")));
        }
    });
}

/// With a column that no second INSERT would compute alike. ClickHouse has no such updates for Summing tables.
fn with_pending_updates<'a>(cluster: &'a Cluster, engines: &[Engine]) -> Engines<'a> {
    let mut tables = Engines::of(cluster, engines, "patched", PATCHES);
    tables
        .sql(0, "ALTER TABLE @ ADD COLUMN m String MATERIALIZED toString(rand64()) SETTINGS alter_sync = 2");
    tables.sync();
    // A restore would give the later parts these names.
    tables.sql(0, "INSERT INTO @ VALUES (998, 1)");
    tables.sql(0, "ALTER TABLE @ DROP PARTITION 0");
    tables.insert(0, 0, 3);
    tables.insert(0, 1, 1);
    tables.sql(0, &format!("UPDATE @ SET n = 50 WHERE a = 2 {LIGHTWEIGHT}"));
    tables.sql(0, &format!("DELETE FROM @ WHERE a = 4 {LIGHTWEIGHT}"));
    tables.rows.retain(|row| row.0 != 4);
    tables.rows.iter_mut().filter(|row| row.0 == 2).for_each(|row| row.1 = 50);
    tables.sync();
    tables
}

fn computed_values(tables: &Engines<'_>) -> Vec<String> {
    let read = |table: &Table| format!("SELECT m FROM {} WHERE a IN (2, 6) ORDER BY a", table.quoted());
    tables.tables.iter().map(|table| tables.cluster.sql(1, &read(table))).collect()
}

#[track_caller]
fn assert_nothing_is_left(cluster: &Cluster) {
    for server in &cluster.servers {
        assert_eq!(server.sql("SELECT table, name FROM system.detached_parts"), "");
        assert_eq!(server.sql("SELECT name FROM system.tables WHERE database = 'replwatch_rescue'"), "");
    }
}

#[test]
fn a_wipe_under_running_servers_keeps_every_row_and_sum() {
    let cluster = Cluster::start(&[V25_8; 2]);
    let operator = Operator::new(crate::binary(), &cluster, Reading::ThroughClickHouse);
    let mut lagging = filled(&cluster, &Engine::USUAL, "lagging", NO_MERGES);
    lagging.sql(0, "SYSTEM STOP FETCHES @");
    lagging.insert(1, 1, 1);
    let mut merged = filled(&cluster, &[Engine::Summing], "merged", "");
    merged.sql(0, "OPTIMIZE TABLE @ FINAL");
    merged.sync();
    let mut equal = filled(&cluster, &EVERY_ENGINE, "equal", NO_MERGES);
    insert_equal_parts(&mut equal);
    let mut patched = with_pending_updates(&cluster, &[Engine::Plain, Engine::ReplacingByOrder]);
    let computed = computed_values(&patched);
    let mut viewed = with_a_summing_view(&cluster);

    cluster.zk().delete_recursively("/clickhouse/tables");
    cluster.ensemble.kill();
    (0..2).for_each(|server| cluster.wait_until(server, "SELECT min(is_readonly) FROM system.replicas"));
    cluster.ensemble.revive();
    for server in &cluster.servers {
        wait_for("a session", || {
            server.try_sql("SELECT count() FROM system.zookeeper WHERE path = '/'").is_ok()
        });
    }
    operator.repairs(&[]);

    assert_eq!(computed_values(&patched), computed);
    for tables in [&mut lagging, &mut merged, &mut equal, &mut patched, &mut viewed] {
        tables.assert_recovered();
    }
    let sums = "SELECT sum(n) = (SELECT sum(n) FROM r.fed) FROM r.sums";
    (0..2).for_each(|server| cluster.wait_until(server, sums));
    assert_nothing_is_left(&cluster);
    operator.wait_quiet();
}

/// In a Replicated database, on default paths. The table and the view's inner table both have equal parts.
fn with_a_summing_view(cluster: &Cluster) -> Engines<'_> {
    cluster.sql_everywhere(
        "CREATE DATABASE r ENGINE = Replicated('/clickhouse/databases/r', 's1', '{replica}')",
    );
    cluster.sql_everywhere("SYSTEM SYNC DATABASE REPLICA r");
    let engine = |engine: Engine| format!("{} SETTINGS {NO_MERGES}", engine.clause(None));
    cluster.sql(0, &format!("CREATE TABLE r.fed (a UInt64, n UInt64) {}", engine(Engine::Plain)));
    cluster.sql(
        0,
        &format!("CREATE MATERIALIZED VIEW r.sums {} AS SELECT a, n FROM r.fed", engine(Engine::Summing)),
    );
    let mut tables = Engines::over(cluster, vec![Table::existing(cluster, Engine::Plain, "r", "fed")]);
    insert_equal_parts(&mut tables);
    tables
}

#[test]
fn znodes_that_are_in_the_way_are_removed_first() {
    let cluster = Cluster::start(&[V25_8; 2]);
    let operator = Operator::new(crate::binary(), &cluster, Reading::Direct);
    let mut faults = faults_of_znodes(&cluster, &Engine::USUAL);
    operator.repairs(&[]);
    faults.iter_mut().for_each(Engines::assert_recovered);
    operator.wait_quiet();
}

fn faults_of_znodes<'a>(cluster: &'a Cluster, engines: &[Engine]) -> Vec<Engines<'a>> {
    let mut faults = Vec::new();
    let mut add = |engines: &[Engine], prefix: &str, fault: &dyn Fn(&mut Engines<'a>)| {
        let mut tables = filled(cluster, engines, prefix, NO_MERGES);
        fault(&mut tables);
        faults.push(tables);
    };
    add(engines, "one_gone", &|tables| {
        insert_equal_parts(tables);
        lose(tables, &[1], &["/replicas/r2"]);
        tables.insert(0, 1, 1);
    });
    add(engines, "all_231", &|tables| forget_parts(tables, &[0, 1]));
    add(&[Engine::Replacing], "one_231", &|tables| forget_parts(tables, &[1]));
    add(&[Engine::Summing], "no_replica", &|tables| lose(tables, &[0, 1], &["/replicas/r1", "/replicas/r2"]));
    add(&[Engine::Replacing], "stump", &|tables| lose(tables, &[0, 1], &["/replicas"]));
    add(&[Engine::Plain], "half_gone", &|tables| {
        lose(tables, &[1], &["/replicas/r2/host", "/replicas/r2/parts"])
    });
    add(&[Engine::Summing], "empty_path", &|tables| {
        while_detached(tables, &[0, 1], |path| {
            cluster.zk().delete_recursively(path);
            cluster.zk().create(path, "");
        });
    });
    add(&[Engine::Plain], "namesake", &|tables| {
        tables.sql(0, "ALTER TABLE @ DETACH PARTITION 1");
        tables.rows.retain(|row| row.0 % 2 == 0);
        tables.sync();
        let home = cluster.sql(0, "SELECT data_paths[1] FROM system.tables WHERE name = 'namesake_plain'");
        let detached = |name: &str| format!("{home}/detached/{name}");
        std::fs::rename(detached("1_0_0_0"), detached("0_0_0_0")).expect("a detached part is renamed");
        lose(tables, &[0, 1], &[""]);
    });
    faults
}

#[test]
#[ignore = "slow tier"]
fn an_older_version_is_restored_too() {
    let cluster = Cluster::start(&[V24_8; 2]);
    let operator = Operator::new(crate::binary(), &cluster, Reading::Direct);
    let mut faults = faults_of_znodes(&cluster, &[Engine::Summing]);
    let mut equal = filled(&cluster, &Engine::USUAL, "equal", NO_MERGES);
    insert_equal_parts(&mut equal);
    lose(&equal, &[0, 1], &[""]);
    faults.push(equal);
    operator.repairs(&[]);
    faults.iter_mut().for_each(Engines::assert_recovered);
}

#[test]
#[ignore = "slow tier"]
fn the_only_replica_removes_its_own_znodes() {
    let cluster = Cluster::start(&[V25_8]);
    let mut tables = filled(&cluster, &Engine::USUAL, "alone", NO_MERGES);
    forget_parts(&tables, &[0]);
    Operator::new(crate::binary(), &cluster, Reading::ThroughClickHouse).repairs(&[]);
    tables.assert_recovered();
}

#[test]
#[ignore = "slow tier"]
fn the_longest_restore_survives_a_kill_at_every_step() {
    let cluster = Cluster::start(&[V25_8; 2]);
    let mut tables = with_pending_updates(&cluster, &[Engine::ReplacingByOrder]);
    (0..2).for_each(|_| tables.insert_rows(0, &[(101, 1)]));
    tables.sync();
    let computed = computed_values(&tables);
    lose(&tables, &[0, 1], &["/replicas/r1", "/replicas/r2"]);
    let kills = Operator::new(crate::binary(), &cluster, Reading::Direct).repairs_though_killed(&[]);
    assert!(kills > 40, "only {kills} kills");
    assert_eq!(computed_values(&tables), computed);
    tables.assert_recovered();
    assert_nothing_is_left(&cluster);
}
