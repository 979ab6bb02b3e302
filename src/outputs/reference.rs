//! The runbooks, generated from the rules. The daemon serves them, and `docs/alerts.md` is a copy.

use crate::base::text::span;
use crate::config::{Config, Threshold};
use crate::rules;
use crate::rules::rule::Rule;

/// The alerts that are about replwatch itself, and have no rule.
const OWN: [(&str, &str); 2] = [
    ("ReplwatchDown", include_str!("runbooks/ReplwatchDown.md")),
    ("ReplwatchHeartbeat", include_str!("runbooks/ReplwatchHeartbeat.md")),
];

pub fn runbook_url(config: &Config, alert: &str) -> String {
    let page = config.alerts.runbook_url.clone().unwrap_or_else(|| format!("{}runbooks", own_url(config)));
    format!("{page}#{}", alert.to_lowercase())
}

/// The status page's URL, with its trailing slash.
pub fn own_url(config: &Config) -> String {
    let scheme = if config.web.tls.is_some() { "https" } else { "http" };
    let url = config
        .external_url
        .as_ref()
        .map_or_else(|| format!("{scheme}://{}", config.listen), ToString::to_string);
    format!("{}/", url.trim_end_matches('/'))
}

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
