//! How long each gate takes at default settings, beside what an operator would run instead.

use std::path::Path;
use std::thread;
use std::time::{Duration, Instant};

use xtask::{Cluster, Fetch, HTTP, Operator, Reading, Version, wait_for_ok};

use super::median;
use super::observe::shows;
use super::results::{Results, Target, Unit};

const TABLES: usize = 1000;
const MOST_SECONDS: Target = Target::Absolute(5.0);
const HTTP_GATE: &str = "/api/v1/ok-to-stop?server=r1";
const RUNS: usize = 3;
const CREATING_THREADS: usize = 6;
/// Longer than the daemon's pause between two evaluations.
const REST: Duration = Duration::from_secs(2);

pub fn run(binary: &Path, results: &mut Results) {
    let cluster = filled_cluster();
    for (reading, wording) in
        [(Reading::Direct, "direct"), (Reading::ThroughClickHouse, "through ClickHouse")]
    {
        let mut operator = Operator::new(binary, &cluster, reading);
        operator.config.as_object_mut().expect("a configuration").retain(|key, _| key == "clusters");
        let baseline =
            (seconds(|| sync_each_table(&cluster)), "`SYSTEM SYNC REPLICA` of each table on the peer");
        let mut report = |gate: &str, figure| {
            let work = format!("{TABLES} tables, {wording}: {gate}");
            results.compare(&work, Unit::Seconds, figure, baseline, MOST_SECONDS);
        };
        for gate in ["ok-to-stop", "ok-to-drop", "wait"] {
            let figure = seconds(|| {
                let outcome = operator.run(&[gate, "r1"]);
                assert_eq!(outcome.code, 0, "{gate} did not say yes: {outcome}");
            });
            report(&format!("`{gate}`"), figure);
        }
        let daemon = operator.start_daemon();
        wait_for_ok("the daemon's first yes", || {
            shows(&daemon, "clickhouse_replica_readonly", TABLES * 2, 0)?;
            HTTP.get(format!("{}{HTTP_GATE}", daemon.url)).fetch_text()
        });
        report("`/api/v1/ok-to-stop`", seconds(|| drop(daemon.get(HTTP_GATE))));
        assert_sees_one_missing_part(&cluster, &operator);
    }
}

fn seconds(work: impl Fn()) -> f64 {
    median((0..RUNS).map(|_| {
        thread::sleep(REST);
        let start = Instant::now();
        work();
        start.elapsed().as_secs_f64()
    }))
}

fn sync_each_table(cluster: &Cluster) {
    for number in 0..TABLES {
        cluster.sql(1, &format!("SYSTEM SYNC REPLICA d.t{number} LIGHTWEIGHT"));
    }
}

/// A quick yes counts only if the same gate can say no.
fn assert_sees_one_missing_part(cluster: &Cluster, operator: &Operator) {
    let table = format!("t{}", TABLES - 1);
    cluster.sql(1, &format!("SYSTEM STOP FETCHES d.{table}"));
    cluster.insert(0, &table, 1);
    let answer = operator.json(&["ok-to-stop", "r1"]);
    assert_eq!(answer["reasons"][0]["table"], table, "{answer}");
    cluster.sql(1, &format!("SYSTEM START FETCHES d.{table}"));
    cluster.sync(&table);
}

fn filled_cluster() -> Cluster {
    let cluster = Cluster::builder(&[Version::V25_8; 2])
        .session_timeout(Duration::from_secs(60))
        .users_xml("<profiles><default><fsync_metadata>0</fsync_metadata></default></profiles>")
        .start();
    let fill = |number: usize| {
        let path = cluster.table_path(0, &format!("t{number}"));
        cluster.sql_everywhere(&format!(
            "CREATE TABLE d.t{number} (a UInt64, b String) ENGINE = ReplicatedMergeTree('{path}', '{{replica}}') \
             ORDER BY a"
        ));
        cluster.insert(0, &format!("t{number}"), 1);
    };
    thread::scope(|scope| {
        for first in 0..CREATING_THREADS {
            scope.spawn(move || (first..TABLES).step_by(CREATING_THREADS).for_each(fill));
        }
    });
    cluster.wait_until(
        1,
        &format!("SELECT count() = {TABLES} FROM system.parts WHERE database = 'd' AND active"),
    );
    cluster
}
