//! The result of `check`, and of `/api/v1/findings`.

use std::fmt::Write;

use serde::Serialize;

use crate::alerts::{Alert, State};
use crate::config::Severity;
use crate::labels::Labels;
use crate::outputs::state::DaemonState;
use crate::rules::Finding;
use crate::text::{count, printable};
use crate::view::Unseen;

/// In rising order of urgency.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "UPPERCASE")]
pub enum Status {
    Ok,
    Warning,
    Unknown,
    Critical,
}

impl Status {
    /// As Nagios plugins have them.
    pub fn exit_code(self) -> u8 {
        match self {
            Self::Ok => 0,
            Self::Warning => 1,
            Self::Critical => 2,
            Self::Unknown => 3,
        }
    }
}

#[derive(Serialize)]
pub struct Entry {
    alert: &'static str,
    severity: Severity,
    cause: Option<String>,
    labels: Labels,
    summary: String,
    #[serde(flatten)]
    timing: Option<Timing>,
}

#[derive(Serialize)]
struct Timing {
    state: State,
    inhibited_by: Option<&'static str>,
    /// The rule cannot tell at present, so this is what it last said.
    out_of_sight: bool,
}

impl From<&Finding> for Entry {
    fn from(finding: &Finding) -> Self {
        let Finding { rule, severity, cause, labels, summary, .. } = finding.clone();
        Self { alert: rule.name, severity, cause, labels, summary, timing: None }
    }
}

impl From<&Alert> for Entry {
    fn from(alert: &Alert) -> Self {
        let timing =
            Timing { state: alert.state, inhibited_by: alert.inhibited_by, out_of_sight: alert.out_of_sight };
        Self { timing: Some(timing), ..Self::from(&alert.finding) }
    }
}

#[derive(Clone, Copy, Default, Serialize)]
pub struct Watched {
    pub servers: usize,
    pub tables: usize,
}

#[derive(Serialize)]
pub struct Report {
    pub status: Status,
    findings: Vec<Entry>,
    unseen: Vec<Unseen>,
    watched: Watched,
}

impl Report {
    pub fn new(findings: Vec<Entry>, unseen: Vec<Unseen>, watched: Watched) -> Self {
        let of_finding = |entry: &Entry| match entry.severity {
            Severity::Critical => Status::Critical,
            _ if entry.cause.as_deref() == Some("limit") => Status::Unknown,
            Severity::Warning => Status::Warning,
            Severity::Info => Status::Ok,
        };
        let statuses = findings.iter().map(of_finding).chain(unseen.first().map(|_| Status::Unknown));
        Self { status: statuses.max().unwrap_or(Status::Ok), findings, unseen, watched }
    }

    pub fn of_daemon(state: &DaemonState) -> Self {
        let (mut findings, mut unseen, mut watched) = (Vec::new(), Vec::new(), Watched::default());
        for cluster in &state.clusters {
            let view = cluster.view();
            findings.extend(cluster.alerts.iter().map(|alert| Entry::from(&**alert)));
            unseen.extend(view.unseen());
            watched.add(&view);
        }
        Self::new(findings, unseen, watched)
    }

    pub fn text(&self) -> String {
        let Watched { servers, tables } = self.watched;
        let (findings, servers) = (count(self.findings.len(), "finding"), count(servers, "server"));
        let mut out =
            format!("{}: {findings} on {servers} and {}\n", self.status, count(tables, "replicated table"));
        for group in self.findings.chunk_by(|a, b| (a.alert, a.severity) == (b.alert, b.severity)) {
            let _ = writeln!(out, "\n{} {}", group[0].severity.as_str().to_uppercase(), group[0].alert);
            for entry in group {
                let cluster = printable(entry.labels.get(crate::labels::CLUSTER).unwrap_or_default());
                let _ = writeln!(out, "  [{cluster}] {}", entry.summary);
            }
        }
        out + &unseen_text(&self.unseen)
    }
}

impl Watched {
    pub fn add(&mut self, view: &crate::view::View<'_>) {
        self.servers += view.servers.len();
        self.tables += view.tables.len();
    }
}

pub fn unseen_text(unseen: &[Unseen]) -> String {
    let line = |it: &Unseen| {
        printable(&format!("  [{}] {} of {}: {}", it.cluster, it.collector, it.target, it.message)) + "\n"
    };
    if unseen.is_empty() {
        String::new()
    } else {
        format!("\nNOT SEEN\n{}", unseen.iter().map(line).collect::<String>())
    }
}
