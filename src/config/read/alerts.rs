//! The `alerts` section. Whatever would make Alertmanager drop a whole batch is refused here.

use std::collections::BTreeMap;

use anyhow::Result;

use super::http_url::{self, Login};
use super::table_patterns;
use crate::config::node::Node;
use crate::config::section::{Section, client_tls, unknown};
use crate::config::tree::Value;
use crate::config::{
    Alertmanager, Alerts, HttpAuth, Overrides, RuleSettings, RuleSpec, Secret, Severity, Threshold, Tls,
};

/// What replwatch adds to an alert's own labels, for Alertmanager or on the `replwatch_alert` series.
const ADDED_LABELS: [&str; 5] = ["alert", "alertname", "inhibited_by", "severity", "state"];

pub fn read(node: &Node, specs: &[RuleSpec]) -> Result<Alerts> {
    let keys = [
        "alertmanagers",
        "resend_interval",
        "inhibit_hold",
        "min_severity",
        "labels",
        "runbook_url",
        "rules",
    ];
    let section = Section::new(node, &keys)?;
    let default = Alerts::default();
    Ok(Alerts {
        alertmanagers: alertmanagers(&section.get("alertmanagers"))?,
        resend_interval: section.get("resend_interval").or(default.resend_interval, Node::interval)?,
        inhibit_hold: section.get("inhibit_hold").or(default.inhibit_hold, Node::duration)?,
        min_severity: section.get("min_severity").or(default.min_severity, severity)?,
        labels: labels(&section.get("labels"))?,
        runbook_url: section.get("runbook_url").optional(runbook_url)?,
        rules: rules(&section.get("rules"), specs)?,
    })
}

fn alertmanagers(node: &Node) -> Result<Vec<Alertmanager>> {
    let mut list: Vec<Alertmanager> = Vec::new();
    for item in node.items() {
        let found = match item.value {
            Value::Map(_) => vec![detailed_alertmanager(&item)?],
            _ => {
                item.words()?.iter().map(|(text, _)| alertmanager(text, &item)).collect::<Result<Vec<_>>>()?
            }
        };
        for next in found {
            match list.iter().find(|earlier| earlier.url == next.url) {
                Some(earlier) => {
                    item.ensure(*earlier == next, "repeats an earlier URL with other settings")?
                }
                None => list.push(next),
            }
        }
    }
    Ok(list)
}

fn alertmanager(text: &str, node: &Node) -> Result<Alertmanager> {
    let (url, login) = http_url::with_login(text, node)?;
    node.ensure(!url.path().contains("/api/v"), "expected Alertmanager's base URL, without /api/v2/alerts")?;
    Ok(Alertmanager { url, auth: login.map_or(HttpAuth::None, basic), tls: Tls::default() })
}

fn detailed_alertmanager(node: &Node) -> Result<Alertmanager> {
    let section = Section::with_secrets(node, &["url", "basic_auth", "tls"], &["bearer_token"])?;
    let url = section.get("url");
    let from_url = alertmanager(url.text()?, &url)?;
    let token = section.secret("bearer_token")?;
    node.ensure(token.as_ref().is_none_or(|token| !token.expose().is_empty()), "bearer_token is empty")?;
    let auth = match (from_url.auth, section.get("basic_auth").optional(basic_auth)?, token) {
        (auth, None, None) | (HttpAuth::None, Some(auth), None) => auth,
        (HttpAuth::None, None, Some(token)) => HttpAuth::Bearer(token),
        _ => return Err(node.mistake("give only one of basic_auth, bearer_token and credentials in the URL")),
    };
    Ok(Alertmanager { url: from_url.url, auth, tls: client_tls(&section.get("tls"))? })
}

fn basic_auth(node: &Node) -> Result<HttpAuth> {
    let section = Section::with_secrets(node, &["username"], &["password"])?;
    Ok(basic(Login { user: section.get("username").string()?, password: section.secret("password")? }))
}

fn basic(login: Login) -> HttpAuth {
    HttpAuth::Basic { username: login.user, password: login.password.unwrap_or_else(|| Secret::new("")) }
}

fn severity(node: &Node) -> Result<Severity> {
    node.text().unwrap_or_default().parse().map_err(|_| node.mistake("expected info, warning or critical"))
}

fn labels(node: &Node) -> Result<BTreeMap<String, String>> {
    let mut labels = BTreeMap::new();
    for (name, entry) in node.entries()? {
        let is_valid = name.starts_with(|c: char| !c.is_ascii_digit())
            && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
        entry.ensure(is_valid, "a label's name has only letters, digits and _, and starts with no digit")?;
        let is_set = ADDED_LABELS.contains(&name) || crate::labels::NAMES.contains(&name);
        entry.ensure(!is_set && !name.starts_with("__"), "is a reserved label")?;
        labels.insert(name.to_owned(), entry.string()?);
    }
    Ok(labels)
}

/// Kept as written. It may have a query, as wiki pages do, but the fragment is the alert's name.
fn runbook_url(node: &Node) -> Result<String> {
    let text = node.text()?;
    node.ensure(!text.contains('#'), "must not have a fragment: the alert's name is added as one")?;
    http_url::plain(text.split_once('?').map_or(text, |(page, _)| page), node)?;
    Ok(text.to_owned())
}

fn rules(node: &Node, specs: &[RuleSpec]) -> Result<BTreeMap<String, RuleSettings>> {
    let mut rules = BTreeMap::new();
    for (name, entry) in node.entries()? {
        let Some(spec) = specs.iter().find(|spec| spec.name == name) else {
            let names: Vec<&str> = specs.iter().map(|spec| spec.name).collect();
            return Err(unknown("rule", node, name, &entry, &names));
        };
        rules.insert(name.to_owned(), rule(&entry, spec)?);
    }
    Ok(rules)
}

fn rule(node: &Node, spec: &RuleSpec) -> Result<RuleSettings> {
    let keys_with = |own: &'static str| ["enabled", "severity", "for", "threshold", own];
    let section = Section::new(node, &keys_with("tables"))?;
    let mut tables = Vec::new();
    for item in section.get("tables").items() {
        let entry = Section::new(&item, &keys_with("match"))?;
        let patterns = table_patterns(&entry.get("match"))?;
        entry.get("match").ensure(!patterns.is_empty(), "is required")?;
        let changes = overrides(&entry, spec)?;
        tables.extend(patterns.into_iter().map(|pattern| (pattern, changes)));
    }
    Ok(RuleSettings { base: overrides(&section, spec)?, tables })
}

fn overrides(section: &Section, spec: &RuleSpec) -> Result<Overrides> {
    Ok(Overrides {
        enabled: section.get("enabled").optional(Node::flag)?,
        severity: section.get("severity").optional(severity)?,
        hold: section.get("for").optional(Node::duration)?,
        threshold: section.get("threshold").optional(|node| match spec.threshold {
            Some(Threshold::Duration(_)) => node.duration().map(Threshold::Duration),
            Some(Threshold::Number(_)) => node.number().map(Threshold::Number),
            None => Err(node.mistake("this rule has no threshold")),
        })?,
    })
}
