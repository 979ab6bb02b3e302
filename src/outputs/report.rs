//! The result of `check`, and of `/api/v1/findings`.

use serde::Serialize;

use super::overview::{Overview, Unknown};
use super::state::DaemonState;
use crate::alerts::{Alert, State};
use crate::base::failure::Cause;
use crate::base::labels::CLUSTER;
use crate::base::text::{count, printable};
use crate::config::Severity;
use crate::model::cause::FaultCause;
use crate::rules::finding::Finding;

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
    #[serde(flatten)]
    finding: Finding,
    #[serde(flatten)]
    timing: Option<Timing>,
}

#[derive(Serialize)]
struct Timing {
    state: State,
    inhibited_by: Option<&'static str>,
    /// Its fault is unknown at present, so this is what was last seen.
    out_of_sight: bool,
    /// Its fault is absent, and it resolves after a quiet spell.
    has_cleared: bool,
}

impl From<Finding> for Entry {
    fn from(finding: Finding) -> Self {
        Self { finding, timing: None }
    }
}

impl From<&Alert> for Entry {
    fn from(alert: &Alert) -> Self {
        let timing = Timing {
            state: alert.state,
            inhibited_by: alert.inhibited_by,
            out_of_sight: alert.out_of_sight,
            has_cleared: alert.has_cleared,
        };
        Self { finding: alert.finding.clone(), timing: Some(timing) }
    }
}

#[derive(Serialize)]
pub struct Report {
    pub status: Status,
    findings: Vec<Entry>,
    #[serde(flatten)]
    pub overview: Overview,
}

impl Report {
    pub fn new(findings: Vec<Entry>, overview: Overview) -> Self {
        let of_finding = |Entry { finding, .. }: &Entry| match finding.severity {
            Severity::Critical => Status::Critical,
            _ if finding.cause == Some(FaultCause::Request(Cause::Limit)) => Status::Unknown,
            Severity::Warning => Status::Warning,
            Severity::Info => Status::Ok,
        };
        let statuses =
            findings.iter().map(of_finding).chain(overview.unknown.first().map(|_| Status::Unknown));
        Self { status: statuses.max().unwrap_or(Status::Ok), findings, overview }
    }

    pub fn of_daemon(state: &DaemonState) -> Self {
        let (mut findings, mut overview) = (Vec::new(), Overview::default());
        for cluster in &state.clusters {
            findings.extend(cluster.monitor.alerts.iter().map(|alert| Entry::from(&**alert)));
            overview.merge(cluster.overview.clone());
        }
        Self::new(findings, overview)
    }

    /// The findings, less each replica's lack of znodes where a wipe already says so.
    fn distinct_findings(&self) -> Vec<&Finding> {
        let all = || self.findings.iter().map(|entry| &entry.finding);
        let wipes: Vec<&Finding> = all().filter(|finding| finding.is_wipe()).collect();
        let repeats = |finding: &Finding, wipe: &Finding| {
            finding.cause == Some(FaultCause::MetadataMissing)
                && finding.ensemble == wipe.ensemble
                && finding.labels.get(CLUSTER) == wipe.labels.get(CLUSTER)
        };
        all().filter(|finding| !wipes.iter().any(|wipe| repeats(finding, wipe))).collect()
    }

    pub fn text(&self) -> String {
        let distinct = self.distinct_findings();
        let Overview { unknown, notes, watched } = &self.overview;
        let (findings, servers) = (count(distinct.len(), "finding"), count(watched.servers, "server"));
        let mut out = format!(
            "{}: {findings} on {servers} and {}\n",
            self.status,
            count(watched.tables, "replicated table")
        );
        for group in distinct.chunk_by(|a, b| (a.rule, a.severity) == (b.rule, b.severity)) {
            let title = format!("{} {}", group[0].severity.as_str().to_uppercase(), group[0].rule.name);
            let line = |finding: &&Finding| {
                format!("[{}] {}", finding.labels.get(CLUSTER).unwrap_or_default(), finding.summary)
            };
            out += &section(&title, group.iter().map(line));
        }
        let notes = notes.iter().map(|note| format!("[{}] {}", note.cluster, note.message));
        out + &unknown_text(unknown) + &section("NO ALERT, BUT WORTH KNOWING", notes)
    }
}

pub fn unknown_text(unknown: &[Unknown]) -> String {
    section("NOT SEEN", unknown.iter().map(Unknown::line))
}

/// Empty if it has no line.
fn section(title: &str, lines: impl Iterator<Item = String>) -> String {
    let body: String = lines.map(|line| format!("  {}\n", printable(&line))).collect();
    if body.is_empty() { body } else { format!("\n{title}\n{body}") }
}
