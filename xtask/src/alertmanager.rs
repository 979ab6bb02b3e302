//! Alertmanager, by default with a webhook in place of a pager.

use std::ops::Deref;

use reqwest::blocking::Client;
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::files::{OrPanic, temp_dir, write_file};
use crate::http::{Fetch, HTTP, loopback_url};
use crate::operator::{Labels, has_labels};
use crate::ports::free_port;
use crate::process::Process;
use crate::tools;
use crate::wait::wait_for_ok;
use crate::webhook::Webhook;

/// Dereferences to its [`Process`].
pub struct Alertmanager {
    pub port: u16,
    pub url: String,
    pub webhook: Webhook,
    http: Client,
    process: Process,
    _dir: TempDir,
}

#[derive(Default)]
#[must_use]
pub struct AlertmanagerBuilder {
    config: Option<String>,
    web_config: Option<Value>,
    http: Option<Client>,
}

impl AlertmanagerBuilder {
    /// Its YAML config, in which `WEBHOOK_URL` stands for the webhook's address.
    pub fn config(mut self, yaml: &str) -> Self {
        self.config = Some(yaml.to_owned());
        self
    }

    /// A web config (`tls_server_config`, `basic_auth_users`), and a client that it lets in.
    pub fn web_config(mut self, config: Value, client: Client) -> Self {
        self.web_config = Some(config);
        self.http = Some(client);
        self
    }

    pub fn start(self) -> Alertmanager {
        let (dir, port, webhook) = (temp_dir(), free_port(), Webhook::start());
        let home = dir.path();
        let config = self.config.unwrap_or_else(quick_config).replace("WEBHOOK_URL", &webhook.url);
        let mut command = tools::alertmanager();
        command
            .arg(format!("--config.file={}", write_file(home.join("config.yml"), config).display()))
            .arg(format!("--storage.path={}", home.join("data").display()))
            .arg(format!("--web.listen-address=127.0.0.1:{port}"))
            .arg("--cluster.listen-address=");
        if let Some(web) = &self.web_config {
            command.arg(format!(
                "--web.config.file={}",
                write_file(home.join("web.yml"), web.to_string()).display()
            ));
        }
        let tls = self.web_config.is_some_and(|web| web["tls_server_config"].is_object());
        let process = Process::spawn("Alertmanager", command, home.join("log"));
        let (url, http) = (loopback_url(tls, port), self.http.unwrap_or_else(|| HTTP.clone()));
        process.wait_first_start(|| http.get(format!("{url}/-/ready")).fetch_text());
        Alertmanager { port, url, webhook, http, process, _dir: dir }
    }
}

fn quick_config() -> String {
    json!({
        "route": {
            "receiver": "webhook", "group_by": ["clickhouse_cluster", "alertname"],
            "group_wait": "1s", "group_interval": "1s", "repeat_interval": "4h",
        },
        "receivers": [{"name": "webhook", "webhook_configs": [{"url": "WEBHOOK_URL", "send_resolved": true}]}],
    })
    .to_string()
}

impl Alertmanager {
    pub fn builder() -> AlertmanagerBuilder {
        AlertmanagerBuilder::default()
    }

    /// Groups by cluster and alert name, and notifies the webhook within a second or two.
    pub fn launch() -> Self {
        Self::builder().start()
    }

    /// Every alert that has not ended: `labels`, `annotations`, `startsAt`, `endsAt` and so on.
    #[track_caller]
    pub fn alerts(&self) -> Vec<Value> {
        let alerts = self.http.get(format!("{}/api/v2/alerts", self.url)).fetch_json();
        serde_json::from_value(alerts.or_panic("list the alerts")).or_panic("read the alerts")
    }

    #[track_caller]
    pub fn alerts_named(&self, alert: &str, labels: &Labels) -> Vec<Value> {
        let mut alerts = self.alerts();
        alerts.retain(|active| active["labels"]["alertname"] == alert && has_labels(active, labels));
        alerts
    }

    #[track_caller]
    pub fn wait_alert(&self, alert: &str, labels: &Labels) -> Value {
        wait_for_ok(&format!("Alertmanager to have {alert} {labels:?}"), || {
            self.alerts_named(alert, labels).pop().ok_or_else(|| format!("it has {:#}", json!(self.alerts())))
        })
    }
}

impl Deref for Alertmanager {
    type Target = Process;

    fn deref(&self) -> &Process {
        &self.process
    }
}
