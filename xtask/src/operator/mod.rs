//! Runs the replwatch binary as an operator would: with a config file, a command line and HTTP.

mod daemon;
mod metrics;
mod plan;
mod recording;
mod repair;
mod report;

use std::path::{Path, PathBuf};
use std::process::Command;

pub use daemon::Daemon;
pub use metrics::{Metrics, Sample};
pub use plan::carry_out;
pub use repair::{KillPoint, Repaired};
pub use report::{Labels, Outcome, Report, has_labels};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::cluster::{Cluster, MONITOR_PASSWORD, MONITOR_USER};
use crate::files::{temp_dir, write_file};
use crate::process::bound_command;
use crate::wait::wait_for_ok;

/// How replwatch reads znodes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reading {
    Direct,
    ThroughClickHouse,
}

impl Reading {
    pub const BOTH: [Self; 2] = [Self::Direct, Self::ThroughClickHouse];
}

pub struct Operator {
    pub binary: PathBuf,
    /// Written out before each command, so edit it freely.
    pub config: Value,
    /// Added to the environment of each command.
    pub env: Vec<(String, String)>,
    dir: TempDir,
}

impl Operator {
    /// Watches every server of the cluster, under the name `lab`, as the monitoring user over plain HTTP.
    pub fn new(binary: impl Into<PathBuf>, cluster: &Cluster, reading: Reading) -> Self {
        let urls: Vec<String> = cluster.servers.iter().map(|server| server.url()).collect();
        let mut lab = json!({
            "name": "lab",
            "clickhouse": {"urls": urls, "user": MONITOR_USER, "password": MONITOR_PASSWORD},
        });
        if reading == Reading::Direct {
            lab["zookeeper"]["hosts"] = json!(cluster.ensemble.hosts());
            let options = &cluster.ensemble.options;
            for (key, value) in [("chroot", &options.chroot), ("digest", &options.digest)] {
                if let Some(value) = value {
                    lab["zookeeper"][key] = json!(value);
                }
            }
        }
        Self::with_config(binary, json!({"interval": "1s", "timeout": "15s", "clusters": [lab]}))
    }

    pub fn with_config(binary: impl Into<PathBuf>, config: Value) -> Self {
        Self { binary: binary.into(), config, env: Vec::new(), dir: temp_dir() }
    }

    /// A folder for files that the config names.
    pub fn dir(&self) -> &Path {
        self.dir.path()
    }

    /// The first cluster's section of the config.
    pub fn cluster_config(&mut self) -> &mut Value {
        &mut self.config["clusters"][0]
    }

    /// Sets a rule's section, such as `json!({"for": "0s"})`.
    pub fn rule(&mut self, alert: &str, settings: Value) {
        self.config["alerts"]["rules"][alert] = settings;
    }

    /// Adds the `store_config()` of a store to the first cluster.
    pub fn watch_store(&mut self, store: Value) {
        push(&mut self.cluster_config()["object_stores"], store);
    }

    pub fn send_alerts_to(&mut self, alertmanager_url: &str) {
        push(&mut self.config["alerts"]["alertmanagers"], json!(alertmanager_url));
    }

    /// Scans the locks every 2 s, and calls one stale after 2 s.
    pub fn short_grace(&mut self) {
        let zero_copy = &mut self.cluster_config()["zero_copy"];
        zero_copy["interval"] = json!("2s");
        zero_copy["grace"] = json!("2s");
    }

    /// Runs `replwatch ARGUMENTS --config FILE` to its end.
    pub fn run(&self, arguments: &[&str]) -> Outcome {
        let config = write_config(self.dir(), &self.config);
        Outcome::of(self.command().args(arguments).arg("--config").arg(config))
    }

    /// Like `run`, with `--format json`; returns what it printed.
    #[track_caller]
    pub fn json(&self, arguments: &[&str]) -> Value {
        self.run_json(arguments).json()
    }

    /// The bare binary with `env`, and no config. Run it with [`Outcome::of`].
    pub fn command(&self) -> Command {
        let mut command = bound_command(&self.binary);
        command
            .env_remove("CLICKHOUSE_USER")
            .env_remove("CLICKHOUSE_PASSWORD")
            .envs(self.env.iter().cloned());
        command
    }

    #[track_caller]
    pub fn check(&self) -> Report {
        self.check_with(&[])
    }

    #[track_caller]
    pub fn check_with(&self, flags: &[&str]) -> Report {
        let outcome = self.run_json(&[&["check"], flags].concat());
        Report { code: Some(outcome.code), json: outcome.json() }
    }

    /// Repeats `check` until it finds the alert with these labels and this cause (any, if empty).
    #[track_caller]
    pub fn expect(&self, alert: &str, cause: &str, labels: &Labels) -> Report {
        self.expect_with(&[], alert, cause, labels)
    }

    #[track_caller]
    pub fn expect_with(&self, flags: &[&str], alert: &str, cause: &str, labels: &Labels) -> Report {
        wait_for_ok(&format!("check to report {alert} {cause} {labels:?}"), || {
            let report = self.check_with(flags);
            if report.find(alert, cause, labels).is_some() { Ok(report) } else { Err(report) }
        })
    }

    /// The very next `check` must see everything and find nothing above `info`.
    #[track_caller]
    pub fn expect_quiet(&self) -> Report {
        let report = self.check();
        assert!(report.is_quiet(), "check is not quiet: {report}");
        report
    }

    /// Repeats `check` until it is quiet, as after a recovery.
    #[track_caller]
    pub fn wait_quiet(&self) -> Report {
        wait_for_ok("check to be quiet", || {
            let report = self.check();
            if report.is_quiet() { Ok(report) } else { Err(report) }
        })
    }

    /// The JSON of `explain DB.TABLE`.
    #[track_caller]
    pub fn explain(&self, table: &str) -> Value {
        self.json(&["explain", table])
    }

    /// Asks for the plan of `DB.TABLE`, carries it out and returns it.
    #[track_caller]
    pub fn follow_plan(&self, cluster: &Cluster, table: &str) -> Value {
        let plan = self.explain(table);
        carry_out(cluster, &plan);
        plan
    }

    /// Starts `replwatch run` on a free port, with the config as it is now, and waits until it is ready.
    pub fn start_daemon(&self) -> Daemon {
        let daemon = self.spawn_daemon(&[]);
        daemon.wait_ready();
        daemon
    }

    /// Like `start_daemon`, with flags and without the wait.
    pub fn spawn_daemon(&self, flags: &[&str]) -> Daemon {
        Daemon::spawn(self.command(), &self.config, flags)
    }

    fn run_json(&self, arguments: &[&str]) -> Outcome {
        let outcome = self.run(&[arguments, &["--format", "json"]].concat());
        self.record_new_fault(arguments, &outcome);
        outcome
    }
}

fn push(list: &mut Value, item: Value) {
    match list.as_array_mut() {
        Some(items) => items.push(item),
        None => *list = json!([item]),
    }
}

/// JSON is YAML.
fn write_config(dir: &Path, config: &Value) -> PathBuf {
    write_file(dir.join("replwatch.yaml"), format!("{config:#}"))
}
