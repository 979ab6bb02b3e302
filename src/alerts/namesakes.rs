//! A table gains `ensemble` when a namesake appears, and loses it when the namesake goes. Its alerts keep the labels that they
//! began with, since other labels would resolve one page and send another.

use std::collections::HashMap;

use super::Alert;
use crate::base::labels::{Labels, identity};
use crate::rules::finding::Finding;

/// When a finding continues an earlier alert that differs at most in `ensemble`. The surest comes first.
const CONTINUES: [fn(&Finding, &Alert) -> bool; 3] = [
    |new, old| new.ensemble == old.finding.ensemble && !(names_ensemble(new) && names_ensemble(&old.finding)),
    |new, old| new.id() == old.finding.id(),
    // After a start, namesakes pass for one table until their servers have been compared.
    |new, old| !names_ensemble(&old.finding) || (!names_ensemble(new) && old.out_of_sight),
];

pub fn keep_labels<'a>(findings: &mut [Finding], earlier: impl Iterator<Item = &'a Alert>) {
    let mut unclaimed: HashMap<u64, Vec<&Alert>> = HashMap::new();
    for alert in earlier {
        if let Some(id) = id_among_namesakes(&alert.finding) {
            unclaimed.entry(id).or_default().push(alert);
        }
    }
    let mut unmatched: Vec<(u64, &mut Finding)> =
        findings.iter_mut().filter_map(|finding| Some((id_among_namesakes(finding)?, finding))).collect();
    for continues in CONTINUES {
        unmatched.retain_mut(|(id, finding)| {
            let Some(alerts) = unclaimed.get_mut(&*id) else { return false };
            let Some(index) = alerts.iter().position(|alert| continues(finding, alert)) else { return true };
            let ensemble = alerts.swap_remove(index).finding.labels.get("ensemble");
            if finding.labels.get("ensemble") != ensemble {
                let others = finding.labels.iter().filter(|(name, _)| *name != "ensemble");
                finding.labels = Labels::new(others.chain(ensemble.map(|name| ("ensemble", name))));
            }
            false
        });
    }
}

fn names_ensemble(finding: &Finding) -> bool {
    finding.labels.get("ensemble").is_some()
}

/// `None` unless it is about one shard of a table.
fn id_among_namesakes(finding: &Finding) -> Option<u64> {
    let shared = finding.subject().filter(|(name, _)| *name != "ensemble");
    finding.labels.get("zookeeper_path").map(|_| identity(finding.rule.name, shared))
}
