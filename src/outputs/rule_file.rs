//! The Prometheus rule file. It evaluates nothing: it passes the daemon's firing alerts on.

use std::collections::BTreeMap;

use serde::Serialize;

use super::reference::runbook_url;
use crate::config::Config;
use crate::diagnosis::condition::Kind;
use crate::rules;
use crate::rules::rule::Rule;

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

/// Only the alert's own labels are kept, since any other may differ between daemons, or between a daemon and `ALERTS`.
///
/// An alert that Prometheus has stays while a daemon shows it as inhibited, or as pending again after a restart, and
/// for up to 15 minutes while no daemon has settled on its cluster. One that is out of sight keeps a page, and starts none.
fn expression(rule: &Rule, severities: &str) -> String {
    let name = rule.name;
    let firing = format!("ALERTS{{alertname=\"{name}\", alertstate=\"firing\"}}");
    let subject = crate::base::labels::NAMES.join(", ");
    let unseen = format!("replwatch_out_of_sight_alert{{alert=\"{name}\"}}");
    // What a cut-off daemon last saw is out of date, but that it is cut off is not.
    let unless_cut_off = match rule.kind {
        Kind::Blind | Kind::ClusterUnreachable => String::new(),
        _ => format!(" unless on (instance, clickhouse_cluster) (\n    {CUT_OFF})"),
    };
    format!(
        "max by (job, severity, {subject}) (\n  \
         (replwatch_alert{{alert=\"{name}\", state=\"firing\"{severities}}}{unless_cut_off}\n    \
         unless on (instance, {subject}) {unseen})\n  \
         or ({firing} and on ({subject}) (\n    \
         (replwatch_alert{{alert=\"{name}\", state=~\"pending|inhibited\"}} or {unseen}){unless_cut_off}\n    \
         unless on (instance, {subject}) (\n    {unseen} {TWIN_KNOWS_BETTER})))\n  \
         or ({firing} and on (clickhouse_cluster) last_over_time(replwatch_cluster_settled[15m])\n    \
         unless on (clickhouse_cluster) replwatch_cluster_settled == 1)\n)"
    )
}

pub fn render(config: &Config) -> anyhow::Result<String> {
    let severities = match config.alerts.min_severity {
        crate::config::Severity::Info => "",
        crate::config::Severity::Warning => ", severity!=\"info\"",
        crate::config::Severity::Critical => ", severity=\"critical\"",
    };
    // Prometheus reads labels and annotations as templates.
    let inert = |text: &str| text.replace("{{", "{{ \"{{\" }}");
    let rule = |alert, expr, summary: &str| AlertingRule {
        alert,
        expr,
        hold: None,
        labels: config.alerts.labels.iter().map(|(name, value)| (name.clone(), inert(value))).collect(),
        annotations: [("summary", summary.to_owned()), ("runbook_url", inert(&runbook_url(config, alert)))]
            .into(),
    };
    let subject = "{{ range $name, $value := $labels }}{{ if ne $name \"severity\" }} {{ $name }}={{ $value }}{{ end }}{{ end }}";
    let passed_on =
        |own: &Rule| rule(own.name, expression(own, severities), &format!("{}:{subject}", own.name));
    let mut all: Vec<_> = rules::ALL.iter().copied().map(passed_on).collect();
    let unwatched = "No replwatch answers, so nothing watches replication{{ with $labels.clickhouse_cluster }} on {{ . }}{{ end }}";
    let mut down = rule("ReplwatchDown", NO_DAEMON.to_owned(), unwatched);
    down.hold = Some("5m");
    down.labels.insert("severity".to_owned(), "critical".to_owned());
    all.push(down);
    let file = BTreeMap::from([("groups", [Group { name: "replwatch", rules: all }])]);
    Ok(format!("# Generated by `replwatch rules`.\n{}", serde_saphyr::to_string(&file)?))
}
