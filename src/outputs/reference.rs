//! The runbooks, generated from the rules. The daemon serves them, and `docs/alerts.md` is a copy.

use crate::base::labels::{DOWN, HEARTBEAT};
use crate::base::text::span;
use crate::config::Threshold;
use crate::rules;
use crate::rules::rule::Rule;

/// The alerts that are about replwatch itself, and have no rule.
const OWN: [(&str, &str); 2] = [
    (DOWN, include_str!("runbooks/ReplwatchDown.md")),
    (HEARTBEAT, include_str!("runbooks/ReplwatchHeartbeat.md")),
];

fn defaults(rule: &Rule) -> [String; 3] {
    let threshold = match rule.threshold {
        Some(Threshold::Duration(duration)) => span(duration),
        Some(Threshold::Number(number)) => number.to_string(),
        None => String::new(),
    };
    [rule.severity.to_string(), span(rule.hold), threshold]
}

pub fn runbooks() -> String {
    let mut out = String::from(
        "# Alerts and runbooks\n\n| Alert | Severity | `for` | `threshold` |\n|---|---|---|---|\n",
    );
    for rule in rules::ALL {
        out +=
            &format!("| [{}](#{}) | {} |\n", rule.name, rule.name.to_lowercase(), defaults(rule).join(" | "));
    }
    let own = OWN.map(|(name, runbook)| (name, runbook.to_owned()));
    for (name, runbook) in rules::ALL.iter().map(|rule| (rule.name, rule.runbook())).chain(own) {
        out += &format!("\n## {name}\n\n{}\n", runbook.trim());
    }
    out
}

#[test]
fn the_alerts_page_is_current() {
    crate::fixture::assert_golden("docs/alerts.md", &runbooks());
}
