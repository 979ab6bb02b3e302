//! One comparison of real parts, beside a query that reads the same columns and does nothing with them.
//!
//! Inserting so many parts would take most of the run, so each table's one part is linked under other names,
//! which ClickHouse loads like any others.

use std::fs;
use std::path::{Path, PathBuf};
use std::thread;
use std::time::Instant;

use serde_json::json;
use xtask::{Cluster, Daemon, Operator, Reading, Server, Version, wait_for_ok, wait_for_value};

use super::observe::{has_verified, poll_seconds};
use super::results::{Results, Target, Unit};
use super::{LIFTED_BUDGET, QUIET, median};

const TABLES: usize = 20;
const PARTS: usize = 20_000;
const RUNS: usize = 9;
const BARE_GROUP_BY: &str = "SELECT database, table, \
    sum(cityHash64(name, rows, uncompressed_hash_of_compressed_files)) \
    FROM system.parts WHERE active GROUP BY database, table";

pub fn run(binary: &Path, results: &mut Results) {
    let cluster = Cluster::start(&[Version::V25_8; 2]);
    for number in 0..TABLES {
        fill(&cluster, &format!("t{number}"));
    }
    for server in 0..cluster.servers.len() {
        cluster.wait_until(server, "SELECT max(is_readonly) = 0 FROM system.replicas");
        cluster.wait_until(server, &format!("SELECT count() = {PARTS} FROM system.parts WHERE active"));
    }

    let mut operator = Operator::new(binary, &cluster, Reading::Direct);
    // Polls then come as often as comparisons are due, so that each poll's duration is that of a comparison.
    operator.config["interval"] = json!("4s");
    operator.cluster_config()["verify"]["interval"] = json!("2s");
    operator.cluster_config()["zookeeper"]["max_reads_per_second"] = json!(LIFTED_BUDGET);
    // The baseline is taken before and after, to share any drift, and never competes with the daemon.
    let mut bare: Vec<f64> = (0..RUNS).map(|_| bare_millis(&cluster)).collect();
    let daemon = operator.start_daemon();
    wait_for_ok("the first comparison of every table", || has_verified(&daemon, TABLES));
    let ours = median((0..RUNS).map(|_| next_comparison_millis(&daemon)));
    has_verified(&daemon, TABLES).expect("the comparison went wrong while it was measured");
    daemon.stop();
    bare.extend((0..RUNS).map(|_| bare_millis(&cluster)));
    results.compare(
        &format!("One comparison of {PARTS} parts on each of two replicas"),
        Unit::Milliseconds,
        ours,
        (median(bare), "bare `GROUP BY`"),
        Target::Times(2.0),
    );
}

fn fill(cluster: &Cluster, table: &str) {
    cluster.create_table(table, &format!("{QUIET}, max_bytes_to_merge_at_max_space_in_pool = 1"));
    cluster.sql(0, &format!("INSERT INTO d.{table} VALUES (2, 'x')"));
    cluster.sync(table);
    let names: Vec<String> = (1..PARTS / TABLES).map(|block| format!("0_{block}_{block}_0")).collect();
    for server in 0..cluster.servers.len() {
        let path = format!("SELECT path FROM system.parts WHERE active AND table = '{table}'");
        let part = PathBuf::from(cluster.sql(server, &path));
        cluster.sql(server, &format!("DETACH TABLE d.{table} SYNC"));
        names.iter().for_each(|name| link_part(&part, &part.with_file_name(name)));
        let replica = cluster.replica_path(server, table);
        cluster.zk().create_many(&Vec::from_iter(names.iter().map(|name| format!("{replica}/parts/{name}"))));
        cluster.sql(server, &format!("ATTACH TABLE d.{table}"));
    }
}

fn link_part(part: &Path, copy: &Path) {
    fs::create_dir(copy).expect("cannot make a part's directory");
    for file in fs::read_dir(part).expect("cannot list a part") {
        let name = file.expect("cannot list a part").file_name();
        fs::hard_link(part.join(&name), copy.join(&name)).expect("cannot link a part's file");
    }
}

/// Each poll leaves a new duration.
fn next_comparison_millis(daemon: &Daemon) -> f64 {
    let latest = || poll_seconds(daemon, "verification");
    let before = latest();
    median(wait_for_value("another comparison", || Some(latest()).filter(|now| *now != before))) * 1000.0
}

/// On both servers at once.
fn bare_millis(cluster: &Cluster) -> f64 {
    let ask = |server: &Server| assert_eq!(server.sql(BARE_GROUP_BY).lines().count(), TABLES, "tables");
    let start = Instant::now();
    thread::scope(|scope| {
        for server in &cluster.servers {
            scope.spawn(move || ask(server));
        }
    });
    start.elapsed().as_secs_f64() * 1000.0
}
