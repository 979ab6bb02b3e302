//! An alert as Alertmanager takes and lists it. Its times are by Alertmanager's clock.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::base::labels::{self, HEARTBEAT, Labels};
use crate::base::text;
use crate::config::Config;
use crate::model::cause::FaultCause;
use crate::outputs::links::{own_url, page_url, runbook_url};
use crate::rules;
use crate::rules::finding::Finding;

/// Marks the alerts that a daemon pushed, as against those of the same name that Prometheus sent.
const SOURCE: (&str, &str) = ("source", "replwatch");

#[derive(Clone, Debug, Serialize, Deserialize)]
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

impl WireAlert {
    /// `labels` are the finding's, but for the server that they blame. It has no times until `lasting` gives them.
    pub(super) fn of(finding: &Finding, labels: &Labels, config: &Config) -> Self {
        let labels = labels.iter().chain([("severity", finding.severity.as_str())]);
        let alert = Self::new(config, finding.rule.name, labels, &finding.summary, page_url(config, finding));
        match finding.cause {
            Some(cause) => alert.annotated("cause", Into::<&str>::into(cause).to_owned()),
            None => alert,
        }
    }

    /// A dead daemon looks like a recovery. A dead man's switch on this alert tells them apart.
    pub(super) fn heartbeat(cluster: &str, config: &Config) -> Self {
        let labels = [(labels::CLUSTER, cluster), ("severity", "none")];
        Self::new(
            config,
            HEARTBEAT,
            labels,
            "replwatch is running. Page if this alert stops.",
            own_url(config),
        )
    }

    fn new<'a>(
        config: &Config,
        name: &'static str,
        labels: impl IntoIterator<Item = (&'static str, &'a str)>,
        summary: &str,
        page_url: String,
    ) -> Self {
        let owned = |(name, value): (&str, &str)| (name.to_owned(), value.to_owned());
        let own_labels = labels.into_iter().chain([("alertname", name)]).map(owned);
        let runbook = runbook_url(config, name);
        let annotations = [("summary", summary), ("page_url", &page_url), ("runbook_url", &runbook), SOURCE];
        Self {
            labels: config.alerts.labels.clone().into_iter().chain(own_labels).collect(),
            annotations: annotations.map(owned).into(),
            starts_at: String::new(),
            ends_at: String::new(),
            generator_url: page_url,
        }
    }

    pub(super) fn annotated(mut self, name: &str, value: String) -> Self {
        self.annotations.insert(name.to_owned(), value);
        self
    }

    /// A start past the end would have the whole batch refused.
    pub(super) fn lasting(self, from_unix_millis: i64, to_unix_millis: i64) -> Self {
        let stamp = |unix_millis| Timestamp::from_millisecond(unix_millis).unwrap_or_default().to_string();
        Self {
            starts_at: stamp(from_unix_millis.min(to_unix_millis)),
            ends_at: stamp(to_unix_millis),
            ..self
        }
    }

    pub fn labels(&self) -> &BTreeMap<String, String> {
        &self.labels
    }

    pub fn annotations(&self) -> &BTreeMap<String, String> {
        &self.annotations
    }

    pub fn starts_at_unix_millis(&self) -> i64 {
        unix_millis(&self.starts_at)
    }

    /// It is resolved from then on.
    #[cfg(test)]
    pub fn ends_at_unix_millis(&self) -> i64 {
        unix_millis(&self.ends_at)
    }

    /// Its finding, if a daemon with this configuration's labels pushed it.
    pub(super) fn finding(&self, config: &Config) -> Option<Finding> {
        let label = |name: &str| self.labels.get(name).map(String::as_str);
        let annotation = |name: &str| self.annotations.get(name).map(|value| text::printable(value));
        let rule = rules::named(label("alertname")?)?;
        let labels = Labels::new(labels::NAMES.into_iter().filter_map(|name| Some((name, label(name)?))));
        let mut finding = Finding {
            rule,
            severity: label("severity")?.parse().ok()?,
            hold: rule.hold,
            labels,
            cause: annotation("cause").as_deref().and_then(FaultCause::named),
            summary: annotation("summary")?,
            server: None,
            ensemble: label("ensemble").map(str::to_owned),
        };
        finding.server = finding.own_server().map(str::to_owned);
        let is_ours = annotation(SOURCE.0)? == SOURCE.1
            && Self::of(&finding, &finding.labels, config).labels == self.labels;
        is_ours.then_some(finding)
    }
}

fn unix_millis(stamp: &str) -> i64 {
    stamp.parse::<Timestamp>().unwrap_or_default().as_millisecond()
}
