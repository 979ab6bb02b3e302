//! Sizes that real servers cannot reach on a small machine. The daemon is real; the cluster is a stand-in.

use std::io;
use std::path::Path;
use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use axum::Router;
use axum::body::Bytes;
use serde_json::json;
use ureq::Agent;
use xtask::{Daemon, Operator, wait_for_ok, wait_for_value};

use super::LIFTED_BUDGET;
use super::observe::{cpu_seconds, failing_polls, gzipped_metrics, peak_megabytes, shows, values};
use super::results::{Results, Target, Unit};
use super::server::Server;
use super::stand_in::{ORPHANS, Original, QUEUE_DEPTH, Shape, StandIn};

const INTERVAL: Duration = Duration::from_secs(2);
const TIMEOUT: Duration = Duration::from_secs(5);
const MOST_MEMORY: Target = Target::Absolute(150.0);
const MOST_GROWTH: Target = Target::Times(12.0);
const MOST_POLL_GAP: Target = Target::Absolute(1.25);
const TENTH: &str = "a tenth of the size";
const SCRAPERS: usize = 8;
const SCRAPING_TURNS: usize = 5;
const EVALUATIONS: usize = 10;

const PAIR: Shape =
    Shape { shards: 1, replicas: 2, tables: 10, queued_tables: 0, parts: 0, has_bucket: false };

struct Stage<'a> {
    binary: &'a Path,
    original: Arc<Original>,
}

pub fn run(binary: &Path, results: &mut Results) {
    let stage = &Stage { binary, original: Original::start() };
    tables(stage, results);
    queues(stage, results);
    locks(stage, results);
    objects(stage, results);
    hung_servers(stage, results);
}

fn tables(stage: &Stage<'_>, results: &mut Results) {
    let start = |tables| Trial::start(stage, Shape { replicas: 3, tables, ..PAIR });
    let tenth = start(1000).steady_usage();
    let (trial, work) = (start(10_000), "10000 tables, three replicas (stand-in)");
    let usage = trial.steady_usage();
    report_growth(results, work, &usage, &tenth);

    let (ours, fixed) = scrape_millis(&trial);
    let scrapes = format!("{work}: one scrape, among {SCRAPERS} scrapers");
    results.compare(&scrapes, Unit::Milliseconds, ours, (fixed, "static buffer"), Target::Times(1.5));
    report_memory(results, work, &trial.usage_since(0.0), &tenth);
}

/// ClickHouse groups a table's entries, so the daemon's worst case is for more tables to have a queue.
fn queues(stage: &Stage<'_>, results: &mut Results) {
    let shape = |queued_tables| Shape { tables: 2000, queued_tables, ..PAIR };
    let [tenth, usage] = [200, 2000].map(|queued| Trial::start(stage, shape(queued)).steady_usage());
    let work = format!("{} queue entries on each of two replicas (stand-in)", 2000 * QUEUE_DEPTH);
    report_growth(results, &work, &usage, &tenth);
}

fn locks(stage: &Stage<'_>, results: &mut Results) {
    let [tenth, usage] =
        [5000, 50_000].map(|parts| Trial::start(stage, Shape { parts, ..PAIR }).usage_since(0.0));
    let work = "Audit of 1000000 locks (stand-in)";
    report_growth(results, work, &usage, &tenth);
    report_memory(results, work, &usage, &tenth);
}

fn objects(stage: &Stage<'_>, results: &mut Results) {
    let shape = |parts| Shape { parts, has_bucket: true, ..PAIR };
    let [tenth, usage] = [1000, 10_000].map(|parts| Trial::start(stage, shape(parts)).usage_since(0.0));
    report_memory(
        results,
        &format!("Data scan of {} objects (stand-in)", shape(10_000).objects()),
        &usage,
        &tenth,
    );
}

fn hung_servers(stage: &Stage<'_>, results: &mut Results) {
    const HUNG: [usize; 4] = [0, 11, 22, 33];
    let shape = Shape { shards: 20, tables: 100, ..PAIR };
    let trial = Trial::start(stage, shape);
    let longest_gap = |time| {
        let start = Instant::now();
        thread::sleep(time);
        let answering = (0..shape.servers()).filter(|server| !HUNG.contains(server));
        let gaps = answering.map(|server| trial.cluster.longest_poll_gap(server, start));
        gaps.max().expect("some server answers").div_duration_f64(INTERVAL)
    };
    let healthy = longest_gap(INTERVAL * 4);
    HUNG.into_iter().for_each(|server| trial.cluster.hang(server));
    // Long enough for requests to time out, be made again and time out again.
    let gap = longest_gap(TIMEOUT * 3);
    let answering = shape.servers() - HUNG.len();
    trial.wait_shows("clickhouse_server_up", shape.servers(), answering);
    trial.wait_shows("clickhouse_replica_readonly", answering * shape.tables, 0);
    let work = "40 servers, 4 of them hung (stand-in): the longest time between polls of the other 36";
    results.compare(work, Unit::Intervals, gap, (healthy, "none hung"), MOST_POLL_GAP);
}

struct Usage {
    cpu_seconds: f64,
    peak_megabytes: f64,
}

fn report_growth(results: &mut Results, work: &str, usage: &Usage, tenth: &Usage) {
    let (cpu, memory) = (format!("{work}: growth of CPU time"), format!("{work}: growth of peak memory"));
    results.compare(&cpu, Unit::Seconds, usage.cpu_seconds, (tenth.cpu_seconds, TENTH), MOST_GROWTH);
    results.compare(
        &memory,
        Unit::Megabytes,
        usage.peak_megabytes,
        (tenth.peak_megabytes, TENTH),
        MOST_GROWTH,
    );
}

fn report_memory(results: &mut Results, work: &str, usage: &Usage, tenth: &Usage) {
    let work = format!("{work}: peak memory");
    results.compare(&work, Unit::Megabytes, usage.peak_megabytes, (tenth.peak_megabytes, TENTH), MOST_MEMORY);
}

/// A daemon, and the stand-in that it watches.
struct Trial {
    daemon: Daemon,
    cluster: StandIn,
}

impl Trial {
    /// Returns once `/metrics` shows all that the stand-in holds.
    fn start(stage: &Stage<'_>, shape: Shape) -> Self {
        let cluster = StandIn::start(&stage.original, shape);
        let text = |duration| humantime::format_duration(duration).to_string();
        let mut config = cluster.config();
        config["zookeeper"] =
            json!({"sweep_interval": text(INTERVAL * 40), "max_reads_per_second": LIFTED_BUDGET});
        let config = json!({"interval": text(INTERVAL), "timeout": text(TIMEOUT), "clusters": [config]});
        let trial = Self { daemon: Operator::with_config(stage.binary, config).start_daemon(), cluster };

        let replicas = shape.servers() * shape.tables;
        trial.wait_shows("clickhouse_replica_lost", replicas, 0);
        if shape.queued_tables > 0 {
            let queues = shape.servers() * shape.queued_tables;
            trial.wait_shows("clickhouse_replica_queue_failing_entries", queues, queues * QUEUE_DEPTH);
        }
        if shape.parts > 0 {
            trial.wait_shows("clickhouse_zero_copy_locks", shape.tables, replicas * shape.parts);
            trial.wait_shows("clickhouse_zero_copy_unexplained_locks", shape.tables, 0);
        }
        if shape.has_bucket {
            // The orphans come last in the listing, and an object whose reference was skipped would join them.
            trial.wait_shows("clickhouse_object_store_orphaned_objects", 1, ORPHANS);
            trial.wait_shows("clickhouse_object_store_missing_objects", 0, 0);
        }
        trial
    }

    fn wait_shows(&self, name: &str, series: usize, sum: usize) {
        wait_for_ok("the daemon to show the stand-in", || {
            self.cluster.assert_understood();
            shows(&self.daemon, name, series, sum)
        });
    }

    /// Over a number of evaluations, not a time: a slow evaluation puts off the next, which would hide its cost.
    fn steady_usage(&self) -> Usage {
        let mut latest = gzipped_metrics(&self.daemon);
        let mut wait_evaluation = || {
            let changed = || Some(gzipped_metrics(&self.daemon)).filter(|scrape| *scrape != latest);
            latest = wait_for_value("/metrics to change", changed);
        };
        wait_evaluation();
        let cpu_before = cpu_seconds(&self.daemon);
        (0..EVALUATIONS).for_each(|_| wait_evaluation());
        self.usage_since(cpu_before)
    }

    fn usage_since(&self, cpu_before: f64) -> Usage {
        let daemon = &self.daemon;
        let usage =
            Usage { cpu_seconds: cpu_seconds(daemon) - cpu_before, peak_megabytes: peak_megabytes(daemon) };
        self.cluster.assert_understood();
        let failing = failing_polls(daemon);
        assert!(failing.is_empty(), "polls of the stand-in fail: {failing:?}");
        let blind = values(daemon, "replwatch_alert", &[("alert", "ReplwatchBlind")]);
        assert!(blind.is_empty(), "the daemon does not see all of the stand-in: {}", daemon.findings());
        usage
    }
}

/// Of the daemon, and of a static buffer with the same bytes. They take turns, while the daemon keeps polling.
fn scrape_millis(trial: &Trial) -> (f64, f64) {
    let body = Bytes::from(gzipped_metrics(&trial.daemon));
    let (server, size) = (Server::new(), body.len() as u64);
    let fixed_url = server.serve(Router::new().fallback(move || std::future::ready(body.clone())));
    let mut scrapes = [0, 0];
    for _ in 0..SCRAPING_TURNS {
        for (count, url) in scrapes.iter_mut().zip([&trial.daemon.url, &fixed_url]) {
            *count += thread::scope(|scope| {
                let scrapers: Vec<_> =
                    (0..SCRAPERS).map(|_| scope.spawn(move || scrape(url, size))).collect();
                scrapers.into_iter().map(|scraper| scraper.join().expect("a scraper failed")).sum::<usize>()
            });
        }
    }
    let millis_spent = INTERVAL.as_secs_f64() * 1000.0 * (SCRAPERS * SCRAPING_TURNS) as f64;
    (millis_spent / scrapes[0] as f64, millis_spent / scrapes[1] as f64)
}

/// Scrapes for one interval over one connection, and returns how many times.
fn scrape(url: &str, usual_size: u64) -> usize {
    let agent = Agent::config_builder().proxy(None).timeout_global(Some(TIMEOUT)).build().new_agent();
    let (url, start, mut scrapes) = (format!("{url}/metrics"), Instant::now(), 0);
    while start.elapsed() < INTERVAL {
        let reply = agent.get(&url).header("Accept-Encoding", "gzip").call().expect("cannot scrape");
        let size =
            io::copy(&mut reply.into_body().into_reader(), &mut io::sink()).expect("cannot read a scrape");
        assert!(
            size.abs_diff(usual_size) < usual_size / 10,
            "a scrape had {size} bytes, not about {usual_size}"
        );
        scrapes += 1;
    }
    scrapes
}
