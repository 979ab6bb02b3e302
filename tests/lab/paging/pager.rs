//! Alertmanager with the shipped grouping, and the pages that it sends.

use serde_json::{Value, json};
use xtask::{Alertmanager, Webhook, wait_for_with, workspace_root};

const SHIPPED: &str = include_str!("../../../deploy/alertmanager/alertmanager.yml");

pub struct Pager {
    pub alertmanager: Alertmanager,
}

impl Pager {
    pub fn start() -> Self {
        Self::with_chat(None)
    }

    /// Only the waits and the receivers' addresses differ from what is shipped. `chat` stands in for Slack.
    pub fn with_chat(chat: Option<&Webhook>) -> Self {
        let mut config: Value = serde_saphyr::from_str(SHIPPED).expect("the shipped config is YAML");
        config["route"]["group_wait"] = json!("1s");
        config["route"]["group_interval"] = json!("2s");
        for receiver in config["receivers"].as_array_mut().expect("the shipped config has receivers") {
            receiver["webhook_configs"][0]["url"] = json!("WEBHOOK_URL");
        }
        config["templates"][0] =
            json!(workspace_root().join("deploy/alertmanager").join(text(&config["templates"][0])));
        let slack = &mut config["receivers"][0]["slack_configs"];
        match chat {
            Some(chat) => slack[0]["api_url"] = json!(chat.url),
            None => *slack = json!([]),
        }
        Self { alertmanager: Alertmanager::builder().config(&config.to_string()).start() }
    }

    pub fn url(&self) -> &str {
        &self.alertmanager.url
    }

    #[track_caller]
    pub fn wait_active(&self, alert: &str) -> Value {
        self.alertmanager.wait_alert(alert, &[])
    }

    /// `status` is `firing` or `resolved`.
    #[track_caller]
    pub fn wait_notified(&self, alert: &str, status: &str) {
        wait_for_with(
            &format!("a notification that {alert} is {status}"),
            || !self.alertmanager.webhook.notifications_of(alert, status).is_empty(),
            || format!("{:#}", json!(self.alertmanager.webhook.notifications())),
        );
    }

    /// The alert name and status of all that the person on call has received, in order.
    #[track_caller]
    pub fn assert_pages(&self, expected: &[(&str, &str)]) {
        let mut pages = self.alertmanager.webhook.notifications();
        pages.retain(|page| page["receiver"] != "dead-mans-switch");
        let received: Vec<(&str, &str)> = pages
            .iter()
            .map(|page| (text(&page["commonLabels"]["alertname"]), text(&page["status"])))
            .collect();
        assert_eq!(received, expected, "the pages were {:.5000}", json!(pages).to_string());
    }
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}
