//! Continuous scans of busy tables.
//!
//! ClickHouse can really leak a lock when it is stopped, or when a part is dropped in mid-operation, so a
//! stale lock is not false by definition. ClickHouse itself is the judge: once every part is removed, a lock
//! that is still there was leaked, and one that has gone had an owner.

use std::collections::BTreeSet;
use std::thread;
use std::time::Duration;

use serde_json::json;
use xtask::{Cluster, Daemon, Operator};

use super::audit::{
    DISABLED, Finding, Listing, MERGE_LOCK_STUCK, MISSING, STALE, expect_only, lock_findings, operators,
};
use super::faults::{expect_planted_merge_lock_soon, plant_faults};
use super::tables::{holder, locks_under, start_cluster};
use super::workload::{self, SEED, STEPS, TABLES};

/// Shorter than the time between two scans.
const LOOK_EVERY: Duration = Duration::from_millis(150);

#[test]
#[ignore = "slow tier"]
fn churn_gives_no_false_finding_and_hides_no_planted_fault() {
    let cluster = start_cluster(2);
    workload::create_tables(&cluster);
    let mut witnesses = operators(&cluster).map(Witness::start);

    let mut locks_seen = BTreeSet::new();
    let refused = thread::scope(|scope| {
        let churn = scope.spawn(|| {
            let refused = workload::play(&cluster);
            workload::remove_every_part(&cluster);
            refused
        });
        while !churn.is_finished() {
            witnesses.iter_mut().for_each(Witness::look);
            locks_seen.extend(current_locks(&cluster).into_iter().map(|(_, lock)| lock));
            thread::sleep(LOOK_EVERY);
        }
        churn.join().expect("the workload runs to its end")
    });

    let leaks = current_locks(&cluster);
    for (table, lock) in &leaks {
        println!("ClickHouse leaked a lock of {table}: {lock}");
    }
    let false_findings: Vec<_> =
        witnesses.iter().flat_map(|witness| witness.false_findings(&leaks)).collect();
    let scans = witnesses.each_ref().map(|witness| witness.scan_times.len());
    println!(
        "churn with seed {SEED}: {STEPS} steps ({refused} refused), {} scans direct and {} through ClickHouse, \
         {} distinct locks, {} leaked by ClickHouse, {} false findings",
        scans[0],
        scans[1],
        locks_seen.len(),
        leaks.len(),
        false_findings.len(),
    );
    assert!(false_findings.is_empty(), "false findings: {false_findings:#?}");
    assert!(witnesses.iter().all(|witness| witness.saw_locks), "a daemon counted no lock in {scans:?} scans");

    leaks.iter().for_each(|(_, lock)| cluster.zk().delete(lock));
    for witness in &witnesses {
        witness.daemon.wait_polls("locks", 2);
        witness.daemon.wait_resolved(STALE, &[]);
    }
    let planted = plant_faults(&cluster);
    for Witness { daemon, .. } in &witnesses {
        expect_only(&planted.findings, || daemon.findings());
        daemon.wait_values(
            "clickhouse_zero_copy_stale_locks",
            &[("table", "leaky"), ("cause", "part_gone")],
            &[1.0],
        );
        daemon.wait_values("clickhouse_zero_copy_missing_locks", &[("table", "unlocked")], &[1.0]);
    }
}

/// The table and path of each lock in ZooKeeper.
fn current_locks(cluster: &Cluster) -> Vec<(&'static str, String)> {
    let locks_of = |table: &'static str| {
        locks_under(cluster, &cluster.lock_dir(table)).into_iter().map(move |lock| (table, lock))
    };
    TABLES.into_iter().flat_map(locks_of).collect()
}

/// A daemon, and all that it has ever reported.
struct Witness {
    operator: Operator,
    daemon: Daemon,
    findings: BTreeSet<Finding>,
    stale_paths: BTreeSet<String>,
    /// As the bits of each timestamp. Scans between two looks are missed, so their number is a lower bound.
    scan_times: BTreeSet<u64>,
    saw_locks: bool,
}

impl Witness {
    fn start(mut operator: Operator) -> Self {
        operator.cluster_config()["zero_copy"] = json!({"interval": "300ms", "grace": "5s"});
        operator.cluster_config()["zookeeper"]["max_reads_per_second"] = json!(5000);
        expect_planted_merge_lock_soon(&mut operator);
        let daemon = operator.start_daemon();
        daemon.wait_values("clickhouse_zero_copy_locks", &[("table", "remote")], &[4.0]);
        Self {
            operator,
            daemon,
            findings: BTreeSet::new(),
            stale_paths: BTreeSet::new(),
            scan_times: BTreeSet::new(),
            saw_locks: false,
        }
    }

    fn look(&mut self) {
        let findings = lock_findings(&self.daemon.findings());
        // A finding names only the table and the holder.
        if findings.iter().any(|finding| finding.alert == STALE) {
            self.stale_paths.extend(Listing::of(&self.operator).paths("stale"));
        }
        self.findings.extend(findings);

        let metrics = self.daemon.metrics();
        let scanned_at =
            metrics.values("replwatch_collector_last_success_timestamp_seconds", &[("collector", "locks")]);
        self.scan_times.extend(scanned_at.into_iter().map(f64::to_bits));
        // This table starts with no lock, so only a scan in mid-churn can count one.
        let counts = metrics.values("clickhouse_zero_copy_locks", &[("table", "tiered")]);
        self.saw_locks |= counts.iter().any(|&count| count > 0.0);
    }

    fn false_findings(&self, leaks: &[(&str, String)]) -> Vec<String> {
        let is_true = |finding: &Finding| {
            let has_leaked =
                |(table, lock): &(&str, String)| *table == finding.table && holder(lock) == finding.replica;
            finding.alert == STALE && leaks.iter().any(has_leaked)
        };
        let findings = self.findings.iter().filter(|finding| !is_true(finding));
        let paths = self.stale_paths.iter().filter(|path| leaks.iter().all(|(_, lock)| lock != *path));

        // The log also has the alerts that came and went between two looks.
        let log = self.daemon.log();
        let is_false = |line: &&str| {
            [MISSING, DISABLED, MERGE_LOCK_STUCK].iter().any(|&alert| line.contains(alert))
                || (line.contains(STALE) && leaks.is_empty())
        };
        let lines = log.lines().filter(|line| line.contains("firing")).filter(is_false);

        findings
            .map(|finding| format!("{finding:?}"))
            .chain(paths.cloned())
            .chain(lines.map(str::to_owned))
            .collect()
    }
}
