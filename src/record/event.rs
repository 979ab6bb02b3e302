//! One thing that happened. Its JSON is both the API's and the stored one, so a change here needs a migration.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::base::clock::Now;
use crate::base::text::one_line;
use crate::config::Severity;

/// A longer summary is cut.
pub const SUMMARY_CHARS: usize = 1000;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Event {
    /// When the daemon saw it.
    #[serde(rename = "time", with = "rfc3339")]
    pub unix_millis: i64,
    /// `None` for what concerns the daemon itself.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cluster: Option<String>,
    #[serde(flatten)]
    pub change: Change,
    /// A sentence for people. An alert's is that of its latest finding.
    pub summary: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, strum::IntoStaticStr, strum::VariantNames)]
#[serde(tag = "kind", rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Change {
    Alert(AlertChange),
    ServerRestarted {
        server: String,
        /// By the daemon's clock.
        #[serde(rename = "started", with = "rfc3339")]
        started_unix_millis: i64,
    },
    VersionChanged {
        server: String,
        from: String,
        to: String,
    },
    ReplicasChanged(ReplicasChange),
    Reloaded,
    ReloadFailed,
    DaemonStarted {
        version: String,
    },
    /// A start with no stop before it follows a crash or a kill.
    DaemonStopped,
}

/// Each event of an alert is complete, since the earlier ones may have been dropped.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct AlertChange {
    pub alert: String,
    pub state: AlertState,
    /// The same in all its events, whereas its labels may change until it fires. It comes back with its fault.
    pub id: String,
    /// `None` at its first event.
    pub from: Option<AlertState>,
    /// When it began to hold. The same in all events from its first to its end.
    #[serde(rename = "since", with = "rfc3339")]
    pub since_unix_millis: i64,
    pub severity: Severity,
    pub cause: Option<String>,
    pub labels: BTreeMap<String, String>,
    /// The view whose inner table the labels name.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub view: Option<String>,
    /// The name of the alert that explains it, or that did when it ended.
    pub inhibited_by: Option<String>,
    /// That alert's `id`.
    pub inhibitor_id: Option<String>,
    /// What it depends on, so that an outage there can explain it.
    pub server: Option<String>,
    pub ensemble: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum AlertState {
    Pending,
    Firing,
    Inhibited,
    /// Its fault was seen to be over. It need not have fired.
    Resolved,
    /// Its rule or its cluster was taken out of the configuration.
    Withdrawn,
    /// It was open when a daemon stopped, and the next could not tell what became of it.
    Unknown,
}

impl AlertState {
    pub fn is_open(self) -> bool {
        matches!(self, Self::Pending | Self::Firing | Self::Inhibited)
    }
}

/// The replicas of one server that changed alike at one step.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ReplicasChange {
    /// `None` for replicas that are on no watched server.
    pub server: Option<String>,
    pub from: String,
    pub to: String,
    pub count: usize,
    /// The first few of them.
    pub replicas: Vec<ReplicaName>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ReplicaName {
    pub database: String,
    pub table: String,
    /// The view whose inner table it is.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub view: Option<String>,
    pub replica: String,
}

impl Event {
    pub fn new(now: Now, cluster: Option<&str>, change: Change, summary: &str) -> Self {
        let (cluster, summary) = (cluster.map(str::to_owned), one_line(summary, SUMMARY_CHARS));
        Self { unix_millis: now.unix_millis, cluster, change, summary }
    }
    pub fn alert(&self) -> Option<&AlertChange> {
        match &self.change {
            Change::Alert(alert) => Some(alert),
            _ => None,
        }
    }

    /// As in its JSON.
    pub fn kind(&self) -> &'static str {
        (&self.change).into()
    }

    /// The server that it concerns, as `host:port`.
    pub fn server(&self) -> Option<&str> {
        match &self.change {
            Change::Alert(alert) => alert.labels.get("server").or(alert.server.as_ref()).map(String::as_str),
            Change::ServerRestarted { server, .. } | Change::VersionChanged { server, .. } => Some(server),
            Change::ReplicasChanged(change) => change.server.as_deref(),
            _ => None,
        }
    }
}

/// Always with milliseconds, so that times sort as text.
mod rfc3339 {
    use jiff::Timestamp;
    use serde::{Deserialize, Deserializer, Serializer, de};

    pub fn serialize<S: Serializer>(unix_millis: &i64, serializer: S) -> Result<S::Ok, S::Error> {
        let time = Timestamp::from_millisecond((*unix_millis).max(0)).unwrap_or_default();
        serializer.collect_str(&format_args!("{time:.3}"))
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<i64, D::Error> {
        let time: Timestamp = String::deserialize(deserializer)?.parse().map_err(de::Error::custom)?;
        Ok(time.as_millisecond())
    }
}
