//! Sizes that real servers cannot reach on a small machine. The daemon is real; the cluster is a stand-in.

use std::thread;
use std::time::Instant;

use axum::Router;
use reqwest::header::ACCEPT_ENCODING;
use xtask::{HTTP, WebServer};

use super::results::{Results, Target, Unit};
use super::stand_in::{QUEUE_DEPTH, Shape};
use super::trial::{INTERVAL, PAIR, Stage, TIMEOUT, Trial, Usage};

const MOST_MEMORY: Target = Target::Absolute(150.0);
const MOST_GROWTH: Target = Target::Times(12.0);
const MOST_POLL_GAP: Target = Target::Absolute(1.25);
const TENTH: &str = "a tenth of the size";
const SCRAPERS: usize = 8;
const SCRAPING_TURNS: usize = 5;

pub fn run(stage: &Stage<'_>, results: &mut Results) {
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

    // Plain text comes last, since the daemon keeps that larger copy only while somebody asks for it.
    for (encoding, name) in [("gzip", "gzip"), ("identity", "plain text")] {
        let work = format!("{work}, {SCRAPERS} scrapers of {name}");
        let (ours, fixed) = scrape_millis(&trial, encoding);
        let scrape = format!("{work}: one scrape");
        results.compare(&scrape, Unit::Milliseconds, ours, (fixed, "static buffer"), Target::Times(1.5));
        report_memory(results, &work, &trial.usage_since(0.0), &tenth);
    }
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

pub fn report_growth(results: &mut Results, work: &str, usage: &Usage, tenth: &Usage) {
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

pub fn report_memory(results: &mut Results, work: &str, usage: &Usage, tenth: &Usage) {
    let work = format!("{work}: peak memory");
    results.compare(&work, Unit::Megabytes, usage.peak_megabytes, (tenth.peak_megabytes, TENTH), MOST_MEMORY);
}

/// Of the daemon, and of a static buffer with the same bytes. They take turns, while the daemon keeps polling.
fn scrape_millis(trial: &Trial, encoding: &str) -> (f64, f64) {
    let request = HTTP.get(format!("{}/metrics", trial.daemon.url)).header(ACCEPT_ENCODING, encoding);
    let body = request.send().and_then(|reply| reply.error_for_status()?.bytes()).expect("cannot scrape");
    let (server, size) = (WebServer::start(), body.len());
    let fixed_url = server.serve(Router::new().fallback(move || std::future::ready(body.clone())));
    let mut scrapes = [0, 0];
    for _ in 0..SCRAPING_TURNS {
        for (count, url) in scrapes.iter_mut().zip([&trial.daemon.url, &fixed_url]) {
            *count += thread::scope(|scope| {
                let scrapers: Vec<_> =
                    (0..SCRAPERS).map(|_| scope.spawn(move || scrape(url, encoding, size))).collect();
                scrapers.into_iter().map(|scraper| scraper.join().expect("a scraper failed")).sum::<usize>()
            });
        }
    }
    let millis_spent = INTERVAL.as_secs_f64() * 1000.0 * (SCRAPERS * SCRAPING_TURNS) as f64;
    (millis_spent / scrapes[0] as f64, millis_spent / scrapes[1] as f64)
}

/// Blocks while it scrapes for one interval over one connection, and returns how many times. The blocking
/// client would hand each chunk between threads, and that cost on both sides would flatter the ratio.
#[tokio::main(flavor = "current_thread")]
async fn scrape(url: &str, encoding: &str, usual_size: usize) -> usize {
    let builder = reqwest::Client::builder().no_proxy().tls_certs_only([]).timeout(TIMEOUT);
    let client = builder.build().expect("cannot build a client");
    let (start, mut scrapes) = (Instant::now(), 0);
    while start.elapsed() < INTERVAL {
        let request = client.get(format!("{url}/metrics")).header(ACCEPT_ENCODING, encoding);
        let size = count_body_bytes(request).await.expect("cannot scrape");
        assert!(
            size.abs_diff(usual_size) < usual_size / 10,
            "a scrape had {size} bytes, not about {usual_size}"
        );
        scrapes += 1;
    }
    scrapes
}

async fn count_body_bytes(request: reqwest::RequestBuilder) -> reqwest::Result<usize> {
    let mut reply = request.send().await?.error_for_status()?;
    let mut size = 0;
    while let Some(chunk) = reply.chunk().await? {
        size += chunk.len();
    }
    Ok(size)
}
