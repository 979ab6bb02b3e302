//! An explanation for a terminal. Each command stands alone on its line, so that it can be pasted.

use super::text_table;
use crate::base::text::{printable, some_of};
use crate::plans::explanation::{Explanation, ReplicaSummary, ShardExplanation};
use crate::plans::step::Step;

/// A title, and a replica's value if it is known.
type Column = (&'static str, fn(&ReplicaSummary) -> Option<String>);

pub(super) const COLUMNS: [Column; 9] = [
    ("node", |replica| replica.node.clone()),
    ("state", |replica| Some(replica.state.replace('_', " "))),
    ("lost", |replica| replica.is_lost.map(yes_or_no)),
    ("log pointer", |replica| Some(replica.log_pointer?.to_string())),
    ("rows", |replica| Some(replica.rows?.to_string())),
    ("parts", |replica| Some(replica.parts?.to_string())),
    ("detached", |replica| Some(replica.detached_parts?.to_string())),
    ("queue", |replica| Some(replica.queue?.to_string())),
    ("leader", |replica| replica.is_leader.map(yes_or_no)),
];

pub fn text(explanation: &Explanation) -> String {
    let titled =
        |shard: &ShardExplanation| shard_text(&format!("{} on {}", shard.title, explanation.cluster), shard);
    let shards: Vec<String> = explanation.shards.iter().map(titled).collect();
    shards.join("\n")
}

fn shard_text(title: &str, shard: &ShardExplanation) -> String {
    let number = shard.shard.map(|number| format!(", shard {number}")).unwrap_or_default();
    let mut lines = vec![format!("{title}{number}: {}", shard.zookeeper_path), String::new()];
    let header: Vec<_> = std::iter::once("replica").chain(COLUMNS.map(|(title, _)| title)).collect();
    lines.extend(text_table(&header, shard.replicas.iter().map(row).collect()).lines().map(str::to_owned));
    for replica in &shard.replicas {
        lines.extend(
            replica.last_error.iter().map(|error| format!("Last error on {}: {error}", replica.name)),
        );
    }
    if !shard.findings.is_empty() {
        lines.extend([String::new(), "Findings".to_owned()]);
    }
    for same in shard.findings.chunk_by(|a, b| (a.rule, a.severity) == (b.rule, b.severity)) {
        let subjects =
            same.iter().filter_map(|finding| finding.labels.get("replica").or(finding.server.as_deref()));
        let line = format!(
            "  {} {} {}",
            same[0].severity.as_str().to_uppercase(),
            same[0].rule.name,
            some_of(subjects, 5)
        );
        lines.push(line.trim_end().to_owned());
    }
    lines.extend([String::new(), "Diagnosis".to_owned()]);
    lines.extend(shard.diagnosis.iter().map(|line| format!("  - {line}")));
    if !shard.steps.is_empty() {
        lines.extend([
            String::new(),
            "Steps (replwatch runs none of them; stop at the first that fails)".to_owned(),
        ]);
    }
    lines.extend(step_lines("", &shard.steps));
    lines.iter().map(|line| printable(line) + "\n").collect()
}

fn row(replica: &ReplicaSummary) -> Vec<String> {
    let cells = COLUMNS.map(|(_, value)| value(replica).unwrap_or_else(|| "?".to_owned()));
    std::iter::once(replica.name.clone()).chain(cells).collect()
}

pub(super) fn yes_or_no(flag: bool) -> String {
    String::from(if flag { "yes" } else { "no" })
}

/// `within` is the number of the decision that these steps follow from, or empty.
fn step_lines(within: &str, steps: &[Step]) -> Vec<String> {
    let mut lines = Vec::new();
    for (index, step) in steps.iter().enumerate() {
        let number = format!("{within}{}.", index + 1);
        let decision = if step.if_accepted().is_some() { "[YOUR DECISION] " } else { "" };
        let destructive = if step.destructive { "[DESTRUCTIVE] " } else { "" };
        lines.push(format!("{number:>4} {decision}{destructive}{}", step.description));
        lines.extend(step.risk.iter().map(|risk| format!("     Risk: {risk}")));
        for (label, command) in step.commands() {
            lines.extend([format!("     {label}:"), format!("       {command}")]);
        }
        if let Some(then) = step.if_accepted() {
            lines.push("     Only if you accept that:".to_owned());
            lines.extend(step_lines(&number, then).iter().map(|line| format!("     {line}")));
        }
    }
    lines
}
