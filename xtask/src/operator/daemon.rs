//! A running `replwatch run`.

use std::collections::BTreeMap;
use std::ops::Deref;
use std::path::PathBuf;
use std::process::Command;

use reqwest::blocking::Client;
use serde_json::{Value, json};
use tempfile::TempDir;

use super::{Labels, Metrics, Report, write_config};
use crate::files::{OrPanic, temp_dir};
use crate::http::{Fetch, HTTP, loopback_url};
use crate::ports::free_port;
use crate::process::Process;
use crate::wait::wait_for_ok;

/// Dereferences to its [`Process`], for `log`, `sighup`, `stop` (SIGTERM), `kill` and `pid`.
pub struct Daemon {
    pub port: u16,
    /// Replace this and `http` for a daemon with TLS or basic auth.
    pub url: String,
    pub http: Client,
    pub config_file: PathBuf,
    process: Process,
    dir: TempDir,
}

impl Daemon {
    pub(super) fn spawn(mut command: Command, config: &Value, flags: &[&str]) -> Self {
        let (dir, port) = (temp_dir(), free_port());
        let config_file = write_config(dir.path(), &listening_on(port, config));
        command.arg("run").args(flags).arg("--config").arg(&config_file);
        let process = Process::spawn("replwatch", command, dir.path().join("log"));
        Self { port, url: loopback_url(false, port), http: HTTP.clone(), config_file, process, dir }
    }

    pub fn address(&self) -> String {
        format!("127.0.0.1:{}", self.port)
    }

    pub fn wait_ready(&self) {
        self.wait_until_ready(|| self.http.get(format!("{}/-/ready", self.url)).fetch_text());
    }

    /// Stops it with SIGTERM if it runs, starts it on the same port and waits until it is ready.
    pub fn restart(&self) {
        if self.is_running() {
            self.stop();
        }
        self.start();
        self.wait_ready();
    }

    /// Replaces its config and sends SIGHUP. Wait for the effect that the test is about.
    pub fn reload(&self, config: &Value) {
        write_config(self.dir.path(), &listening_on(self.port, config));
        self.sighup();
    }

    /// The body of a route that must answer 2xx.
    #[track_caller]
    pub fn get(&self, route: &str) -> String {
        self.http.get(format!("{}{route}", self.url)).fetch_text().or_panic(format_args!("get {route}"))
    }

    #[track_caller]
    pub fn metrics(&self) -> Metrics {
        Metrics::parse(&self.get("/metrics"))
    }

    #[track_caller]
    pub fn values(&self, name: &str, labels: &Labels) -> Vec<f64> {
        self.metrics().values(name, labels)
    }

    #[track_caller]
    pub fn value(&self, name: &str, labels: &Labels) -> Option<f64> {
        self.metrics().value(name, labels)
    }

    /// Waits until the matching series have exactly these values; `&[]` waits until they are withdrawn.
    #[track_caller]
    pub fn wait_values(&self, name: &str, labels: &Labels, expected: &[f64]) {
        wait_for_ok(&format!("{name} {labels:?} to be {expected:?}"), || {
            let values = self.values(name, labels);
            if values == expected { Ok(()) } else { Err(format!("it is {values:?}")) }
        });
    }

    #[track_caller]
    pub fn findings(&self) -> Report {
        Report {
            code: None,
            json: serde_json::from_str(&self.get("/api/v1/findings")).or_panic("read the findings"),
        }
    }

    /// Waits for the alert to be `pending`, `firing` or `inhibited`, and returns the finding.
    #[track_caller]
    pub fn wait_alert(&self, alert: &str, state: &str, labels: &Labels) -> Value {
        wait_for_ok(&format!("{alert} {labels:?} to be {state}"), || {
            let report = self.findings();
            let found =
                report.find_all(alert, "", labels).into_iter().find(|found| found["state"] == state).cloned();
            found.ok_or(report)
        })
    }

    #[track_caller]
    pub fn wait_resolved(&self, alert: &str, labels: &Labels) {
        wait_for_ok(&format!("{alert} {labels:?} to resolve"), || {
            let report = self.findings();
            if report.find(alert, "", labels).is_none() { Ok(()) } else { Err(report) }
        });
    }

    /// Waits until the collector has ended `polls` more polls of each target that is up, or of every target
    /// if none is. The first of them may have begun before this call.
    #[track_caller]
    pub fn wait_polls(&self, collector: &str, polls: usize) {
        // No metric counts polls, but each leaves a new duration, and each success a new timestamp.
        let mut seen = BTreeMap::<BTreeMap<String, String>, (Vec<f64>, usize)>::new();
        wait_for_ok(&format!("{polls} more polls of {collector}"), || {
            let metrics = self.metrics();
            let mut targets = metrics.select("replwatch_collector_up", &[("collector", collector)]);
            if targets.iter().any(|target| target.value > 0.0) {
                targets.retain(|target| target.value > 0.0);
            }
            let counts = targets.iter().map(|target| {
                let labels: Vec<_> =
                    target.labels.iter().map(|(name, value)| (name.as_str(), value.as_str())).collect();
                let trace = ["duration_seconds", "last_success_timestamp_seconds"]
                    .map(|suffix| metrics.values(&format!("replwatch_collector_{suffix}"), &labels))
                    .concat();
                let (last, count) = seen.entry(target.labels.clone()).or_insert_with(|| (trace.clone(), 0));
                *count += usize::from(*last != trace);
                *last = trace;
                *count
            });
            match counts.min() {
                Some(count) if count >= polls => Ok(()),
                Some(count) => Err(format!("saw {count}")),
                None => Err("it has no target".to_owned()),
            }
        });
    }
}

impl Deref for Daemon {
    type Target = Process;

    fn deref(&self) -> &Process {
        &self.process
    }
}

fn listening_on(port: u16, config: &Value) -> Value {
    let mut config = config.clone();
    config["listen"] = json!(format!("127.0.0.1:{port}"));
    config
}
