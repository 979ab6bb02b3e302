//! An explanation for a terminal: the summary, then each entry with its steps.

mod script;
mod steps;
mod summary;

pub use self::script::script;
use super::text_table;
use crate::base::text::{printable, some_of};
use crate::plans::explanation::{Explanation, ReplicaSummary, ShardExplanation};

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

/// `repair_command` carries this very plan out.
pub fn text(explanation: &Explanation, repair_command: &str) -> String {
    let is_of_one_table = explanation.table.is_some();
    let offer = summary::has_work(explanation).then(|| {
        let how =
            "Nothing has been changed. Take the steps in order and stop at the first that fails, or run:";
        vec![how.to_owned(), format!("  {repair_command}")]
    });
    let mut blocks = Vec::new();
    if !(is_of_one_table && explanation.healthy) {
        blocks.push(summary::lines(explanation));
    }
    blocks.extend(offer.clone());
    let (full, brief): (Vec<_>, Vec<_>) =
        explanation.shards.iter().partition(|entry| is_of_one_table || !entry.steps.is_empty());
    blocks.extend(without_steps(&brief));
    blocks.extend(full.iter().map(|entry| entry_lines(&explanation.cluster, entry)));
    // A terminal is left showing the end.
    blocks.extend(offer);
    let joined = |lines: &Vec<String>| lines.iter().map(|line| printable(line) + "\n").collect::<String>();
    blocks.iter().map(joined).collect::<Vec<_>>().join("\n")
}

/// Neighbours with the same diagnosis share it.
fn without_steps(entries: &[&ShardExplanation]) -> Vec<Vec<String>> {
    let block = |same: &[&ShardExplanation]| {
        let titles = some_of(same.iter().map(|entry| entry.title.as_str()), 10);
        let diagnosis = same[0].diagnosis.iter().map(|line| format!("  - {line}"));
        std::iter::once(format!("== {titles}")).chain(diagnosis).collect()
    };
    entries.chunk_by(|a, b| a.diagnosis == b.diagnosis).map(block).collect()
}

fn entry_lines(cluster: &str, entry: &ShardExplanation) -> Vec<String> {
    let mut title = format!("== {} on {cluster}", entry.title);
    let number = entry.shard.map(|number| format!(", shard {number}"));
    title.extend(number.filter(|number| !entry.title.ends_with(number)));
    if !entry.zookeeper_path.is_empty() {
        title += &format!(": {}", entry.zookeeper_path);
    }
    let mut lines = vec![title];
    if !entry.replicas.is_empty() {
        let header: Vec<_> = std::iter::once("replica").chain(COLUMNS.map(|(title, _)| title)).collect();
        lines.push(String::new());
        lines
            .extend(text_table(&header, entry.replicas.iter().map(row).collect()).lines().map(str::to_owned));
    }
    for replica in &entry.replicas {
        lines.extend(
            replica.last_error.iter().map(|error| format!("Last error on {}: {error}", replica.name)),
        );
    }
    if !entry.findings.is_empty() {
        lines.extend([String::new(), "Findings".to_owned()]);
    }
    for same in entry.findings.chunk_by(|a, b| (a.rule, a.severity) == (b.rule, b.severity)) {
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
    lines.extend(entry.diagnosis.iter().map(|line| format!("  - {line}")));
    if !entry.steps.is_empty() {
        lines.extend([String::new(), "Steps".to_owned()]);
    }
    lines.extend(steps::lines("", &entry.steps));
    lines
}

fn row(replica: &ReplicaSummary) -> Vec<String> {
    let cells = COLUMNS.map(|(_, value)| value(replica).unwrap_or_else(|| "?".to_owned()));
    std::iter::once(replica.name.clone()).chain(cells).collect()
}

pub(super) fn yes_or_no(flag: bool) -> String {
    String::from(if flag { "yes" } else { "no" })
}
