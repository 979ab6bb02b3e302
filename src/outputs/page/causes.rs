//! Alerts in the order in which to read them: each root cause, then what it explains.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap};

use crate::alerts::{Alert, Group, State, by_cause};
use crate::config::Severity;
use crate::diagnosis::condition::Kind;

/// The root causes of one name, and their symptoms by name. No list is empty, and each starts with its most urgent.
#[derive(Default)]
pub struct Family<'a> {
    pub causes: Vec<&'a Alert>,
    pub symptoms: BTreeMap<&'static str, Vec<&'a Alert>>,
}

impl<'a> Family<'a> {
    pub fn alerts(&self) -> impl Iterator<Item = &'a Alert> {
        self.causes.iter().chain(self.symptoms.values().flatten()).copied()
    }
}

pub fn families(mut alerts: Vec<&Alert>) -> Vec<Family<'_>> {
    alerts.sort_by_key(|alert| urgency(alert));
    let mut worst_on_server: HashMap<&str, Severity> = HashMap::new();
    for finding in alerts.iter().filter(|alert| !alert.has_cleared).map(|alert| &alert.finding) {
        if let Some(server) = &finding.server {
            worst_on_server.entry(server).or_insert(finding.severity);
        }
    }
    let mut by_name: BTreeMap<&str, Family<'_>> = BTreeMap::new();
    for Group { cause, symptoms } in by_cause(alerts, |alert| &alert.finding) {
        let family = by_name.entry(cause.finding.rule.name).or_default();
        family.causes.push(cause);
        for symptom in symptoms {
            family.symptoms.entry(symptom.finding.rule.name).or_default().push(symptom);
        }
    }
    // No outage inhibits a loss. Yet a replica that is lost on a dead server is mended by starting that server.
    let weight = |alert: &Alert| match (alert.finding.rule.kind, alert.finding.server.as_deref()) {
        _ if alert.has_cleared => None,
        (Kind::NodeUnreachable, Some(server)) => worst_on_server.get(server).copied(),
        _ => Some(alert.finding.severity),
    };
    let mut families: Vec<_> = by_name.into_values().collect();
    for family in &mut families {
        family.causes.sort_by_key(|alert| urgency(alert));
    }
    families.sort_by_cached_key(|family| {
        let (first, worst) = (family.causes[0], family.alerts().filter_map(weight).max());
        let kind = first.finding.rule.kind;
        let is_outage =
            matches!(kind, Kind::NodeUnreachable | Kind::ClusterUnreachable | Kind::KeeperUnavailable);
        (
            Reverse(worst),
            first.has_cleared,
            !is_outage,
            family.symptoms.is_empty(),
            kind == Kind::Blind,
            urgency(first),
        )
    });
    families
}

fn urgency(alert: &Alert) -> (bool, Reverse<Severity>, bool) {
    (alert.has_cleared, Reverse(alert.finding.severity), alert.state != State::Firing)
}
