//! ZooKeeper restored from a backup, under servers that keep running and servers that restart.

use std::process::Command;

use xtask::Version::V25_8;
use xtask::{Cluster, Operator, Reading};

use super::engines::{Engine, Engines, Table};

/// OPTIMIZE still merges. The replica starts however many of its rows ZooKeeper has forgotten.
const SETTINGS: &str = "max_replicated_merges_in_queue = 0, replicated_max_ratio_of_wrong_parts = 1";

/// The last table is in a Replicated database.
fn filled(cluster: &Cluster) -> Engines<'_> {
    let mut tables = Engines::create(cluster, "t", SETTINGS).tables;
    cluster
        .sql_everywhere("CREATE DATABASE r ENGINE = Replicated('/clickhouse/databases/r', '1', '{replica}')");
    let clause = Engine::Summing.clause(None);
    cluster.sql(0, &format!("CREATE TABLE r.t (a UInt64, n UInt64) {clause} SETTINGS {SETTINGS}"));
    tables.push(Table::existing(cluster, Engine::Summing, "r", "t"));
    let mut engines = Engines::over(cluster, tables);
    engines.insert(0, 0, 2);
    engines.sync();
    engines
}

/// A merge with parts that the backup has, equal parts, and a partition that the backup lacks.
fn write_after_the_backup(engines: &mut Engines<'_>) {
    engines.insert(0, 0, 1);
    engines.sync();
    for table in engines.tables.iter().filter(|table| table.database == "d") {
        engines
            .cluster
            .sql(0, &format!("OPTIMIZE TABLE {} PARTITION 0 SETTINGS alter_sync = 2", table.quoted()));
    }
    for server in 0..2 {
        engines.insert_rows(server, &[(100, 1)]);
    }
    engines.insert(1, 1, 1);
    engines.sync();
}

#[test]
fn parts_that_zookeeper_forgot_are_registered_again() {
    let cluster = Cluster::start(&[V25_8; 2]);
    let operator = Operator::new(crate::binary(), &cluster, Reading::Direct);
    let mut engines = filled(&cluster);
    cluster.ensemble.roll_back(|| write_after_the_backup(&mut engines));
    engines.sync();
    operator.repairs(&[]);
    engines.assert_recovered();
    engines.insert(1, 0, 4);
    engines.sql(0, "SYSTEM RESTART REPLICA @");
    engines.sync();
    engines.assert_rows();
    assert!(operator.check_with(&["--deep"]).is_quiet());
    assert_eq!(cluster.sql(0, "SELECT groupArray(name) FROM system.detached_parts"), "[]");
}

#[test]
#[ignore = "slow tier"]
fn ignored_parts_come_back_once_after_they_are_renamed() {
    let cluster = Cluster::start(&[V25_8; 2]);
    let operator = Operator::new(crate::binary(), &cluster, Reading::Direct);
    let mut engines = filled(&cluster);
    cluster.ensemble.roll_back(|| {
        write_after_the_backup(&mut engines);
        cluster.servers.iter().for_each(|server| server.kill());
    });
    (0..2).for_each(|server| cluster.restart(server));
    engines.sync();
    operator.expect("ClickHouseRowsDetached", "ignored", &[("table", "t_plain")]);
    assert_eq!(operator.repair(&[]).code, 1);
    for table in &engines.tables {
        let plan = operator.explain(&format!("{}.{}", table.database, table.name));
        let steps = plan["shards"][0]["steps"].as_array().unwrap();
        assert!(steps.iter().all(|step| step["kind"] == "manual"), "{plan:#}");
        for (_, command) in steps.iter().filter_map(|step| step["description"].as_str()?.split_once(": mv "))
        {
            assert!(Command::new("sh").args(["-c", &format!("mv {command}")]).status().unwrap().success());
        }
    }
    operator.expect("ClickHouseRowsDetached", "ignored", &[("table", "t_plain")]);
    operator.repairs(&[]);
    engines.assert_recovered();
    assert_eq!(cluster.sql(0, "SELECT count() FROM system.parts WHERE name LIKE '%777%'"), "0");
    operator.expect_quiet();
}
