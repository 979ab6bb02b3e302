//! The annotations of the Prometheus rules, as Go templates.

use super::links::{leads_to_a_table, own_url};
use crate::base::labels::{NAMES, SENDER};
use crate::config::Config;
use crate::diagnosis::condition::Kind;
use crate::model::cause::FaultCause;
use crate::rules::headline;
use crate::rules::rule::Rule;
use crate::rules::server_label::ServerLabel;

/// Sets `$name` to what `explain` calls the table, and `$table` to its name in a sentence.
const TABLE_NAMES: &str = r#"{{ $name := print $labels.database "." (or $view $labels.table) }}{{ $table := "" }}
{{- if and $labels.database $labels.table }}{{ $table = print $name (and $view " (inner table)") }}
{{- else if $labels.database }}{{ $table = print "database " $labels.database }}
{{- else if $labels.table }}{{ $table = "a table that no longer exists" }}{{ end }}"#;

/// A name that a shell might read otherwise is left out, and the command then explains everything.
const EXPLAIN: &str =
    r#""Run `replwatch explain" (or (and (match `^\w+\.\w+$` $name) (print " " $name)) "") "`.""#;

/// Prometheus reads labels and annotations as templates.
pub fn inert(text: &str) -> String {
    text.replace("{{", "{{ \"{{\" }}")
}

/// The meaning, the cause and the next step. The cause may change while an alert fires, so it cannot be a label of it.
pub fn summary(rule: &Rule) -> String {
    let own_server = match ServerLabel::of(rule.kind) {
        ServerLabel::Subject => "$labels.server".to_owned(),
        ServerLabel::Blamed => "\"\"".to_owned(),
        ServerLabel::BlamedBeside(label) => {
            format!("or $labels.{SENDER} (and (not $labels.{label}) $labels.server) \"\"")
        }
    };
    let names = || NAMES.into_iter().filter(|&name| name != SENDER);
    let matchers: String = names().map(|name| format!(", {name}=%q")).collect();
    let values = Vec::from_iter(names().map(variable_of_label)).join(" ");
    let mut advice = operands(rule.advice(None));
    if rule.kind == Kind::KeeperUnavailable {
        let after_a_wipe = operands(rule.advice(Some(FaultCause::Wiped)));
        advice = format!("(or (and (eq $cause \"{}\") {after_a_wipe}) {advice})", FaultCause::Wiped);
    }
    let (alert, meaning) = (rule.name, operands(headline::of(rule.kind)));
    format!(
        r#"{{{{ $server := {own_server} }}}}{{{{ $cause := "" }}}}{{{{ $view := "" }}}}
{{{{- range printf `replwatch_alert_info{{alert="{alert}"{matchers}}}`
  {values} | query }}}}
{{{{- $cause = .Labels.cause }}}}{{{{ $view = .Labels.view }}}}{{{{ end -}}}}
{TABLE_NAMES}
{{{{- print {meaning}
  (and $cause (print " Cause: " (reReplaceAll "_" " " $cause) ".")) " "
  {advice} | reReplaceAll "[[:cntrl:]]" "?" }}}}"#
    )
}

/// The same page as `links::page_url` gives.
pub fn page_url(config: &Config, rule: &Rule) -> String {
    let cluster = "cluster={{ urlquery $labels.clickhouse_cluster }}";
    let server = format!(
        "{{{{ with or $labels.{SENDER} $labels.server }}}}server?{cluster}&server={{{{ urlquery . }}}}{{{{ end }}}}"
    );
    let route = match leads_to_a_table(rule.kind) {
        true => format!(
            "{{{{ if and $labels.database $labels.table }}}}table?{cluster}&database={{{{ urlquery $labels.database }}}}\
             &table={{{{ urlquery $labels.table }}}}{{{{ else }}}}{server}{{{{ end }}}}"
        ),
        false => server,
    };
    inert(&own_url(config)) + &route
}

fn variable_of_label(name: &str) -> String {
    if name == "server" { "$server".to_owned() } else { format!("$labels.{name}") }
}

/// A headline or a rule's advice, as the operands of `print`.
fn operands(text: &str) -> String {
    let placeholder = |inside: &str| {
        let (lead, name) = inside.split_at(inside.rfind(' ').map_or(0, |space| space + 1));
        let value = match name {
            "explain" => return EXPLAIN.to_owned(),
            "table" => "$table".to_owned(),
            name => variable_of_label(name),
        };
        if lead.is_empty() { value } else { format!("(and {value} (print {lead:?} {value}))") }
    };
    let pieces = text.split(['{', '}']).enumerate().filter(|(_, piece)| !piece.is_empty());
    let operand = |(index, piece)| if index % 2 == 1 { placeholder(piece) } else { format!("{piece:?}") };
    Vec::from_iter(pieces.map(operand)).join(" ")
}
