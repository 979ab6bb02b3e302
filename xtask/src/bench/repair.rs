//! `replwatch repair` after ZooKeeper is wiped, beside the loop that an operator would write instead.

use std::path::Path;
use std::time::{Instant, SystemTime};

use xtask::{Cluster, Operator, Reading, Version, wait_for};

use super::results::{Results, Target, Unit};

const TABLES: usize = 200;
const ROWS: usize = 1000;
/// A row that is lost, doubled or in the wrong table changes it.
const CHECKSUM: &str = "SELECT count(), sum(cityHash64(_table, a, b)) FROM merge('d', '^t')";

pub fn run(binary: &Path, results: &mut Results) {
    let bare = seconds_to_recover(restore_each_table);
    let mut last_step = 0.0;
    let exit = seconds_to_recover(|wiped| last_step = seconds_to_last_step(binary, wiped));
    let baseline = (bare, "bare loop of `SYSTEM RESTORE REPLICA`");
    for (end, seconds) in [("its last step", last_step), ("its exit, after a new diagnosis", exit)] {
        let work = format!("Repair of {TABLES} tables on two replicas after a wipe, until {end}");
        results.compare(&work, Unit::Seconds, seconds, baseline, Target::Times(2.0));
    }
}

/// Runs the command to its exit. Nothing is written to the journal after the last step.
fn seconds_to_last_step(binary: &Path, wiped: &Wiped) -> f64 {
    let (operator, start) = (Operator::new(binary, &wiped.cluster, Reading::Direct), SystemTime::now());
    operator.repairs(&[]);
    let [journal] = &operator.journals()[..] else { panic!("the repair has not kept one journal") };
    let written = journal.metadata().and_then(|file| file.modified()).expect("the journal's time");
    written.duration_since(start).expect("a steady clock").as_secs_f64()
}

struct Wiped {
    cluster: Cluster,
    /// As it was before the wipe.
    checksum: String,
}

/// Each way gets a cluster of its own, since the bare loop leaves parts in `detached/`.
fn seconds_to_recover(recover: impl FnOnce(&Wiped)) -> f64 {
    let wiped = Wiped::new();
    let start = Instant::now();
    recover(&wiped);
    let seconds = start.elapsed().as_secs_f64();
    let writable = "SELECT countIf(NOT is_readonly) FROM system.replicas";
    for server in &wiped.cluster.servers {
        assert_eq!(server.sql(writable), TABLES.to_string(), "writable tables on {}", server.replica);
        assert_eq!(server.sql(CHECKSUM), wiped.checksum, "the rows on {}", server.replica);
    }
    seconds
}

fn restore_each_table(Wiped { cluster, checksum }: &Wiped) {
    for server in &cluster.servers {
        for number in 0..TABLES {
            server.sql(&format!("SYSTEM RESTORE REPLICA d.t{number}"));
        }
    }
    // The second replica has no rows until it has attached or fetched them.
    wait_for("every row", || cluster.servers.iter().all(|server| server.sql(CHECKSUM) == *checksum));
}

impl Wiped {
    fn new() -> Self {
        let cluster = Cluster::start(&[Version::V25_8; 2]);
        for number in 0..TABLES {
            cluster.create_table(&format!("t{number}"), "");
            let rows = format!("SELECT number, toString(number * {number}) FROM numbers({ROWS})");
            cluster.sql(0, &format!("INSERT INTO d.t{number} {rows}"));
        }
        let checksum = cluster.sql(0, CHECKSUM);
        assert!(checksum.starts_with(&format!("{}\t", TABLES * ROWS)), "the rows written: {checksum}");
        wait_for("r2 to have every row", || cluster.sql(1, CHECKSUM) == checksum);
        for server in &cluster.servers {
            server.stop();
        }
        cluster.zk().delete_recursively("/clickhouse");
        for server in 0..cluster.servers.len() {
            cluster.restart(server);
            cluster
                .wait_until(server, &format!("SELECT countIf(is_readonly) = {TABLES} FROM system.replicas"));
            assert_eq!(cluster.sql(server, CHECKSUM), checksum, "the rows after the wipe");
        }
        Self { cluster, checksum }
    }
}
