//! Replicas that hold different rows.

use std::collections::BTreeMap;

use super::builder::{Plan, list};
use super::case::Case;
use crate::base::text::literal;
use crate::diagnosis::verification::Compared;
use crate::model::cause::FaultCause;

/// It comes before all else: a merge may destroy the rows at any moment.
pub fn protect(case: &Case<'_>, plan: &mut Plan) {
    let backup = format!("replwatch_diverged_{}", case.stamp());
    for protection in Compared::of(case.view, case.table).protections() {
        let holder = protection.holder;
        let Some(sql) = protection.freeze_sql().filter(|_| holder.state.is_some()) else {
            plan.advise(protection.advice());
            continue;
        };
        let description = format!(
            "Before a merge destroys them, keep the rows of {} as hard links in shadow/{backup}. UNFREEZE them \
             when all is well.",
            holder.name
        );
        plan.run(holder, description, format!("{sql} WITH NAME {}", literal(&backup)));
    }
}

pub fn mend(case: &Case<'_>, plan: &mut Plan) {
    let mut parts: BTreeMap<(FaultCause, &str, &str), Vec<&str>> = BTreeMap::new();
    for (difference, _) in Compared::of(case.view, case.table).differences() {
        let key = (difference.cause, difference.replica.as_str(), difference.holder.as_str());
        parts.entry(key).or_default().extend(difference.parts.iter().map(String::as_str));
    }
    for ((cause, replica, holder), parts) in parts {
        let parts = list(parts);
        match cause {
            FaultCause::MissingBlocks => plan
                .advise(format!(
                    "Make {replica} fetch what it lacks: on {holder}, DETACH PART and then ATTACH PART each part that \
                     holds those rows, such as {parts}. Repeat `replwatch verify` until it finds no difference."
                ))
                .risk("No replica serves a part's rows between its DETACH and its ATTACH."),
            FaultCause::DifferentContent => plan
                .advise(format!(
                    "Compare the rows of {parts} on {replica} and {holder}, with WHERE _part = '...', and decide which \
                     are right. On the replica that has those, DETACH PART and then ATTACH PART each of them."
                ))
                .risk("The other version is replaced on every replica, so copy it aside first."),
            _ => plan
                .advise(format!(
                    "Stop inserts, and restart the table on {replica}, which detaches the parts that ZooKeeper does not \
                     know, such as {parts}. On one replica, take the prefix off their names in detached/, and ATTACH \
                     PART each."
                ))
                .risk("Attaching the same rows on a second replica can duplicate them."),
        };
    }
}
