//! Continuous comparison of busy tables.
//!
//! Silence proves nothing unless comparisons came to verdicts meanwhile, so those are counted. The rows are the
//! judge: once the replicas have caught up they hold the same, so every finding until then was false.

mod gaps;
mod workload;

use std::collections::{BTreeMap, BTreeSet};
use std::thread;
use std::time::Duration;

use serde_json::json;
use xtask::{Cluster, Daemon, Operator, Reading, Version, wait_for_ok};

use self::gaps::{BUSY, GAPS, NO_ZNODE};
use self::workload::{SEED, STEPS, TABLES};

const DIVERGED: &str = "ClickHouseReplicasDiverged";
const LAST_VERIFIED: &str = "clickhouse_table_last_verified_timestamp_seconds";
/// Shorter than the time between two comparisons.
const LOOK_EVERY: Duration = Duration::from_millis(300);
const INSERT_EVERY: Duration = Duration::from_millis(50);
/// For each table, in mid-churn.
const FEWEST_VERDICTS: usize = 5;

#[test]
#[ignore = "slow tier"]
fn churn_gives_no_false_difference_and_hides_no_planted_gap() {
    println!("churn with seed {SEED}");
    let cluster = Cluster::start(&[Version::V25_8; 2]);
    workload::create_tables(&cluster);
    let mut witnesses = Reading::BOTH.map(|reading| Witness::start(&cluster, reading));

    let refused = thread::scope(|scope| {
        let churn = scope.spawn(|| workload::play(&cluster));
        while !churn.is_finished() {
            witnesses.iter_mut().for_each(Witness::look);
            thread::sleep(LOOK_EVERY);
        }
        churn.join().expect("the workload runs to its end")
    });
    println!("{STEPS} steps, {refused} refused");
    TABLES.iter().for_each(|table| wait_same_rows(&cluster, table));
    witnesses.iter().for_each(Witness::expect_verdicts_and_no_finding);

    gaps::create_tables(&cluster);
    thread::scope(|scope| {
        let search = scope.spawn(|| {
            gaps::plant(&cluster);
            witnesses.iter().for_each(Witness::expect_only_the_gaps);
        });
        for number in (0_u32..).take_while(|_| !search.is_finished()) {
            cluster.sql(0, &gaps::insert(BUSY, &format!("insert {number}"), 1));
            thread::sleep(INSERT_EVERY);
        }
        search.join().expect("every gap is found");
    });
}

/// TTL may still be at work.
fn wait_same_rows(cluster: &Cluster, table: &str) {
    wait_for_ok(&format!("ClickHouse to give both replicas of {table} the same rows"), || {
        let [first, second] = [0, 1].map(|server| cluster.checksum(server, table));
        if first == second { Ok(()) } else { Err(format!("{first} against {second}")) }
    });
}

/// A daemon, and all that it has reported in mid-churn.
struct Witness {
    reading: Reading,
    operator: Operator,
    daemon: Daemon,
    findings: BTreeSet<String>,
    /// By table, as the bits of each timestamp. Their number is a lower bound.
    verdict_times: BTreeMap<String, BTreeSet<u64>>,
}

impl Witness {
    fn start(cluster: &Cluster, reading: Reading) -> Self {
        let mut operator = Operator::new(crate::binary(), cluster, reading);
        operator.cluster_config()["verify"] = json!({"interval": "1s"});
        operator.cluster_config()["zookeeper"]["max_reads_per_second"] = json!(5000);
        let daemon = operator.start_daemon();
        Self { reading, operator, daemon, findings: BTreeSet::new(), verdict_times: BTreeMap::new() }
    }

    fn look(&mut self) {
        let report = self.daemon.findings();
        let findings = report.find_all(DIVERGED, "", &[]);
        self.findings.extend(findings.iter().map(|finding| finding["summary"].to_string()));
        let metrics = self.daemon.metrics();
        for sample in metrics.select(LAST_VERIFIED, &[]) {
            let times = self.verdict_times.entry(sample.label("table").to_owned()).or_default();
            times.insert(sample.value.to_bits());
        }
    }

    fn expect_verdicts_and_no_finding(&self) {
        let reading = self.reading;
        let verdicts = TABLES.map(|table| (table, self.verdict_times.get(table).map_or(0, BTreeSet::len)));
        println!("{reading:?}: verdicts {verdicts:?}");

        // The log also has the alerts that came and went between two looks.
        let log = self.daemon.log();
        let logged = log.lines().filter(|line| line.contains(DIVERGED) && line.contains("firing"));
        let false_findings: Vec<&str> = self.findings.iter().map(String::as_str).chain(logged).collect();
        assert!(false_findings.is_empty(), "{reading:?}: false findings: {false_findings:#?}");
        assert!(
            verdicts.iter().all(|&(_, count)| count >= FEWEST_VERDICTS),
            "{reading:?}: too few comparisons came to a verdict: {verdicts:?}"
        );
    }

    fn expect_only_the_gaps(&self) {
        let report = wait_for_ok(&format!("{:?} to find every gap", self.reading), || {
            let report = self.daemon.findings();
            let is_found = |table: &str, cause: &str| {
                let findings = report.find_all(DIVERGED, cause, &[("table", table)]);
                findings.iter().any(|finding| finding["state"] == "firing")
            };
            match GAPS.iter().find(|gap| gap.table != NO_ZNODE && !is_found(gap.table, gap.cause)) {
                Some(gap) => Err(format!("{} has no {}: {report}", gap.table, gap.cause)),
                None => Ok(report),
            }
        });
        let deep =
            self.operator.expect_with(&["--deep"], DIVERGED, "not_in_zookeeper", &[("table", NO_ZNODE)]);
        for finding in [&report, &deep].into_iter().flat_map(|report| report.find_all(DIVERGED, "", &[])) {
            let labels = &finding["labels"];
            let is_planted = GAPS.iter().any(|gap| {
                labels["table"] == gap.table && gap.replica.is_none_or(|replica| labels["replica"] == replica)
            });
            assert!(is_planted, "{:?}: false finding: {finding:#}", self.reading);
        }
    }
}
