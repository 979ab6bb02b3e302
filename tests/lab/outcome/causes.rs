//! Faults whose alert must name the right cause.

use std::time::Duration;

use serde_json::json;
use xtask::{Cluster, Operator, Reading, Version, wait_for_ok};

const STUCK: &str = "ClickHouseQueueStuck";
const READ_ONLY: &str = "ClickHouseReplicaReadOnly";
const DATABASE: &str = "ClickHouseDatabaseReplicaUnhealthy";
const UNAVAILABLE: &str = "ClickHouseKeeperUnavailable";

/// What r1 has, and r2 lacks.
const CREDENTIALS_AND_POLICY: &str = "\
    <interserver_http_credentials><user>a</user><password>b</password></interserver_http_credentials>\
    <storage_configuration><policies><fast><volumes><main><disk>default</disk></main></volumes></fast></policies>\
    </storage_configuration>";

#[test]
fn each_fault_gets_its_own_cause() {
    let cluster = Cluster::builder(&[Version::V25_8; 2])
        .session_timeout(Duration::from_secs(4))
        .server_xml(0, CREDENTIALS_AND_POLICY)
        .start();
    let mut operator = Operator::new(crate::binary(), &cluster, Reading::Direct);
    operator.rule(STUCK, json!({"threshold": "2s"}));
    operator.rule(DATABASE, json!({"threshold": "2s"}));
    a_wipe_heads_the_report(&cluster, &operator);

    take_a_peers_name(&cluster);
    hold_up_a_database(&cluster);
    cluster.create_table("denied", "");
    cluster.insert(0, "denied", 1);
    announce_a_wrong_host(&cluster);
    queue_intersecting_parts(&cluster);

    let faults = [
        (STUCK, "interserver_denied", ("table", "denied"), cluster.servers[0].label()),
        (STUCK, "interserver_unreachable", ("table", "far"), "announces 127.0.0.2:".to_owned()),
        (READ_ONLY, "intersecting_parts", ("table", "overlap"), "0_5_7_1".to_owned()),
        (READ_ONLY, "duplicate_name", ("table", "twin"), cluster.servers[0].label()),
        (DATABASE, "ddl_stuck", ("replica", "1|r2"), "/log/query-".to_owned()),
    ];
    let report = wait_for_ok("check to name every cause", || {
        let report = operator.check();
        for (alert, cause, label, words) in &faults {
            let summary = report.find(alert, cause, &[*label]).and_then(|found| found["summary"].as_str());
            if !summary.is_some_and(|summary| summary.contains(words.as_str())) {
                return Err(format!("no {cause} with {words} in {report}"));
            }
        }
        Ok(report)
    });
    report.assert_absent(UNAVAILABLE);
    assert_eq!(report.find_all(DATABASE, "", &[]).len(), 1, "r1 is not stuck: {report}");
}

fn a_wipe_heads_the_report(cluster: &Cluster, operator: &Operator) {
    let tables = ["first", "second"];
    for table in tables {
        let path = cluster.create_table(table, "");
        cluster.sql_everywhere(&format!("DETACH TABLE d.{table} SYNC"));
        cluster.zk().delete_recursively(&path);
        cluster.sql_everywhere(&format!("ATTACH TABLE d.{table}"));
    }
    let report = operator.expect(UNAVAILABLE, "wiped", &[]);
    assert_eq!(report.findings()[0]["cause"], "wiped", "{report}");
    assert_eq!(report.find_all(READ_ONLY, "metadata_missing", &[]).len(), 4, "{report}");
    for table in tables {
        cluster.sql_everywhere(&format!("DROP TABLE d.{table} SYNC"));
    }
}

fn hold_up_a_database(cluster: &Cluster) {
    cluster.sql_everywhere(
        "CREATE DATABASE r ENGINE = Replicated('/clickhouse/databases/r', '{shard}', '{replica}')",
    );
    cluster.sql_everywhere("SYSTEM SYNC DATABASE REPLICA r");
    cluster.sql(
        0,
        "CREATE TABLE r.u (a UInt64) ENGINE = ReplicatedMergeTree ORDER BY a SETTINGS storage_policy = 'fast', \
         distributed_ddl_task_timeout = 0",
    );
}

fn announce_a_wrong_host(cluster: &Cluster) {
    cluster.create_table("far", "");
    let host = format!("{}/host", cluster.replica_path(1, "far"));
    cluster.zk().set(&host, &cluster.zk().get(&host).replace("127.0.0.1", "127.0.0.2"));
    cluster.insert(1, "far", 1);
}

fn queue_intersecting_parts(cluster: &Cluster) {
    cluster.create_table("overlap", "");
    cluster.sql(1, "DETACH TABLE d.overlap SYNC");
    for (number, part) in ["0_5_7_1", "0_6_9_1"].into_iter().enumerate() {
        let entry = format!(
            "format version: 4\ncreate_time: 2020-01-01 00:00:00\nsource replica: r1\nblock_id: \nget\n{part}\n"
        );
        let queue = format!("{}/queue", cluster.replica_path(1, "overlap"));
        cluster.zk().create(&format!("{queue}/queue-000000900{number}"), &entry);
    }
    cluster.sql(1, "ATTACH TABLE d.overlap");
}

/// ATTACH refuses a name that is in use. A start does not, and waits three session timeouts for it.
fn take_a_peers_name(cluster: &Cluster) {
    cluster.create_table("twin", "");
    cluster.sql(1, "DETACH TABLE d.twin SYNC");
    let file = cluster.servers[1].dir().join("data/metadata/d/twin.sql");
    let definition = std::fs::read_to_string(&file).expect("the definition is read");
    std::fs::write(&file, definition.replace("{replica}", "r1")).expect("the definition is written");
    cluster.restart(1);
}
