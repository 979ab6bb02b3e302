//! Steps as text. Each command stands alone on its line, so that it can be pasted.

use crate::plans::step::{Action, Step};

/// `within` is the number of the decision that these steps follow from, or empty.
pub fn lines(within: &str, steps: &[Step]) -> Vec<String> {
    let numbered = steps.iter().zip(1..);
    numbered.flat_map(|(step, number)| of_one(&format!("{within}{number}."), step)).collect()
}

pub fn of_one(number: &str, step: &Step) -> Vec<String> {
    let mut all = heading(number, step);
    for (label, command) in step.commands() {
        all.extend([format!("     {label}:"), format!("       {command}")]);
    }
    let condition = match step.action {
        Action::Confirm { needs_id: true, .. } => format!("Only if you accept that (--accept {}):", step.id),
        Action::Confirm { .. } => "Only if you accept that (--yes does):".to_owned(),
        Action::CleanUp { .. } => "Only once every proof above has passed (--yes accepts this):".to_owned(),
        _ => return all,
    };
    let inner = lines(number, step.if_accepted().unwrap_or_default());
    all.extend(std::iter::once(condition).chain(inner).map(|line| format!("     {line}")));
    all
}

/// All but its commands.
pub fn heading(number: &str, step: &Step) -> Vec<String> {
    let kind = match step.action {
        Action::Confirm { .. } => "[YOUR DECISION] ",
        Action::Prove { .. } => "[PROOF] ",
        Action::CleanUp { .. } => "[CLEAN-UP] ",
        Action::Manual => "[ADVICE] ",
        _ => "",
    };
    let destructive = if step.destructive { "[DESTRUCTIVE] " } else { "" };
    let first = format!("{number:>4} {kind}{destructive}{}", step.description);
    std::iter::once(first).chain(step.risk.iter().map(|risk| format!("     Risk: {risk}"))).collect()
}
