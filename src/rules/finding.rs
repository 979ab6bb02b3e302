//! A fault with its rule's name and settings. It outlives the snapshot in which it was found.

use std::cmp::Reverse;
use std::time::Duration;

use serde::ser::SerializeStruct;
use serde::{Serialize, Serializer};

use super::rule::Rule;
use super::server_label::ServerLabel;
use crate::base::labels::{Labels, SENDER, identity};
use crate::config::Severity;
use crate::diagnosis::condition::Kind;
use crate::model::cause::FaultCause;
use crate::model::view::Table;

#[derive(Clone, PartialEq)]
pub struct Finding {
    pub rule: &'static Rule,
    pub severity: Severity,
    pub hold: Duration,
    pub labels: Labels,
    pub cause: Option<FaultCause>,
    /// What is wrong, and what to do first.
    pub summary: String,
    /// What it depends on, so that an outage there can explain it.
    pub server: Option<String>,
    pub ensemble: Option<String>,
}

impl Finding {
    /// An alert is its name and subject. Cause, summary, severity and the server to blame may change within one incident.
    pub fn id(&self) -> u64 {
        identity(self.rule.name, self.subject())
    }

    /// The labels that say what it is about: all but a `server` that is only blamed.
    pub fn subject(&self) -> impl Iterator<Item = (&'static str, &str)> {
        let others = self.labels.iter().filter(|(name, _)| !["server", SENDER].contains(name));
        others.chain(self.own_server().map(|server| ("server", server)))
    }

    pub fn subject_labels(&self) -> Labels {
        Labels::new(self.subject())
    }

    /// The server in its subject.
    pub fn own_server(&self) -> Option<&str> {
        match ServerLabel::of(self.rule.kind) {
            ServerLabel::Blamed => None,
            ServerLabel::BlamedBeside(label) if self.labels.get(label).is_some() => self.labels.get(SENDER),
            ServerLabel::Subject | ServerLabel::BlamedBeside(_) => self.labels.get("server"),
        }
    }

    /// Sorts the most severe first, and among those a wipe, which explains the rest.
    pub fn order(&self) -> impl Ord {
        (Reverse(self.severity), !self.is_wipe(), self.rule.name, &self.labels)
    }

    /// The `for` from which its quiet spell is reckoned. A recovery's is long because repairs take long, and says
    /// nothing of wavering: a mark that is gone comes back only with the next plan, moments later.
    pub fn wavering_time(&self) -> Duration {
        match self.rule.kind {
            Kind::RecoveryUnfinished => self.hold.min(Duration::from_secs(5 * 60)),
            _ => self.hold,
        }
    }

    pub fn is_wipe(&self) -> bool {
        self.cause == Some(FaultCause::Wiped)
    }

    /// Of the shards with its table's name, whether it is about this one.
    pub fn is_of_shard(&self, shard: &Table<'_>) -> bool {
        let is_of_namesake =
            shard.has_namesake && self.ensemble.as_deref().is_some_and(|own| own != shard.ensemble);
        self.labels.get("zookeeper_path").is_none_or(|path| path == shard.path && !is_of_namesake)
    }

    /// Its database and table.
    pub fn table_name(&self) -> Option<(&str, &str)> {
        self.labels.get("database").zip(self.labels.get("table"))
    }
}

/// As reports and explanations show it.
impl Serialize for Finding {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut fields = serializer.serialize_struct("Finding", 5)?;
        fields.serialize_field("alert", self.rule.name)?;
        fields.serialize_field("severity", &self.severity)?;
        fields.serialize_field("cause", &self.cause)?;
        fields.serialize_field("labels", &self.labels)?;
        fields.serialize_field("summary", &self.summary)?;
        fields.end()
    }
}
