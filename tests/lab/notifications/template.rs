//! The shipped template, as Slack gets it from a real Alertmanager.

use serde_json::{Value, json};
use xtask::{Webhook, wait_for_with};

use super::post;
use crate::paging::Pager;

const SITE: &str = "https://ops.example/replwatch";

fn alert(name: &str, severity: &str, server: &str, table: &str) -> Value {
    json!({
        "labels": {
            "alertname": name, "clickhouse_cluster": "prod", "severity": severity, "server": server, "table": table,
        },
        "annotations": {
            "summary": format!("A {severity} fault of <!here>."),
            "page_url": format!("{SITE}/table?cluster=prod&database=d&table={table}"),
            "runbook_url": format!("{SITE}/runbooks"),
        },
    })
}

#[track_caller]
fn wait_message(chat: &Webhook, [title, summary, link]: [&str; 3]) {
    let text = format!("{summary}\n{SITE}/{link} Runbook: {SITE}/runbooks");
    let is_it = |message: &Value| {
        message["attachments"][0]["title"] == title && message["attachments"][0]["text"] == text.as_str()
    };
    wait_for_with(
        &format!("the message\n{title}\n{text}"),
        || chat.notifications().iter().any(is_it),
        || format!("{:#}", json!(chat.notifications())),
    );
}

#[test]
fn two_hundred_alerts_are_three_lines() {
    let chat = Webhook::start();
    let pager = Pager::with_chat(Some(&chat));
    let many = (0..200).map(|table| alert("Many", "critical", "ch2:8123", &format!("t{table}")));
    let mut few = vec![
        alert("One", "warning", "ch2:8123", "t"),
        alert("Mixed", "warning", "ch1:8123", "a"),
        alert("Mixed", "critical", "ch2:8123", "b"),
        alert("Mixed", "warning", "ch3:8123", "c"),
    ];
    post(&pager, "alerts", &many.chain(few.clone()).collect());
    let (example, table) =
        ("For example: A critical fault of ‹!here>.", "table?cluster=prod&database=d&table=t");
    let server = "server?cluster=prod&server=ch2%3A8123";
    wait_message(&chat, ["[CRITICAL] Many on prod, ch2:8123: 200 firing", example, server]);
    wait_message(&chat, ["[WARNING] One on prod, ch2:8123", "A warning fault of ‹!here>.", table]);
    wait_message(&chat, ["[CRITICAL] Mixed on prod: 3 firing", example, ""]);

    few.truncate(2);
    few.iter_mut().for_each(|alert| alert["endsAt"] = json!(jiff::Timestamp::now().to_string()));
    post(&pager, "alerts", &json!(few));
    wait_message(&chat, ["[RESOLVED] One on prod, ch2:8123", "It was: A warning fault of ‹!here>.", table]);
    wait_message(&chat, ["[CRITICAL] Mixed on prod: 2 firing, 1 resolved", example, ""]);
}
