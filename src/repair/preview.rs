//! A plan as `repair` shows it before it asks. `explain` prints every query in full.

use super::job::{Accepted, Job};
use crate::base::text::one_line;
use crate::plans::step::{Action, Step};
use crate::plans::znode_change::ZnodeOp;

const STATEMENT_CHARS: usize = 400;

pub fn lines(job: &Job, accepted: &Accepted) -> Vec<String> {
    let mut lines = vec![job.title()];
    lines.extend(job.diagnosis.iter().map(|line| format!("  {line}")));
    add_steps(&mut lines, "  ", &job.task.steps, accepted);
    lines.push(String::new());
    lines
}

fn add_steps(lines: &mut Vec<String>, indent: &str, steps: &[Step], accepted: &Accepted) {
    for step in steps {
        let label = match &step.action {
            Action::Confirm { .. } if accepted.contains(&step.id) => "[ACCEPTED] ".to_owned(),
            Action::Confirm { needs_id: true, .. } => format!("[SKIPPED WITHOUT --accept {}] ", step.id),
            Action::Confirm { .. } => "[YOUR DECISION] ".to_owned(),
            Action::Manual => "[BY HAND] ".to_owned(),
            _ if step.destructive => "[DESTRUCTIVE] ".to_owned(),
            _ => String::new(),
        };
        lines.push(format!("{indent}- {label}{}", step.description));
        lines.extend(step.risk.iter().map(|risk| format!("{indent}    Risk: {risk}")));
        lines
            .extend(change(step).map(|change| format!("{indent}    {}", one_line(&change, STATEMENT_CHARS))));
        add_steps(lines, &format!("{indent}    "), step.if_accepted().unwrap_or_default(), accepted);
    }
}

fn change(step: &Step) -> Option<String> {
    match &step.action {
        Action::Sql { node, sql, .. } => Some(format!("on {node}: {sql}")),
        Action::Znode { znode } => Some(match &znode.op {
            ZnodeOp::Create { .. } => format!("create {}", znode.path),
            ZnodeOp::Set { value, version } => {
                format!("set {} to {value:?}, at version {version}", znode.path)
            }
            ZnodeOp::Delete { version } => format!("delete {}, at version {version}", znode.path),
        }),
        _ => None,
    }
}
