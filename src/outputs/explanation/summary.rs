//! The whole plan in a few lines, for a reader who will not get to its steps.

use std::collections::BTreeSet;

use crate::base::text::{count, some_of};
use crate::plans::explanation::{Explanation, ShardExplanation, count_subjects};
use crate::plans::step::{Action, Step, flattened};
use crate::plans::task::Stage;
use crate::rules::finding::Finding;

/// Of each list. The entries below have them all.
const SHOWN: usize = 12;

pub fn lines(explanation: &Explanation) -> Vec<String> {
    let mut lines = vec![headline(explanation)];
    let mut section = |title: &str, body: Vec<String>| {
        if !body.is_empty() {
            lines.extend([String::new(), title.to_owned()]);
            lines.extend(body.iter().map(|line| format!("  {line}")));
        }
    };
    let findings = explanation.findings.iter().map(|finding| {
        format!("{} {}: {}", finding.severity.as_str().to_uppercase(), finding.rule.name, finding.summary)
    });
    section("Read this first", findings.chain(explanation.diagnosis.iter().cloned()).collect());
    section("The plan, in order", outline(explanation));
    section("Decisions. Each is skipped unless you add its --accept", decisions(explanation));
    lines
}

/// Whether `repair` would do anything, given a yes to every decision.
pub fn has_work(explanation: &Explanation) -> bool {
    explanation.shards.iter().any(|entry| flattened(&entry.steps).into_iter().any(Step::is_runnable))
}

fn headline(explanation: &Explanation) -> String {
    let troubled = || explanation.shards.iter().filter(|entry| !entry.healthy);
    let counted = [(Stage::Table, "table"), (Stage::Database, "database"), (Stage::Server, "server")]
        .map(|(stage, noun)| (count_subjects(troubled().filter(|entry| entry.stage == stage)), noun));
    let named: Vec<_> =
        counted.iter().filter(|(number, _)| *number > 0).map(|(number, noun)| count(*number, noun)).collect();
    let (cluster, healthy) = (&explanation.cluster, count(explanation.healthy_tables, "table"));
    match (explanation.healthy, named.is_empty()) {
        (true, _) => format!("HEALTHY on {cluster}: {healthy}. There is nothing to do."),
        (false, false) if explanation.healthy_tables == 0 => {
            format!("NOT HEALTHY on {cluster}: {}.", named.join(", "))
        }
        (false, true) if explanation.healthy_tables == 0 => format!("NOT HEALTHY on {cluster}."),
        (false, true) => {
            format!("NOT HEALTHY on {cluster}, though nothing is wrong with the {healthy} seen.")
        }
        (false, false) => format!("NOT HEALTHY on {cluster}: {}. Healthy: {healthy}.", named.join(", ")),
    }
}

/// One line for all entries that have the same trouble and the same kind of cure.
fn outline(explanation: &Explanation) -> Vec<String> {
    let mut groups: Vec<(_, Vec<&ShardExplanation>)> = Vec::new();
    for entry in explanation.shards.iter().filter(|entry| !entry.healthy) {
        let key = (entry.stage, trouble(&entry.findings), cure(&entry.steps));
        match groups.iter_mut().find(|(other, _)| *other == key) {
            Some((_, entries)) => entries.push(entry),
            None => groups.push((key, vec![entry])),
        }
    }
    let lines = groups.iter().map(|((_, trouble, cure), entries)| {
        let titles = some_of(entries.iter().map(|entry| entry.title.as_str()), 3);
        match entries.iter().map(|entry| entry.steps.len()).sum() {
            0usize => format!("{titles}: {trouble}. {cure}."),
            steps => format!("{titles}: {trouble}. {}: {cure}.", count(steps, "step")),
        }
    });
    shortened(lines.map(|line| vec![line]).collect())
}

fn trouble(findings: &[Finding]) -> String {
    let mut seen = BTreeSet::new();
    let distinct = findings.iter().filter(|finding| seen.insert(finding.rule.name));
    let names = distinct.map(|finding| match finding.cause {
        Some(cause) => format!("{} ({})", finding.rule.name, cause.words()),
        None => finding.rule.name.to_owned(),
    });
    if findings.is_empty() { "no finding of its own".to_owned() } else { some_of(names, 2) }
}

fn cure(steps: &[Step]) -> String {
    let has = |kind: fn(&Step) -> bool| steps.iter().any(kind);
    let kinds = [
        (has(Step::is_runnable), "to run"),
        (has(|step| matches!(step.action, Action::Prove { .. })), "with a proof"),
        (has(|step| matches!(step.action, Action::Confirm { .. })), "a decision"),
        (has(|step| step.action == Action::Manual), "advice to read"),
        (steps.is_empty(), "No steps of its own"),
    ];
    kinds.iter().filter(|(is_there, _)| *is_there).map(|(_, words)| *words).collect::<Vec<_>>().join(", ")
}

fn decisions(explanation: &Explanation) -> Vec<String> {
    let mut decisions = Vec::new();
    for entry in &explanation.shards {
        for step in flattened(&entry.steps) {
            if matches!(step.action, Action::Confirm { needs_id: true, .. }) {
                let question = format!("--accept {}  {}: {}", step.id, entry.title, step.description);
                let risk = step.risk.iter().map(|risk| format!("    Risk: {risk}"));
                decisions.push(std::iter::once(question).chain(risk).collect());
            }
        }
    }
    shortened(decisions)
}

fn shortened(items: Vec<Vec<String>>) -> Vec<String> {
    let more = items.len().checked_sub(SHOWN).filter(|&more| more > 0);
    items
        .into_iter()
        .take(SHOWN)
        .flatten()
        .chain(more.map(|more| format!("... and {more} more, below.")))
        .collect()
}
