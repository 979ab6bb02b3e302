//! The limits that only a stand-in reaches, each passed while the kernel caps the daemon's memory and CPU time.

use std::process::Command;

use xtask::{tools, wait_for_ok};

use super::observe::{peak_megabytes, values};
use super::results::{Results, Unit};
use super::stand_in::{Defect, Shape};
use super::trial::{PAIR, Stage, Trial};

const MOST_MEGABYTES: u32 = 2000;
const MOST_CPU_SECONDS: u32 = 120;

pub fn run(stage: &Stage<'_>, results: &mut Results) {
    let crowded = Shape { replicas: 6, tables: 50_000, ..PAIR };
    let read_only = Shape { replicas: 3, tables: 40_000, defect: Defect::ReadOnly, ..PAIR };
    let leaking = Shape { parts: 15_000, defect: Defect::PartsGone, ..PAIR };
    for (work, shape, target, message) in [
        ("300000 replicas, past the limit on series", crowded, "metrics", "series: it may have"),
        ("120000 read-only replicas, past the limit on findings", read_only, "findings", "are left out"),
        ("300000 locks with no part, past the limit on locks", leaking, "default", "no part explains"),
    ] {
        let trial = Trial::spawn(stage, shape);
        cap(&trial);
        wait_for_ok(&format!("{work}: ReplwatchBlind"), || says_it_is_blind(&trial, target, message));
        let work = format!("{work} (stand-in): peak memory until `ReplwatchBlind` says so");
        results.without_baseline(
            &work,
            Unit::Megabytes,
            peak_megabytes(&trial.daemon),
            MOST_MEGABYTES.into(),
        );
    }
}

fn cap(trial: &Trial) {
    let mut command = Command::new(tools::require("prlimit", "util-linux"));
    command.arg(format!("--pid={}", trial.daemon.pid()));
    command.args([format!("--data={MOST_MEGABYTES}000000"), format!("--cpu={MOST_CPU_SECONDS}")]);
    assert!(command.status().expect("cannot run prlimit").success(), "the daemon could not be capped");
}

fn says_it_is_blind(trial: &Trial, target: &str, message: &str) -> Result<(), String> {
    trial.cluster.assert_understood();
    // The findings are asked for only then, since they are large.
    if values(&trial.daemon, "replwatch_alert", &[("alert", "ReplwatchBlind"), ("target", target)]).is_empty()
    {
        return Err("/metrics has no such alert".to_owned());
    }
    let report = trial.daemon.findings();
    let found = report.find("ReplwatchBlind", "limit", &[("target", target)]);
    let summary = found.map(|finding| finding["summary"].to_string()).unwrap_or_default();
    if summary.contains(message) { Ok(()) } else { Err(format!("its summary is `{summary}`")) }
}
