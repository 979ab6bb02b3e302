//! One daemon for twenty clusters, of which one is huge. Each is a stand-in.

use std::thread;
use std::time::{Duration, Instant, UNIX_EPOCH};

use serde_json::{Value, json};
use xtask::{Daemon, Operator, wait_for_ok};

use super::observe::{family, values};
use super::results::{Results, Target, Unit};
use super::stand_in::{Shape, StandIn};
use super::trial::{INTERVAL, PAIR, Stage, config};

const SMALL_CLUSTERS: usize = 19;
const HUGE: Shape = Shape { replicas: 3, tables: 40_000, ..PAIR };
const HUGE_LABEL: (&str, &str) = ("clickhouse_cluster", "huge");
const EVALUATED: &str = "replwatch_cluster_last_evaluation_timestamp_seconds";
const BETWEEN_SCRAPES: Duration = Duration::from_millis(50);
const MOST_GAP: Target = Target::Absolute(1.25);

/// The longest of any small cluster, in intervals.
struct Gaps {
    /// From one evaluation until `/metrics` has the next.
    evaluations: f64,
    polls: f64,
}

pub fn run(stage: &Stage<'_>, results: &mut Results) {
    let small = Vec::from_iter((0..SMALL_CLUSTERS).map(|_| StandIn::start(&stage.original, PAIR)));
    let huge = StandIn::start(&stage.original, HUGE);
    let mut clusters: Vec<_> = small
        .iter()
        .enumerate()
        .map(|(index, cluster)| section(cluster, &format!("small-{index}")))
        .collect();
    let daemon = Operator::with_config(stage.binary, config(&clusters)).start_daemon();
    let small_replicas = SMALL_CLUSTERS * PAIR.servers() * PAIR.tables;
    wait_for_series(&daemon, "clickhouse_replica_lost", small_replicas);
    let alone = longest_gaps(&daemon, &small, INTERVAL * 5);

    // First, where it would hold up the most if clusters took turns.
    clusters.insert(0, section(&huge, HUGE_LABEL.1));
    daemon.reload(&config(&clusters));
    wait_for_series(&daemon, "clickhouse_replica_readonly", small_replicas + HUGE.servers() * HUGE.tables);
    let huge_evaluated_at = values(&daemon, EVALUATED, &[HUGE_LABEL]);
    let beside = longest_gaps(&daemon, &small, INTERVAL * 15);
    assert!(
        values(&daemon, EVALUATED, &[HUGE_LABEL]) > huge_evaluated_at,
        "the huge cluster was not evaluated"
    );
    wait_for_series(&daemon, "clickhouse_replica_readonly", small_replicas + HUGE.servers() * HUGE.tables);
    small.iter().chain([&huge]).for_each(StandIn::assert_understood);

    let work = format!("20 clusters, one with {} replicas (stand-in)", HUGE.servers() * HUGE.tables);
    for (what, gap, baseline) in
        [("evaluations", beside.evaluations, alone.evaluations), ("polls", beside.polls, alone.polls)]
    {
        let work = format!("{work}: the longest time between {what} of the other {SMALL_CLUSTERS}");
        results.compare(&work, Unit::Intervals, gap, (baseline, "without the huge one"), MOST_GAP);
    }
}

fn section(cluster: &StandIn, name: &str) -> Value {
    let mut section = cluster.config();
    section["name"] = json!(name);
    section
}

fn wait_for_series(daemon: &Daemon, name: &str, wanted: usize) {
    wait_for_ok(&format!("{wanted} series of {name}"), || match values(daemon, name, &[]).len() {
        series if series == wanted => Ok(()),
        series => Err(format!("there are {series}")),
    });
}

fn longest_gaps(daemon: &Daemon, small: &[StandIn], time: Duration) -> Gaps {
    let (start, mut oldest) = (Instant::now(), 0.0);
    while start.elapsed() < time {
        let mut times = family(daemon, EVALUATED).samples;
        let now = UNIX_EPOCH.elapsed().expect("the clock is set").as_secs_f64();
        times.retain(|time| time.label(HUGE_LABEL.0) != HUGE_LABEL.1);
        assert_eq!(times.len(), small.len(), "a cluster has no evaluation");
        oldest = times.iter().map(|time| now - time.value).fold(oldest, f64::max);
        thread::sleep(BETWEEN_SCRAPES);
    }
    let of_servers =
        |cluster: &StandIn| (0..PAIR.servers()).map(|at| cluster.longest_poll_gap(at, start)).max();
    let polls = small.iter().filter_map(of_servers).max().expect("there are small clusters");
    Gaps { evaluations: oldest / INTERVAL.as_secs_f64(), polls: polls.div_duration_f64(INTERVAL) }
}
