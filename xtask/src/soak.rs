//! `cargo xtask soak`: the normal life of a busy cluster, in which nothing may grow and nobody may be paged.
//!
//! Restarts are graceful, since a crash can really leak a lock, and a page about that would be right.

use std::collections::BTreeSet;
use std::process::ExitCode;
use std::time::{Duration, Instant};

use serde_json::json;
use xtask::{
    Alertmanager, Cluster, Daemon, Metrics, Operator, QUICK_CLEANUP, Reading, Version, ZERO_COPY, tools,
    wait_for,
};

use crate::bench::{median, release_binary};

const HEARTBEAT: &str = "ReplwatchHeartbeat";
const TABLES: [&str; 2] = ["local", "shared"];
const ROUNDS_BETWEEN_RESTARTS: usize = 10;
/// However short the run, so that it has restarts, and medians to compare.
const MIN_ROUNDS: usize = 30;
/// A figure is flat if it grows by no more than this share, and its own `noise`.
const TOLERANCE: f64 = 0.05;

struct Figure {
    name: &'static str,
    noise: f64,
    read: fn(&Metrics) -> Option<f64>,
}

const FIGURES: [Figure; 4] = [
    Figure {
        name: "Memory (MB)",
        noise: 2.0,
        read: |metrics| Some(metrics.value("process_resident_memory_bytes", &[])? / 1e6),
    },
    Figure { name: "Descriptors", noise: 3.0, read: |metrics| metrics.value("process_open_fds", &[]) },
    Figure { name: "Tasks", noise: 3.0, read: |metrics| metrics.value("replwatch_tasks", &[]) },
    Figure { name: "Series", noise: 0.0, read: |metrics| Some(metrics.samples.len() as f64) },
];

type Sample = [f64; FIGURES.len()];

#[derive(clap::Args)]
pub struct Options {
    /// How long to run
    #[arg(long, default_value_t = 30, value_parser = clap::value_parser!(u32).range(1..))]
    minutes: u32,
}

pub fn run(options: &Options) -> ExitCode {
    tools::fetch_servers(&[Version::V25_8]);
    let binary = release_binary();
    let (cluster, alertmanager) =
        (Cluster::builder(&[Version::V25_8; 2]).minio().start(), Alertmanager::launch());
    cluster.create_table("local", QUICK_CLEANUP);
    cluster.create_table("shared", &format!("{ZERO_COPY}, {QUICK_CLEANUP}"));

    let mut operator = Operator::new(binary, &cluster, Reading::Direct);
    operator.cluster_config()["zookeeper"]["sweep_interval"] = json!("40s");
    operator.cluster_config()["zero_copy"]["interval"] = json!("15s");
    operator.watch_store(cluster.minio().store_config());
    operator.send_alerts_to(&alertmanager.url);
    let daemon = operator.start_daemon();
    // Silence proves nothing unless a page could have got through.
    wait_for("the heartbeat to reach the pager", || paged_about(&alertmanager).contains(HEARTBEAT));

    let (start, length) = (Instant::now(), Duration::from_mins(options.minutes.into()));
    let (mut samples, mut restarts) = (Vec::new(), 0);
    while start.elapsed() < length || samples.len() < MIN_ROUNDS {
        samples.push(churn(&cluster, &daemon, samples.len()));
        if samples.len().is_multiple_of(ROUNDS_BETWEEN_RESTARTS) {
            restart(&cluster, &daemon, restarts % 2);
            restarts += 1;
            eprintln!("{} of {} minutes", start.elapsed().as_secs() / 60, options.minutes);
        }
    }

    println!(
        "{} rounds of churn and {restarts} restarts in {} s.\n",
        samples.len(),
        start.elapsed().as_secs()
    );
    let is_flat = report(&samples);
    let mut pages = paged_about(&alertmanager);
    pages.remove(HEARTBEAT);
    if pages.is_empty() {
        println!("\nNobody was paged.");
    } else {
        println!("\nSomebody was paged about {pages:?}. The daemon's log:\n{}", daemon.log());
    }
    if is_flat && pages.is_empty() { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}

/// Each round's table has a new name, so that anything kept of a dropped table adds up.
fn churn(cluster: &Cluster, daemon: &Daemon, round: usize) -> Sample {
    let scratch = format!("scratch_{round}");
    cluster.create_table(&scratch, QUICK_CLEANUP);
    for table in TABLES.into_iter().chain([scratch.as_str()]) {
        cluster.insert(round % 2, table, 3);
    }
    cluster.sql(round % 2, "ALTER TABLE d.local DELETE WHERE a % 3 = 0");
    daemon.wait_values("clickhouse_replica_lost", &[("table", scratch.as_str())], &[0.0; 2]);
    let metrics = daemon.metrics();
    cluster.sql_everywhere(&format!("DROP TABLE d.{scratch} SYNC"));
    FIGURES.map(|figure| (figure.read)(&metrics).unwrap_or_else(|| panic!("/metrics lacks {}", figure.name)))
}

/// Writes go on while the server is down, and the daemon is reloaded meanwhile.
fn restart(cluster: &Cluster, daemon: &Daemon, server: usize) {
    let label = cluster.servers[server].label();
    let wait_up = |up: f64| daemon.wait_values("clickhouse_server_up", &[("server", label.as_str())], &[up]);
    TABLES.into_iter().for_each(|table| cluster.sync(table));
    cluster.stop_replica(server, TABLES[0]);
    wait_up(0.0);
    TABLES.into_iter().for_each(|table| cluster.insert(1 - server, table, 5));
    daemon.sighup();
    cluster.restart(server);
    TABLES.into_iter().for_each(|table| cluster.wait_healthy(server, table));
    wait_up(1.0);
}

fn paged_about(alertmanager: &Alertmanager) -> BTreeSet<String> {
    let notifications = alertmanager.webhook.notifications();
    let alerts = notifications.iter().filter_map(|notification| notification["alerts"].as_array()).flatten();
    alerts.filter_map(|alert| alert["labels"]["alertname"].as_str()).map(str::to_owned).collect()
}

/// Compares the second fifth of the run, which follows the warm-up, with the last. True if all is flat.
fn report(samples: &[Sample]) -> bool {
    let fifth = samples.len() / 5;
    let periods = [&samples[fifth..fifth * 2], &samples[samples.len() - fifth..]];
    let mut all_flat = true;
    println!("| Figure | Early median | Late median | Result |\n|---|---|---|---|");
    for (index, figure) in FIGURES.iter().enumerate() {
        let [early, late] = periods.map(|period| median(period.iter().map(|sample| sample[index])));
        let is_flat = late <= early * (1.0 + TOLERANCE) + figure.noise;
        println!(
            "| {} | {early:.1} | {late:.1} | {} |",
            figure.name,
            if is_flat { "flat" } else { "**grew**" }
        );
        all_flat &= is_flat;
    }
    all_flat
}
