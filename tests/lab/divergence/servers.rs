//! Faults between servers: split brain, ON CLUSTER tasks and Replicated databases.

use serde_json::json;
use xtask::{Cluster, Operator, Reading, Version};

const SPLIT_BRAIN: &str = "ClickHouseSplitBrain";
const DDL_STUCK: &str = "ClickHouseDDLStuck";
const DATABASE_UNHEALTHY: &str = "ClickHouseDatabaseReplicaUnhealthy";

#[test]
fn replicas_that_never_meet_are_a_split_brain_and_separate_shards_are_not() {
    separate_shards_are_quiet();

    let cluster = Cluster::builder(&[Version::V25_8; 3]).own_ensemble(2).start();
    cluster.create_table_on(&[0, 1], "shared", "");
    cluster.create_table_on(&[0, 2], "ensembles", "");
    for server in 0..2 {
        cluster.sql(
            server,
            "CREATE TABLE d.paths (a UInt64) \
             ENGINE = ReplicatedMergeTree('/clickhouse/tables/{replica}/paths', '{replica}') ORDER BY a",
        );
        // Two tables, whose names differ only in a byte that is not UTF-8.
        for byte in ["FE", "FF"] {
            let engine = format!("ReplicatedMergeTree('/clickhouse/tables/{byte}', '{{replica}}')");
            cluster
                .sql(server, &format!("CREATE TABLE d.`t\\x{byte}` (a UInt64) ENGINE = {engine} ORDER BY a"));
        }
    }
    let operator = Operator::new(crate::binary(), &cluster, Reading::ThroughClickHouse);
    operator.expect(SPLIT_BRAIN, "different_paths", &[("database", "d"), ("table", "paths")]);
    let report = operator.expect(SPLIT_BRAIN, "different_ensembles", &[("table", "ensembles")]);
    assert_eq!(report.find_all(SPLIT_BRAIN, "", &[]).len(), 2, "false alarm: {report}");
}

fn separate_shards_are_quiet() {
    let cluster = Cluster::builder(&[Version::V25_8; 2]).shards(&[1, 2]).start();
    cluster.create_table("t", "");
    // The Altinity operator adds this entry, which calls every server a replica of one shard.
    let mut replicas = String::new();
    for server in &cluster.servers {
        replicas += &format!("<replica><host>127.0.0.1</host><port>{}</port></replica>", server.tcp_port);
    }
    let entry = format!("<all-replicated><shard>{replicas}</shard></all-replicated>");
    for (index, server) in cluster.servers.iter().enumerate() {
        server.write_config("operator", &format!("<remote_servers>{entry}</remote_servers>"));
        server.sql("SYSTEM RELOAD CONFIG");
        cluster.wait_until(index, "SELECT count() = 2 FROM system.clusters WHERE cluster = 'all-replicated'");
    }
    Operator::new(crate::binary(), &cluster, Reading::ThroughClickHouse).wait_quiet();
}

#[test]
fn a_stopped_server_holds_up_on_cluster_tasks_and_its_replicated_database() {
    let cluster = Cluster::start(&[Version::V25_8; 2]);
    cluster.create_table("t", "");
    cluster.sql_everywhere(
        "CREATE DATABASE shared ENGINE = Replicated('/clickhouse/databases/shared', '{shard}', '{replica}')",
    );
    cluster.sql(0, "CREATE DATABASE finished ON CLUSTER lab");
    cluster.wait_until(0, "SELECT max(now() - query_create_time) > 2 FROM system.distributed_ddl_queue");
    let mut operator = Operator::new(crate::binary(), &cluster, Reading::Direct);
    operator.rule(DDL_STUCK, json!({"threshold": "2s"}));
    operator.wait_quiet();

    cluster.stop_replica(1, "t");
    let report = operator.expect(DATABASE_UNHEALTHY, "", &[("database", "shared"), ("replica", "1|r2")]);
    assert_eq!(report.find_all(DATABASE_UNHEALTHY, "", &[]).len(), 1, "r1 is healthy: {report}");
    report.assert_absent(DDL_STUCK);

    cluster.sql(0, "CREATE DATABASE waiting ON CLUSTER lab SETTINGS distributed_ddl_task_timeout = 0");
    operator.expect(DDL_STUCK, "", &[]);

    cluster.restart(1);
    operator.wait_quiet();
}
