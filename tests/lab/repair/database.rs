//! Replicated databases that have lost their znodes, or have a replica down.

use serde_json::Value;
use xtask::Version::{V24_8, V25_8};
use xtask::{Cluster, Operator, Reading, SHORT_LOG, carry_out, wait_for};

use super::engines::{Engine, Engines, Table};

const PATH: &str = "/clickhouse/databases/r";
const UNHEALTHY: &str = "ClickHouseDatabaseReplicaUnhealthy";
const NO_WAITING: &str = "SETTINGS distributed_ddl_task_timeout = 0";
const SCHEMA: &str =
    "SELECT database, name, engine, uuid FROM system.tables WHERE startsWith(database, 'r') ORDER BY ALL";

fn create_database(cluster: &Cluster) {
    cluster.sql_everywhere(&format!("CREATE DATABASE r ENGINE = Replicated('{PATH}', '1', '{{replica}}')"));
    cluster.sql_everywhere("SYSTEM SYNC DATABASE REPLICA r");
}

/// A table of each engine with the default path, a view with an inner table, and a Distributed table.
fn filled(cluster: &Cluster) -> Engines<'_> {
    create_database(cluster);
    let create = |(engine, name): (Engine, &str)| {
        cluster.sql(0, &format!("CREATE TABLE r.{name} (a UInt64, n UInt64) {}", engine.clause(None)));
        Table::existing(cluster, engine, "r", name)
    };
    let tables = Engine::USUAL.into_iter().zip(["t", "u", "w"]).map(create).collect();
    cluster
        .sql(0, &format!("CREATE MATERIALIZED VIEW r.v {} AS SELECT * FROM r.t", Engine::Plain.clause(None)));
    cluster.sql(0, "CREATE TABLE r.spread AS r.t ENGINE = Distributed(lab, r, t)");
    let inner = cluster.sql(0, "SELECT table FROM system.replicas WHERE startsWith(table, '.inner')");
    let inner = Table::existing(cluster, Engine::Plain, "r", &inner);
    let mut engines = Engines::over(cluster, tables);
    engines.insert(0, 0, 2);
    engines.insert(1, 1, 1);
    engines.sync();
    cluster.sql_everywhere(&format!("SYSTEM SYNC REPLICA {}", inner.quoted()));
    engines
}

#[track_caller]
fn assert_works(engines: &mut Engines<'_>, operator: &Operator, schema: &str) {
    let cluster = engines.cluster;
    engines.assert_recovered();
    cluster.sql(1, "ALTER TABLE r.t MODIFY COMMENT 'repaired'");
    for server in 0..2 {
        assert_eq!(cluster.sql(server, SCHEMA), schema);
        cluster.wait_until(
            server,
            "SELECT (SELECT sum(cityHash64(a, n)) FROM r.v) = sum(cityHash64(a, n)) FROM r.t",
        );
        assert_eq!(cluster.sql(server, "SELECT count() FROM system.tables WHERE comment = 'repaired'"), "1");
        assert_eq!(
            cluster.sql(server, "SELECT count() FROM system.databases WHERE name LIKE '%broken%'"),
            "0"
        );
    }
    operator.wait_quiet();
}

/// The server misses `statements`, and then finds its own znodes gone.
fn leave_behind(cluster: &Cluster, server: usize, statements: &[&str]) {
    cluster.sql(server, "DETACH DATABASE r SYNC");
    for statement in statements {
        cluster.sql(1 - server, &format!("{statement} {NO_WAITING}"));
    }
    cluster.zk().delete_recursively(&format!("{PATH}/replicas/1|r{}", server + 1));
    cluster.sql(server, "ATTACH DATABASE r");
}

fn entry(operator: &Operator) -> Value {
    let plan = operator.json(&["explain"]);
    let mut entries = plan["shards"].as_array().into_iter().flatten();
    entries
        .find(|entry| entry["stage"] == "database")
        .unwrap_or_else(|| panic!("no database in {plan:#}"))
        .clone()
}

#[test]
fn one_repair_undoes_a_wipe() {
    let cluster = Cluster::start(&[V25_8; 2]);
    let operator = Operator::new(crate::binary(), &cluster, Reading::ThroughClickHouse);
    let mut engines = filled(&cluster);
    let schema = cluster.sql(0, SCHEMA);
    cluster.servers.iter().for_each(|server| server.kill());
    cluster.zk().delete_recursively("/clickhouse");
    (0..2).for_each(|server| cluster.restart(server));
    operator.expect(UNHEALTHY, "metadata_missing", &[("replica", "1|r2")]);
    operator.repairs(&[]);
    assert_works(&mut engines, &operator, &schema);
}

#[test]
#[ignore = "slow tier"]
fn running_servers_take_the_newest_definitions_though_the_repair_is_killed() {
    let cluster = Cluster::start(&[V25_8; 2]);
    let operator = Operator::new(crate::binary(), &cluster, Reading::Direct);
    let mut engines = filled(&cluster);
    leave_behind(&cluster, 0, &["CREATE TABLE r.newer (a UInt64) ENGINE = ReplicatedMergeTree ORDER BY a"]);
    cluster.sql(1, "INSERT INTO r.newer VALUES (7)");
    let schema = cluster.sql(1, SCHEMA);
    cluster.zk().delete_recursively(PATH);
    operator.expect(UNHEALTHY, "metadata_missing", &[("replica", "1|r2")]);
    assert!(operator.repairs_though_killed(&[]) > 20);
    cluster.wait_until(0, "SELECT sum(a) = 7 FROM r.newer");
    assert_works(&mut engines, &operator, &schema);
}

#[test]
#[ignore = "slow tier"]
fn a_lost_replica_gives_up_nothing_without_a_decision() {
    let cluster = Cluster::start(&[V25_8; 2]);
    let operator = Operator::new(crate::binary(), &cluster, Reading::Direct);
    create_database(&cluster);
    cluster.sql(0, "CREATE TABLE r.t (a UInt64) ENGINE = ReplicatedMergeTree ORDER BY a");
    cluster.sql(0, "CREATE TABLE r.other (a UInt64) ENGINE = ReplicatedMergeTree ORDER BY a");
    cluster.sql(0, "CREATE TABLE r.own (a UInt64) ENGINE = MergeTree ORDER BY a");
    cluster.sql(1, "INSERT INTO r.own VALUES (7)");

    cluster
        .sql(0, "CREATE MATERIALIZED VIEW r.v ENGINE = ReplicatedMergeTree ORDER BY a AS SELECT a FROM r.t");
    cluster.sql(1, "INSERT INTO r.t VALUES (5)");

    // No system table shows this difference, for which ClickHouse would drop the view and its rows.
    let file = cluster.servers[1].dir().join("data/metadata/r/v.sql");
    let respelled =
        std::fs::read_to_string(&file).expect("the view is read").replace("SELECT a", "SELECT  a");
    std::fs::write(&file, &respelled).expect("the view is written");
    leave_behind(&cluster, 1, &["RENAME TABLE r.other TO r.renamed"]);
    for step in entry(&operator)["steps"].as_array().into_iter().flatten() {
        carry_out(&cluster, step);
        if step["sql"].as_str().is_some_and(|sql| sql.starts_with("SYSTEM RESTORE")) {
            cluster.wait_until(1, "SELECT count() FROM system.errors WHERE name = 'ATOMIC_RENAME_FAIL'");
            cluster.zk().set(&format!("{PATH}/metadata/v"), &respelled);
        }
    }
    assert_eq!(cluster.sql(1, "SELECT a FROM r.v"), "5");
    assert_eq!(cluster.sql(1, SCHEMA), cluster.sql(0, SCHEMA));

    leave_behind(&cluster, 1, &["DROP TABLE r.own"]);
    let plan = entry(&operator);
    let mut steps = plan["steps"].as_array().into_iter().flatten();
    let decision = steps.find(|step| step["kind"] == "confirm").and_then(|step| step["id"].as_str());
    let refused = operator.repair(&[]);
    assert_eq!(
        (refused.code, cluster.sql(1, "SELECT a FROM r.own")),
        (1, "7".to_owned()),
        "{}",
        refused.output
    );
    operator.repairs(&["--accept", decision.unwrap_or_else(|| panic!("no decision in {plan:#}"))]);
    assert_eq!(cluster.sql(1, "SELECT a FROM merge('r_broken_tables', '^own')"), "7");
    cluster.sql(1, "ALTER TABLE r.renamed ADD COLUMN b UInt8");
}

#[test]
#[ignore = "slow tier"]
fn no_step_waits_for_a_replica_that_is_down_and_an_old_server_gets_advice() {
    let cluster = Cluster::start(&[V24_8; 2]);
    let operator = Operator::new(crate::binary(), &cluster, Reading::Direct);
    create_database(&cluster);
    let engine = Engine::Plain.clause(None);
    cluster.sql(0, &format!("CREATE TABLE r.t (a UInt64, n UInt64) {engine} SETTINGS {SHORT_LOG}"));
    let mut engines = Engines::over(&cluster, vec![Table::existing(&cluster, Engine::Plain, "r", "t")]);
    engines.sql(0, "ALTER TABLE @ MODIFY SETTING max_replicated_merges_in_queue = 0");
    cluster.servers[1].stop();
    wait_for("r2 to be inactive", || !cluster.zk().exists(&format!("{PATH}/replicas/1|r2/active")));
    engines.insert(0, 0, 7);
    operator.expect("ClickHouseReplicaNearlyLost", "", &[("replica", "r2")]);
    assert!(entry(&operator)["diagnosis"].to_string().contains("distributed_ddl_task_timeout"));
    carry_out(&cluster, &operator.explain("r.t"));
    cluster
        .wait_until(0, "SELECT engine_full LIKE '%logs_to_keep = 100%' FROM system.tables WHERE name = 't'");

    cluster.zk().delete_recursively(&format!("{PATH}/replicas/1|r2"));
    cluster.restart(1);
    let plan = entry(&operator);
    assert!(plan["diagnosis"].to_string().contains("has no SYSTEM RESTORE DATABASE REPLICA"), "{plan:#}");
    assert!(plan["steps"].as_array().into_iter().flatten().all(|step| step["kind"] == "manual"), "{plan:#}");
}
