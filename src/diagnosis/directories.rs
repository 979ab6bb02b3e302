//! Directories of a table's znodes that grow without bound.

use super::examiner::{Context, OrUnknown, Outcome, RIGHT, fault};
use crate::model::cause::FaultCause;
use crate::model::view::Table;

pub fn too_many_znodes(context: &Context<'_>, table: &Table<'_>) -> Outcome {
    let znodes = table.znodes.or_not_read()?;
    if !znodes.replicas.iter().any(|replica| replica.registered) {
        return RIGHT;
    }
    let threshold = context.threshold_number();
    let mut outcome = RIGHT;
    for (directory, children) in znodes.swept.directories() {
        if children as f64 <= threshold {
            continue;
        }
        let kept = match kept_by_settings(table, directory).or_not_read() {
            Ok(kept) => kept as f64,
            Err(reason) => {
                outcome = Err(reason);
                continue;
            }
        };
        // Clean-ups are periodic, so a busy directory overshoots its setting.
        if children as f64 > kept + kept.min(threshold) {
            let (subject, path) = (context.subject, table.path);
            let asked = if kept > 0.0 { format!(", though its settings keep {kept}") } else { String::new() };
            return fault(
                directory,
                format!("{subject} has {children} znodes in {path}/{directory}{asked}."),
            );
        }
    }
    outcome
}

/// Replicas may differ, and the most generous counts.
fn kept_by_settings(table: &Table<'_>, directory: FaultCause) -> Option<u64> {
    if directory == FaultCause::BlockNumbers {
        return Some(0);
    }
    let of_replicas = table.replicas.iter().filter_map(|replica| {
        let (own, settings) = (replica.settings()?, replica.server?.settings()?);
        if directory == FaultCause::Log {
            return own.log_limit;
        }
        let (database, name) = replica.local_name;
        let kept = settings.own_znodes_kept.get(database, name).unwrap_or(&settings.znodes_kept);
        kept.each().into_iter().find(|(named, _)| *named == directory).map(|(_, children)| children)
    });
    of_replicas.max()
}
