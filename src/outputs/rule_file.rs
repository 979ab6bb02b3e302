//! The Prometheus rule file. It evaluates nothing: it passes the daemon's firing alerts on.

use std::collections::BTreeMap;

use serde::Serialize;

use super::links::runbook_url;
use super::rule_annotations::{self, inert};
use crate::base::labels::{DOWN, NAMES, SENDER};
use crate::config::{Config, Severity};
use crate::diagnosis::condition::Kind;
use crate::rules;
use crate::rules::rule::Rule;
use crate::rules::server_label::ServerLabel;

#[derive(Serialize)]
struct Group {
    name: &'static str,
    rules: Vec<AlertingRule>,
}

#[derive(Serialize)]
struct AlertingRule {
    alert: &'static str,
    expr: String,
    #[serde(rename = "for", skip_serializing_if = "Option::is_none")]
    hold: Option<&'static str>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    labels: BTreeMap<String, String>,
    annotations: BTreeMap<&'static str, String>,
}

/// A daemon that reaches no server, while a settled twin reads everything.
const CUT_OFF: &str = "max by (instance, clickhouse_cluster) (clickhouse_server_up) == 0 and on (clickhouse_cluster) (\n    \
    min by (instance, clickhouse_cluster) (replwatch_collector_up) == 1 \
    and on (instance, clickhouse_cluster) replwatch_cluster_settled == 1)";

/// Narrows alerts to those of a blind daemon whose settled twin reads everything, and so would have them too.
const TWIN_KNOWS_BETTER: &str = r#"and on (instance, clickhouse_cluster) replwatch_alert{alert="ReplwatchBlind"}
    and on (clickhouse_cluster) (min by (instance, clickhouse_cluster) (replwatch_collector_up) == 1
      and on (instance, clickhouse_cluster) replwatch_cluster_settled == 1
      unless on (instance, clickhouse_cluster) replwatch_alert{alert="ReplwatchBlind"})"#;

/// Each cluster that was watched within a day by a daemon that is now gone, and is watched by no other. It stays
/// past that day while a target is down. A target's own label names a cluster whose daemon has never answered. With no
/// cluster known, it is enough that no daemon answers.
const NO_DAEMON: &str = r#"group by (clickhouse_cluster) (
  (last_over_time(replwatch_cluster_settled[1d]) unless on (instance) up{job="replwatch"} == 1)
  or (ALERTS{alertname="ReplwatchDown", alertstate="firing", clickhouse_cluster!=""} and on () up{job="replwatch"} == 0)
  or up{job="replwatch", clickhouse_cluster!=""} == 0
) unless on (clickhouse_cluster) replwatch_cluster_settled
or (absent(up{job="replwatch"} == 1) unless on () last_over_time(replwatch_cluster_settled[1d])
  unless on () up{job="replwatch", clickhouse_cluster!=""})"#;

/// The labels that tell a rule's alerts apart, and how to give a series the one among them that is derived.
struct Identity(ServerLabel);

impl Identity {
    fn labels(&self) -> String {
        let server = match self.0 {
            ServerLabel::Subject => Some("server"),
            ServerLabel::Blamed => None,
            ServerLabel::BlamedBeside(_) => Some("subject_server"),
        };
        let others = NAMES.into_iter().filter(|name| !["server", SENDER].contains(name));
        Vec::from_iter(others.chain(server)).join(", ")
    }

    fn derived_for(&self, series: &str) -> String {
        let ServerLabel::BlamedBeside(label) = self.0 else { return series.to_owned() };
        format!(
            r#"label_replace(label_replace({series},
    "subject_server", "$1", "server", "(.*)"), "subject_server", "$1", "{label}", "(?s)(.+)")"#
        )
    }
}

/// Only the alert's own labels are kept, since any other may differ between daemons, or between a daemon and `ALERTS`.
///
/// An alert that Prometheus has stays while a daemon shows it as inhibited, or as pending again after a restart, and
/// for up to 15 minutes while no daemon has settled on its cluster. One that is out of sight keeps a page, and starts none.
/// It also keeps the server that it first blamed, whichever a twin or a later daemon names.
fn expression(rule: &Rule, severities: &str) -> String {
    let (name, identity) = (rule.name, Identity(ServerLabel::of(rule.kind)));
    let subject = identity.labels();
    let series = |selector: String| identity.derived_for(&selector);
    let paging = series(format!("ALERTS{{alertname=\"{name}\", alertstate=\"firing\"}}"));
    let firing = series(format!("replwatch_alert{{alert=\"{name}\", state=\"firing\"{severities}}}"));
    let held_back = series(format!("replwatch_alert{{alert=\"{name}\", state=~\"pending|inhibited\"}}"));
    let unseen = series(format!("replwatch_out_of_sight_alert{{alert=\"{name}\"}}"));
    // What a cut-off daemon last saw is out of date, but that it is cut off is not.
    let unless_cut_off = match rule.kind {
        Kind::Blind | Kind::ClusterUnreachable => String::new(),
        _ => format!(" unless on (instance, clickhouse_cluster) (\n    {CUT_OFF})"),
    };
    let alerts = format!(
        "max by (job, severity, {subject}) (\n  \
         ({firing}{unless_cut_off}\n    \
         unless on (instance, {subject}) {unseen})\n  \
         or ({paging} and on ({subject}) (\n    \
         ({held_back} or {unseen}){unless_cut_off}\n    \
         unless on (instance, {subject}) (\n    {unseen} {TWIN_KNOWS_BETTER})))\n  \
         or ({paging} and on (clickhouse_cluster) last_over_time(replwatch_cluster_settled[15m])\n    \
         unless on (clickhouse_cluster) replwatch_cluster_settled == 1)\n)"
    );
    let with_servers = |labels: &str| {
        format!(
            "{alerts} * on ({subject}) group_left ({labels})\n\
             topk by ({subject}) (1, {paging}\n  or on ({subject}) {firing})"
        )
    };
    match identity.0 {
        ServerLabel::Subject => alerts,
        ServerLabel::Blamed => with_servers("server"),
        ServerLabel::BlamedBeside(_) => {
            format!("max without (subject_server) ({})", with_servers(&format!("server, {SENDER}")))
        }
    }
}

pub fn render(config: &Config) -> anyhow::Result<String> {
    let severities = match config.alerts.min_severity {
        Severity::Info => "",
        Severity::Warning => ", severity!=\"info\"",
        Severity::Critical => ", severity=\"critical\"",
    };
    let rule = |alert, expr, summary: String| AlertingRule {
        alert,
        expr,
        hold: None,
        labels: config.alerts.labels.iter().map(|(name, value)| (name.clone(), inert(value))).collect(),
        annotations: [("summary", summary), ("runbook_url", inert(&runbook_url(config, alert)))].into(),
    };
    let passed_on = |own: &Rule| {
        let mut passed = rule(own.name, expression(own, severities), rule_annotations::summary(own));
        passed.annotations.insert("page_url", rule_annotations::page_url(config, own));
        passed
    };
    let mut all: Vec<_> = rules::ALL.iter().copied().map(passed_on).collect();
    if config.alerts.is_enabled(DOWN) {
        let unwatched = "No replwatch answers, so nothing watches replication\
            {{ with $labels.clickhouse_cluster }} on {{ . }}{{ end }}. Read the daemon's log, and start it.";
        let mut down = rule(DOWN, NO_DAEMON.to_owned(), unwatched.to_owned());
        down.hold = Some("5m");
        down.labels.insert("severity".to_owned(), "critical".to_owned());
        all.push(down);
    }
    let file = BTreeMap::from([("groups", [Group { name: "replwatch", rules: all }])]);
    Ok(format!("# Generated by `replwatch rules`.\n{}", serde_saphyr::to_string(&file)?))
}
