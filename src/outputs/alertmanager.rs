//! Pushes firing alerts to one Alertmanager, and reads back those that an earlier process left there.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::reference::{own_url, runbook_url};
use crate::alerts::{Alert, State};
use crate::base::clock::{Moment, Now};
use crate::base::failure::{Cause, Failure, within};
use crate::base::labels::{self, Labels};
use crate::base::{limits, text};
use crate::config::{self, Config, HttpAuth};
use crate::model::cause::FaultCause;
use crate::rules;
use crate::rules::finding::Finding;
use crate::sources::http;

const HEARTBEAT: &str = "ReplwatchHeartbeat";
/// Marks the alerts that a daemon pushed, as against those of the same name that Prometheus sent.
const SOURCE: (&str, &str) = ("source", "replwatch");
/// In resend intervals: how long a firing alert outlives its last push, and a resolution is repeated.
const LIFETIME: u32 = 4;
const REPEAT_RESOLUTIONS: u32 = 5;
const BATCH: usize = 500;

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct WireAlert {
    labels: BTreeMap<String, String>,
    #[serde(default)]
    annotations: BTreeMap<String, String>,
    starts_at: String,
    ends_at: String,
    #[serde(default, rename = "generatorURL")]
    generator_url: String,
}

pub struct Client {
    /// `host:port`.
    pub label: String,
    http: reqwest::Client,
    url: String,
    auth: HttpAuth,
    timeout: Duration,
}

impl Client {
    pub fn new(config: &config::Alertmanager, timeout: Duration) -> Result<Self, Failure> {
        Ok(Self {
            label: config::Endpoint::from_url(config.url.clone()).label(),
            http: http::client(&config.tls)?,
            url: format!("{}/api/v2/alerts", config.url.as_str().trim_end_matches('/')),
            auth: config.auth.clone(),
            timeout,
        })
    }

    pub async fn active_alerts(&self) -> Result<Vec<WireAlert>, Failure> {
        let ours = format!("{}=~\".+\"", labels::CLUSTER);
        let body = self.call(self.http.get(&self.url).query(&[("filter", ours)])).await?;
        serde_json::from_slice(&body)
            .map_err(|_| Failure::new(Cause::BadReply, "not Alertmanager's list of alerts"))
    }

    async fn call(&self, request: reqwest::RequestBuilder) -> Result<Vec<u8>, Failure> {
        let request = match &self.auth {
            HttpAuth::None => request,
            HttpAuth::Basic { username, password } => request.basic_auth(username, Some(password.expose())),
            HttpAuth::Bearer(token) => request.bearer_auth(token.expose()),
        };
        within(self.timeout, async {
            let response = request.send().await.map_err(http::failure)?;
            match response.status() {
                status if status.is_success() => http::body(response, limits::REPLY_BYTES).await,
                status if matches!(status.as_u16(), 401 | 403) => {
                    Err(Failure::new(Cause::AuthFailed, format!("HTTP {status}")))
                }
                status => Err(Failure::new(Cause::BadReply, format!("HTTP {status}"))),
            }
        })
        .await
    }
}

impl WireAlert {
    /// The finding and its start, if a daemon with this configuration's labels pushed this alert.
    pub fn adopted(&self, config: &Config) -> Option<(Finding, i64)> {
        let label = |name: &str| self.labels.get(name).map(String::as_str);
        let annotation = |name: &str| self.annotations.get(name).map(|value| text::printable(value));
        let rule = rules::named(label("alertname")?)?;
        let labels = Labels::new(labels::NAMES.into_iter().filter_map(|name| Some((name, label(name)?))));
        let finding = Finding {
            rule,
            severity: label("severity")?.parse().ok()?,
            hold: rule.hold,
            labels,
            cause: annotation("cause").as_deref().and_then(FaultCause::named),
            summary: annotation("summary")?,
            server: label("server").map(str::to_owned),
            ensemble: label("ensemble").map(str::to_owned),
        };
        let is_ours = annotation(SOURCE.0)? == SOURCE.1 && wire_labels(&finding, config) == self.labels;
        Some((finding, self.starts_at.parse::<Timestamp>().ok()?.as_millisecond())).filter(|_| is_ours)
    }
}

fn wire_labels(finding: &Finding, config: &Config) -> BTreeMap<String, String> {
    let own = finding
        .labels
        .iter()
        .chain([("alertname", finding.rule.name), ("severity", finding.severity.as_str())]);
    config
        .alerts
        .labels
        .clone()
        .into_iter()
        .chain(own.map(|(name, value)| (name.to_owned(), value.to_owned())))
        .collect()
}

fn stamp(unix_millis: i64) -> String {
    Timestamp::from_millisecond(unix_millis).unwrap_or_default().to_string()
}

/// An alert, and when it stopped firing.
type Sent = (Arc<Alert>, Option<Now>);

/// What one Alertmanager has been told.
#[derive(Default)]
pub struct Outbox {
    /// By alert and severity, which is a label.
    sent: HashMap<(u64, &'static str), Sent>,
    pushed_at: Option<Moment>,
}

impl Outbox {
    /// Pushes if anything changed, or a resend is due. `None` if there was no need.
    pub async fn push(
        &mut self,
        client: &Client,
        config: &Config,
        alerts: &[Arc<Alert>],
    ) -> Option<Result<(), Failure>> {
        let (now, period) = (Now::read(), config.alerts.resend_interval);
        if !self.update(config, alerts, now) && self.pushed_at.is_some_and(|at| now.moment.since(at) < period)
        {
            return None;
        }
        self.pushed_at = None;
        let expires = now.unix_millis.saturating_add((period * LIFETIME).as_millis().try_into().unwrap_or(0));
        let result = async {
            client.call(client.http.post(&client.url).json(&[heartbeat(config, now, expires)])).await?;
            let sent: Vec<_> = self.sent.values().collect();
            for batch in sent.chunks(BATCH) {
                let wire: Vec<_> = batch
                    .iter()
                    .map(|(alert, end)| {
                        wire(alert, config, now, end.map_or(expires, |ended| ended.unix_millis))
                    })
                    .collect();
                client.call(client.http.post(&client.url).json(&wire)).await?;
            }
            Ok(())
        };
        Some(result.await.inspect(|()| self.pushed_at = Some(now.moment)))
    }

    /// True if an alert started or stopped firing.
    fn update(&mut self, config: &Config, alerts: &[Arc<Alert>], now: Now) -> bool {
        let pages = |alert: &&Arc<Alert>| {
            alert.state == State::Firing && alert.finding.severity >= config.alerts.min_severity
        };
        let key = |alert: &Arc<Alert>| (alert.finding.id(), alert.finding.severity.as_str());
        let firing: HashMap<_, _> =
            alerts.iter().filter(pages).map(|alert| (key(alert), (alert.clone(), None))).collect();
        let mut changed = firing.keys().any(|key| self.sent.get(key).is_none_or(|(_, end)| end.is_some()));
        self.sent.retain(|key, (_, end)| {
            if end.is_none() && !firing.contains_key(key) {
                (*end, changed) = (Some(now), true);
            }
            end.is_some_and(|end| {
                now.moment.since(end.moment) < config.alerts.resend_interval * REPEAT_RESOLUTIONS
            })
        });
        self.sent.extend(firing);
        changed
    }
}

fn annotations(config: &Config, alert: &str, summary: &str, cause: Option<&str>) -> BTreeMap<String, String> {
    let runbook = runbook_url(config, alert);
    let all = [("summary", summary), ("runbook_url", &runbook), SOURCE]
        .into_iter()
        .chain(cause.map(|cause| ("cause", cause)));
    all.map(|(name, value)| (name.to_owned(), value.to_owned())).collect()
}

fn wire(alert: &Alert, config: &Config, now: Now, ends_at: i64) -> WireAlert {
    let finding = &alert.finding;
    WireAlert {
        labels: wire_labels(finding, config),
        annotations: annotations(config, finding.rule.name, &finding.summary, finding.cause.map(Into::into)),
        // After the wall clock has jumped back, a start past the end would have the batch refused.
        starts_at: stamp(alert.starts_at_unix_millis.min(now.unix_millis).min(ends_at)),
        ends_at: stamp(ends_at),
        generator_url: own_url(config),
    }
}

/// A dead daemon looks like a recovery. A dead man's switch on this alert tells them apart.
fn heartbeat(config: &Config, now: Now, expires: i64) -> WireAlert {
    let own = [("alertname", HEARTBEAT), ("severity", "none")]
        .map(|(name, value)| (name.to_owned(), value.to_owned()));
    WireAlert {
        labels: config.alerts.labels.clone().into_iter().chain(own).collect(),
        annotations: annotations(config, HEARTBEAT, "replwatch is running. Page if this alert stops.", None),
        starts_at: stamp(now.unix_millis),
        ends_at: stamp(expires),
        generator_url: own_url(config),
    }
}
