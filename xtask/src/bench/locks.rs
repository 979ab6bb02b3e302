//! The lock audit on a real ZooKeeper, beside two walks that list the same tree and do nothing with it.
//!
//! The locks belong to a registered replica whose server is not watched. The audit visits and counts each of
//! them, as it does a lock in use, and ClickHouse is spared 100,000 parts.

use std::path::Path;
use std::time::Instant;

use futures::{StreamExt, stream};
use serde_json::json;
use tokio::runtime::Runtime;
use xtask::{Cluster, Operator, Reading, Version, ZERO_COPY, wait_for_ok};
use zookeeper_client::Client;

use super::observe::{poll_seconds, shows};
use super::results::{Results, Target, Unit};
use super::{LIFTED_BUDGET, median};

const TABLES: usize = 10;
const LOCKS: usize = 100_000;
const RUNS: usize = 3;
/// Part, object and replica.
const LEVELS: usize = 3;
const PIPELINE_DEPTH: usize = 512;

pub fn run(binary: &Path, results: &mut Results) {
    let cluster = Cluster::builder(&[Version::V25_8; 2]).minio().start();
    let tables: Vec<String> = (0..TABLES).map(|number| format!("t{number}")).collect();
    for table in &tables {
        cluster.create_table(table, ZERO_COPY);
    }
    cluster.stop_replica(1, &tables[0]);
    let directories: Vec<String> = tables.iter().map(|table| plant_locks(&cluster, table)).collect();

    let mut operator = Operator::new(binary, &cluster, Reading::Direct);
    operator.config["interval"] = json!("15s");
    operator.cluster_config()["clickhouse"]["urls"] = json!([cluster.servers[0].url()]);
    operator.cluster_config()["zookeeper"]["max_reads_per_second"] = json!(LIFTED_BUDGET);

    let runtime = Runtime::new().expect("cannot start a runtime");
    let address = cluster.ensemble.members[0].address();
    let walk_seconds = |in_flight| runtime.block_on(walk(&address, &directories, in_flight));
    // The first walk warms ZooKeeper's JVM up. The others take turns with the audit, to share any drift.
    walk_seconds(PIPELINE_DEPTH);
    let (audits, pipelined): (Vec<f64>, Vec<f64>) =
        (0..RUNS).map(|_| (audit_seconds(&operator), walk_seconds(PIPELINE_DEPTH))).unzip();
    let (work, audit) = (format!("Audit of {LOCKS} locks, read budget lifted"), median(audits));
    results.compare(&work, Unit::Seconds, audit, (walk_seconds(1), "serial walk"), Target::Fraction(2));
    results.compare(
        &work,
        Unit::Seconds,
        audit,
        (median(pipelined), "bare pipelined walk"),
        Target::Times(1.5),
    );
}

/// Returns the table's lock directory.
fn plant_locks(cluster: &Cluster, table: &str) -> String {
    let directory = cluster.lock_dir(table);
    if !cluster.zk().exists(&directory) {
        cluster.zk().create(&directory, "");
    }
    let znodes_of = |number: usize| {
        let part = format!("{directory}/0_{number}_{number}_0");
        let object = format!("{part}/data_abc_{number:029}");
        let lock = format!("{object}/{}", cluster.servers[1].replica);
        [part, object, lock]
    };
    cluster.zk().create_many(&(0..LOCKS / TABLES).flat_map(znodes_of).collect::<Vec<_>>());
    directory
}

fn audit_seconds(operator: &Operator) -> f64 {
    let daemon = operator.start_daemon();
    wait_for_ok("the audit to count every lock", || {
        shows(&daemon, "clickhouse_zero_copy_locks", TABLES, LOCKS)
    });
    median(poll_seconds(&daemon, "locks"))
}

/// Returns how many seconds it took.
async fn walk(address: &str, directories: &[String], in_flight: usize) -> f64 {
    let client = &Client::connect(address).await.expect("cannot connect to ZooKeeper");
    let children = |path: String| async move {
        let names = client.list_children(&path).await.expect("cannot list a znode");
        stream::iter(names.into_iter().map(move |name| format!("{path}/{name}")))
    };
    let (mut paths, start) = (directories.to_vec(), Instant::now());
    for _ in 0..LEVELS {
        paths = stream::iter(paths).map(children).buffered(in_flight).flatten().collect().await;
    }
    assert_eq!(paths.len(), LOCKS, "locks that the walk found");
    start.elapsed().as_secs_f64()
}
