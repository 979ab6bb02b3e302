//! A report in one word.

use serde::{Deserialize, Serialize};

use crate::base::failure::Cause;
use crate::config::Severity;
use crate::model::cause::FaultCause;
use crate::outputs::overview::Overview;
use crate::rules::finding::Finding;

/// In rising order of urgency.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "UPPERCASE")]
pub enum Status {
    Ok,
    Warning,
    Unknown,
    Critical,
}

impl Status {
    pub(super) fn of<'a>(findings: impl Iterator<Item = &'a Finding>, overview: &Overview) -> Self {
        let of_finding = |finding: &Finding| match finding.severity {
            Severity::Critical => Self::Critical,
            _ if finding.cause == Some(FaultCause::Request(Cause::Limit)) => Self::Unknown,
            Severity::Warning => Self::Warning,
            Severity::Info => Self::Ok,
        };
        let of_sight = if overview.unknown.is_empty() { Self::Ok } else { Self::Unknown };
        findings.map(of_finding).fold(of_sight, Self::max)
    }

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
