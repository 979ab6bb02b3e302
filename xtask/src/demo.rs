//! `cargo xtask demo`: real faults on a real cluster, and what replwatch makes of them.
//!
//! Ctrl-C only sets a flag, which every wait checks, so that the servers and their files go in good order.

use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::Duration;

use serde_json::json;
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};
use signal_hook::flag;
use xtask::{
    Alertmanager, Cluster, Daemon, Operator, Outcome, Prometheus, QUICK_CLEANUP, Reading, SHORT_LOG, Version,
    ZERO_COPY, build, tools, wait_for_with,
};

const STALE_LOCKS: &str = "ClickHouseZeroCopyStaleLocks";
const NEARLY_LOST: &str = "ClickHouseReplicaNearlyLost";
const LOST: &str = "ClickHouseReplicaLost";
const ALL_LOST: &str = "ClickHouseAllReplicasLost";

const LOG_LIMIT: usize = 100;
/// One batch uses more than half of the log, and two outrun it.
const BATCH: usize = 60;
/// More than a `SHORT_LOG` keeps.
const ORDERS_ON_R2: usize = 15;
const INTERRUPTED: u8 = 130;

#[derive(clap::Args)]
pub struct Options {
    /// Exit after the repair, where the demo otherwise keeps running until Ctrl-C
    #[arg(long)]
    once: bool,
}

pub fn run(options: &Options) -> ExitCode {
    tools::fetch_servers(&[Version::V25_8]);
    let binary = build("replwatch", "dev");
    let demo = Demo::start(binary);
    if demo.play().is_err() {
        return ExitCode::from(INTERRUPTED);
    }
    if !options.once {
        println!("\nEverything is still running, for you to look around. Ctrl-C stops it.");
        demo.print_urls();
        while !demo.interrupted.load(Ordering::Relaxed) {
            thread::sleep(Duration::from_millis(100));
        }
    }
    ExitCode::SUCCESS
}

struct Interrupted;

struct Demo {
    prometheus: Prometheus,
    daemon: Daemon,
    operator: Operator,
    alertmanager: Alertmanager,
    cluster: Cluster,
    interrupted: Arc<AtomicBool>,
}

impl Demo {
    fn start(binary: PathBuf) -> Self {
        let interrupted = catch_interrupts();
        println!(
            "Starting ZooKeeper, MinIO, two ClickHouse replicas, Alertmanager, replwatch and Prometheus."
        );
        let cluster = Cluster::builder(&[Version::V25_8; 2]).minio().start();
        // Without merges, the log grows by exactly one entry for each insert.
        let log = format!("max_replicated_logs_to_keep = {LOG_LIMIT}, max_replicated_merges_in_queue = 0");
        for (table, settings) in
            [("events", format!("{log}, {QUICK_CLEANUP}")), ("archive", ZERO_COPY.to_owned())]
        {
            cluster.create_table(table, &settings);
            cluster.insert(0, table, 4);
            cluster.sync(table);
        }

        let alertmanager = Alertmanager::launch();
        let mut operator = Operator::new(binary, &cluster, Reading::Direct);
        operator.send_alerts_to(&alertmanager.url);
        operator.watch_store(cluster.minio().store_config());
        operator.short_grace();
        operator.cluster_config()["zero_copy"]["exclusive_root"] = json!(true);
        for alert in [NEARLY_LOST, LOST, ALL_LOST] {
            operator.rule(alert, json!({"for": "3s"}));
        }
        let daemon = operator.start_daemon();
        // The daemon has started without these. Only `repair` reads them.
        for (name, value) in [("REPLWATCH_ADMIN_USER", "default"), ("REPLWATCH_ADMIN_PASSWORD", "")] {
            operator.env.push((name.to_owned(), value.to_owned()));
        }
        let rules = Outcome::of(operator.command().arg("rules")).stdout;
        let prometheus = Prometheus::builder().scrape(&daemon.address()).rules(&rules).start();
        Self { prometheus, daemon, operator, alertmanager, cluster, interrupted }
    }

    fn play(&self) -> Result<(), Interrupted> {
        self.print_urls();
        println!("\nAlerts wait seconds here, where by default they wait minutes.");
        println!("\n== Two healthy replicas of d.events, and of the zero-copy table d.archive.");
        self.wait("a healthy cluster", || self.daemon.findings().is_quiet())?;
        self.show(&["check"]);
        self.stale_lock()?;
        self.lost_replica()?;
        self.recovery()?;
        self.all_lost()?;
        self.repair()
    }

    fn stale_lock(&self) -> Result<(), Interrupted> {
        println!("\n== A zero-copy lock is left behind, for a part that r1 does not have.");
        let lock = self.cluster.plant_lock("archive", "0_9_9_0", "r1");
        self.wait_page(STALE_LOCKS, "firing")?;
        self.show(&["locks"]);
        println!("\n== The lock is deleted.");
        self.cluster.zk().delete(&lock);
        self.wait_page(STALE_LOCKS, "resolved")
    }

    fn lost_replica(&self) -> Result<(), Interrupted> {
        println!(
            "\n== r2 stops, and r1 takes {BATCH} inserts. The log of d.events keeps {LOG_LIMIT} entries."
        );
        self.cluster.stop_replica(1, "events");
        self.cluster.insert(0, "events", BATCH);
        self.wait_page(NEARLY_LOST, "firing")?;

        println!("\n== r1 takes {BATCH} more, and ClickHouse marks r2 as lost, in a znode only.");
        self.cluster.insert(0, "events", BATCH);
        self.wait_page(LOST, "firing")?;
        println!("\n$ curl -s {}/metrics | grep ^clickhouse_replica_lost", self.daemon.url);
        for line in
            self.daemon.get("/metrics").lines().filter(|line| line.starts_with("clickhouse_replica_lost"))
        {
            println!("{line}");
        }
        self.show(&["explain", "d.events"]);
        Ok(())
    }

    fn recovery(&self) -> Result<(), Interrupted> {
        println!("\n== r2 starts again, and clones r1.");
        self.cluster.restart(1);
        self.wait_page(LOST, "resolved")?;
        self.cluster.sync("events");
        self.print_rows("events");
        self.show(&["check"]);
        Ok(())
    }

    fn all_lost(&self) -> Result<(), Interrupted> {
        println!(
            "\n== Both replicas of a new table, d.orders, are lost, and each has rows that the other lacks."
        );
        let (cluster, zk) = (&self.cluster, self.cluster.zk());
        let flag = |server| format!("{}/is_lost", cluster.replica_path(server, "orders"));
        cluster.create_table("orders", &format!("{SHORT_LOG}, max_replicated_merges_in_queue = 0"));
        cluster.sql(1, "SYSTEM STOP FETCHES d.orders");
        cluster.sql(0, "INSERT INTO d.orders SELECT number * 2 + 1, 'on r1' FROM numbers(1000)");
        cluster.sql(0, "DETACH TABLE d.orders SYNC");
        for order in 0..ORDERS_ON_R2 {
            cluster.sql(1, &format!("INSERT INTO d.orders VALUES ({}, 'on r2')", order * 2));
        }
        self.wait("r1 to be lost", || zk.get(&flag(0)) == "1")?;
        cluster.sql(1, "DETACH TABLE d.orders SYNC");
        zk.set(&flag(1), "1");
        cluster.sql_everywhere("ATTACH TABLE d.orders");
        self.print_rows("orders");
        self.wait_page(ALL_LOST, "firing")
    }

    fn repair(&self) -> Result<(), Interrupted> {
        println!(
            "\n== One command keeps a copy, brings the replicas together, and proves that no row is gone."
        );
        let journal = self.operator.dir().join("repair.jsonl").display().to_string();
        let outcome = self.show(&["repair", "d.orders", "--yes", "--journal", &journal]);
        self.unless_interrupted()?;
        assert_eq!(outcome.code, 0, "{outcome}");
        self.wait_page(ALL_LOST, "resolved")?;
        self.print_rows("orders");
        self.show(&["check"]);
        Ok(())
    }

    fn print_rows(&self, table: &str) {
        println!(
            "r1 has {} rows, and r2 has {}.",
            self.cluster.count(0, table),
            self.cluster.count(1, table)
        );
    }

    fn print_urls(&self) {
        println!("\n  Status page   {}/", self.daemon.url);
        println!("  Metrics       {}/metrics", self.daemon.url);
        println!("  Prometheus    {}/", self.prometheus.url);
        println!("  Alertmanager  {}/api/v2/alerts", self.alertmanager.url);
        for server in &self.cluster.servers {
            println!("  ClickHouse {} {}/", server.replica, server.url());
        }
        println!("  Config        {}", self.daemon.config_file.display());
    }

    fn show(&self, arguments: &[&str]) -> Outcome {
        println!("\n$ replwatch {}", arguments.join(" "));
        let outcome = self.operator.run(arguments);
        print!("{}{}", outcome.stderr, outcome.stdout);
        outcome
    }

    /// Waits until Alertmanager has notified its receiver, and prints what a pager would show.
    fn wait_page(&self, alert: &str, status: &str) -> Result<(), Interrupted> {
        let pages = || self.alertmanager.webhook.notifications_of(alert, status);
        self.wait(&format!("the page that {alert} is {status}"), || !pages().is_empty())?;
        let page = pages().remove(0);
        let summary = page["alerts"][0]["annotations"]["summary"].as_str().filter(|_| status == "firing");
        println!("PAGE [{status}] {alert} {}", summary.unwrap_or_default());
        Ok(())
    }

    fn wait(&self, what: &str, holds: impl Fn() -> bool) -> Result<(), Interrupted> {
        let interrupted = || self.interrupted.load(Ordering::Relaxed);
        wait_for_with(what, || interrupted() || holds(), || self.daemon.findings().to_string());
        self.unless_interrupted()
    }

    fn unless_interrupted(&self) -> Result<(), Interrupted> {
        if self.interrupted.load(Ordering::Relaxed) { Err(Interrupted) } else { Ok(()) }
    }
}

/// A second signal exits at once, and the kernel then kills the servers.
fn catch_interrupts() -> Arc<AtomicBool> {
    let interrupted = Arc::new(AtomicBool::new(false));
    for signal in [SIGINT, SIGTERM, SIGHUP] {
        flag::register_conditional_shutdown(signal, i32::from(INTERRUPTED), Arc::clone(&interrupted))
            .and_then(|_| flag::register(signal, Arc::clone(&interrupted)))
            .expect("cannot handle signals");
    }
    interrupted
}
