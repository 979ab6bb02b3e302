//! An explanation for a terminal. Each command stands alone on its line, so that it can be pasted.

use super::model::{Explanation, ReplicaSummary, Shard, Step};
use crate::outputs::text_table;
use crate::text::{printable, table_name};

pub fn text(explanation: &Explanation) -> String {
    let title =
        format!("{} on {}", table_name(&explanation.database, &explanation.table), explanation.cluster);
    let shards: Vec<String> = explanation.shards.iter().map(|shard| shard_text(&title, shard)).collect();
    shards.join("\n")
}

fn shard_text(title: &str, shard: &Shard) -> String {
    let number = shard.shard.map(|number| format!(", shard {number}")).unwrap_or_default();
    let mut lines = vec![format!("{title}{number}: {}", shard.zookeeper_path), String::new()];
    let header =
        ["replica", "node", "state", "lost", "log pointer", "rows", "parts", "detached", "queue", "leader"];
    lines.extend(text_table(&header, shard.replicas.iter().map(row).collect()).lines().map(str::to_owned));
    for replica in &shard.replicas {
        lines.extend(
            replica.last_error.iter().map(|error| format!("Last error on {}: {error}", replica.name)),
        );
    }
    lines.extend([String::new(), "Diagnosis".to_owned()]);
    lines.extend(shard.diagnosis.iter().map(|line| format!("  - {line}")));
    if !shard.steps.is_empty() {
        lines.extend([
            String::new(),
            "Steps (replwatch runs none of them; stop at the first that fails)".to_owned(),
        ]);
    }
    for (index, step) in shard.steps.iter().enumerate() {
        lines.extend(step_lines(index + 1, step));
    }
    lines.iter().map(|line| printable(line) + "\n").collect()
}

fn row(replica: &ReplicaSummary) -> Vec<String> {
    let number = |value: Option<u64>| value.map_or("?".to_owned(), |value| value.to_string());
    let flag = |value: Option<bool>| value.map_or("?", |value| if value { "yes" } else { "no" }).to_owned();
    vec![
        replica.name.clone(),
        replica.node.clone().unwrap_or_else(|| "?".to_owned()),
        replica.state.replace('_', " "),
        flag(replica.is_lost),
        number(replica.log_pointer),
        number(replica.rows),
        number(replica.parts),
        number(replica.detached_parts),
        number(replica.queue),
        flag(replica.is_leader),
    ]
}

fn step_lines(number: usize, step: &Step) -> Vec<String> {
    let mark = if step.destructive { "[DESTRUCTIVE] " } else { "" };
    let mut lines = vec![format!("{number:>3}. {mark}{}", step.description)];
    lines.extend(step.risk.iter().map(|risk| format!("     Risk: {risk}")));
    for (label, command) in step.commands() {
        lines.extend([format!("     {label}:"), format!("       {command}")]);
    }
    lines
}
