//! Whether alerts have somewhere to go. Each Alertmanager is only read: a test alert could page somebody.

use std::time::Duration;

use futures::future::join_all;

use super::{Check, Status};
use crate::base::failure::{Cause, Failure};
use crate::config::{Alertmanager, Config, Endpoint};
use crate::outputs::alertmanager::Client;

const CHECK: &str = "alertmanager";

pub async fn examine_alertmanagers(config: &Config) -> Vec<Check> {
    if config.alerts.alertmanagers.is_empty() {
        let detail =
            "no Alertmanager is configured, so nobody is paged unless Prometheus loads `replwatch rules`";
        let note = Check::new(Status::Note, "alerts", CHECK, detail);
        return vec![note.with_fix("alerts: {alertmanagers: [\"http://HOST:9093\"]}")];
    }
    let tries: Vec<_> = config
        .alerts
        .alertmanagers
        .iter()
        .map(|alertmanager| examine(alertmanager, config.timeout))
        .collect();
    join_all(tries).await
}

async fn examine(alertmanager: &Alertmanager, timeout: Duration) -> Check {
    let client = match Client::new(alertmanager, timeout) {
        Ok(client) => client,
        Err(failure) => return failed(&Endpoint::from_url(alertmanager.url.clone()).label(), failure),
    };
    match client.active_alerts().await {
        Ok(_) => Check::new(Status::Ok, &client.label, CHECK, "answers; no alert was sent"),
        Err(failure) => failed(&client.label, failure),
    }
}

fn failed(target: &str, failure: Failure) -> Check {
    let fix = match failure.cause {
        Cause::AuthFailed | Cause::Denied => {
            "in its alerts.alertmanagers entry, set basic_auth: {username: NAME, password_file: FILE} or bearer_token_file: FILE"
        }
        Cause::Tls => {
            "in its alerts.alertmanagers entry, set tls: {ca_file: FILE}, with cert_file and key_file if it wants them"
        }
        _ => {
            "check that alerts.alertmanagers has its base URL (usually port 9093), and that this host can reach it"
        }
    };
    Check::new(Status::Failed, target, CHECK, failure.message).with_fix(fix)
}
