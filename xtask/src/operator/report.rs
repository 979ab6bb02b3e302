//! What a command printed, and the findings in it.

use std::fmt;
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::Value;

use crate::files::OrPanic;
use crate::wait::PATIENCE;

/// Labels that must be present, such as `&[("table", "t")]`. Others may be too.
pub type Labels<'a> = [(&'a str, &'a str)];

/// Whether the `labels` object of a finding or an alert holds these.
pub fn has_labels(item: &Value, labels: &Labels) -> bool {
    labels.iter().all(|&(name, value)| item["labels"][name] == value)
}

#[derive(Debug)]
pub struct Outcome {
    pub code: i32,
    pub stdout: String,
    pub stderr: String,
}

impl Outcome {
    /// Runs any command to its end, with no input. One that hangs, or dies of a signal, is a panic.
    #[track_caller]
    pub fn of(command: &mut Command) -> Self {
        // Ctrl-C is for the caller, which would take the death of the command for a crash.
        command.process_group(0);
        let child = command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn();
        let child = child.or_panic(format_args!("run {command:?}"));
        let pid = Pid::from_raw(child.id().cast_signed());
        let (ended, end) = mpsc::channel::<()>();
        let watchdog = thread::spawn(move || {
            end.recv_timeout(PATIENCE) == Err(RecvTimeoutError::Timeout) && kill(pid, Signal::SIGKILL).is_ok()
        });
        let output = child.wait_with_output().or_panic(format_args!("wait for {command:?}"));
        drop(ended);
        let [stdout, stderr] =
            [output.stdout, output.stderr].map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
        let hung = watchdog.join().expect("the watchdog does not panic");
        assert!(!hung, "timed out waiting for {command:?}: {stderr}");
        let Some(code) = output.status.code() else {
            panic!("{command:?} ended with {}: {stderr}", output.status)
        };
        Self { code, stdout, stderr }
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).or_panic(format_args!("read JSON from {self}"))
    }
}

impl fmt::Display for Outcome {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "exit code {}\n--- stdout\n{}\n--- stderr\n{}", self.code, self.stdout, self.stderr)
    }
}

/// The JSON of `check` or of `/api/v1/findings`.
#[derive(Clone, Debug)]
pub struct Report {
    /// The exit code of `check`; nothing from a daemon.
    pub code: Option<i32>,
    pub json: Value,
}

impl Report {
    pub fn status(&self) -> &str {
        self.json["status"].as_str().expect("a report has a status")
    }

    pub fn findings(&self) -> &[Value] {
        self.json["findings"].as_array().expect("a report has findings")
    }

    /// The findings of the alert that have these labels and this cause (any, if empty).
    pub fn find_all(&self, alert: &str, cause: &str, labels: &Labels) -> Vec<&Value> {
        let matches = |finding: &&Value| {
            finding["alert"] == alert
                && (cause.is_empty() || finding["cause"] == cause)
                && has_labels(finding, labels)
        };
        self.findings().iter().filter(matches).collect()
    }

    pub fn find(&self, alert: &str, cause: &str, labels: &Labels) -> Option<&Value> {
        self.find_all(alert, cause, labels).into_iter().next()
    }

    pub fn has(&self, alert: &str) -> bool {
        self.find(alert, "", &[]).is_some()
    }

    #[track_caller]
    pub fn assert_absent(&self, alert: &str) -> &Self {
        assert!(!self.has(alert), "false alarm {alert}: {self}");
        self
    }

    /// Everything was seen, and nothing above `info` was found.
    pub fn is_quiet(&self) -> bool {
        self.code.unwrap_or(0) == 0
            && self.status() == "ok"
            && self.findings().iter().all(|finding| finding["severity"] == "info")
    }
}

impl fmt::Display for Report {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(code) = self.code {
            write!(formatter, "exit code {code}, ")?;
        }
        write!(formatter, "{:#}", self.json)
    }
}
