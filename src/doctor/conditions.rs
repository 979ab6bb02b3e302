//! What the diagnosis says, so that a cluster that is well connected is not taken for a healthy one.

use super::{Check, Status};
use crate::cluster_report::ClusterReport;
use crate::diagnosis::condition::Kind;
use crate::outputs::overview::first_of_each;

const TARGET: &str = "replication";

/// These are notes: `doctor` fails only on what keeps replwatch from seeing.
pub fn examine(report: &ClusterReport<'_>) -> Vec<Check> {
    let conditions = report.diagnosis.conditions.iter();
    // Blind spots and limits have checks of their own.
    let facts = conditions
        .filter(|found| found.fact().is_some() && found.kind != Kind::Blind && report.spoils_health(found));
    let open = report.diagnosis.open_questions().map(|(condition, _)| condition);
    let lines = first_of_each(facts.chain(open).map(|found| ((!found.is_fault(), found.kind), found)));
    let note =
        |((_, kind), line): ((bool, Kind), String)| Check::new(Status::Note, TARGET, kind.into(), line);
    lines.map(|line| note(line).with_fix("replwatch check")).collect()
}
