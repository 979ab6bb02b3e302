//! A gate's answer, for a terminal.

use crate::gates::GateAnswer;

pub fn text(answer: &GateAnswer) -> String {
    let mut lines = vec![answer.summary.clone()];
    lines.extend(answer.reasons.iter().map(|reason| format!("  - {}", reason.summary)));
    lines.extend(
        answer.downtime.iter().filter(|_| answer.reasons.is_empty()).map(|downtime| downtime.summary.clone()),
    );
    lines.extend(answer.notes.iter().map(|note| format!("Note: {note}")));
    lines.join("\n") + "\n"
}

/// One line on what `wait` is waiting for. `None` once it is over.
pub fn progress(answer: &GateAnswer) -> Option<String> {
    let first = &answer.reasons.first()?.summary;
    Some(match answer.reasons.len() - 1 {
        0 => first.clone(),
        more => format!("{first} And {more} more."),
    })
}
