//! The evidence of one moment, in a file. It holds readings, not answers, so any later release can judge it anew.

mod definitions;
mod errors;
pub mod file;
mod redaction;
mod settings;
#[cfg(test)]
mod tests;

use std::fmt;

use anyhow::Result;
use serde::{Deserialize, Serialize};

use self::definitions::DefinitionFilter;
pub use self::definitions::withhold_altered_plans;
use self::errors::ErrorFilter;
use self::redaction::Redaction;
pub use self::settings::{ClusterSettings, Settings};
use crate::base::clock::Now;
use crate::base::text::printable;
use crate::config::Cluster;
use crate::model::catalog::Catalogs;
use crate::model::evidence::Evidence;
use crate::model::snapshot::Snapshot;
use crate::model::view::Table;
use crate::plans::explanation::Explanation;

#[derive(Serialize, Deserialize)]
pub struct Bundle {
    pub origin: Origin,
    /// The flags that named the configuration or the servers, for the `repair` command that `explain` offers.
    pub source_flags: Vec<(SourceFlag, String)>,
    /// Buckets were compared with the objects in use, as by `check --deep`.
    pub is_deep: bool,
    pub settings: Settings,
    pub clusters: Vec<Capture>,
}

#[derive(Clone, Copy, Serialize, Deserialize, strum::IntoStaticStr)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum SourceFlag {
    Config,
    ClickHouse,
}

/// When a bundle was made, and by which release.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Origin {
    /// In RFC 3339.
    pub made_at: String,
    pub replwatch_version: String,
}

/// What was read of one cluster.
#[derive(Serialize, Deserialize)]
pub struct Capture {
    pub settings: ClusterSettings,
    /// Two samples tell rising from flat.
    pub first: Option<TimedSnapshot>,
    pub last: TimedSnapshot,
    pub catalogs: Catalogs,
    /// Of every table, or with `--quick` of those in trouble.
    pub evidence: Vec<Evidence>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct TimedSnapshot {
    pub at: Now,
    pub snapshot: Snapshot,
}

impl Origin {
    pub fn at(now: Now) -> Self {
        let time = jiff::Timestamp::from_second(now.unix_millis / 1000).unwrap_or_default();
        Self { made_at: time.to_string(), replwatch_version: env!("CARGO_PKG_VERSION").to_owned() }
    }
}

impl fmt::Display for Origin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (time, version) = (printable(&self.made_at), printable(&self.replwatch_version));
        write!(f, "From a bundle made at {time} by replwatch {version}. The cluster may have changed since.")
    }
}

impl Capture {
    /// Takes out secrets and rows' values. `plans` are those that the capture gives as it was read.
    ///
    /// Returns whether a definition has kept a string, because one of the plans creates it again.
    pub fn redact(&mut self, cluster: &Cluster, plans: &[Explanation]) -> Result<bool> {
        let mut redaction =
            Redaction { errors: ErrorFilter::new(cluster), definitions: DefinitionFilter::new(plans) };
        redaction.catalogs(&mut self.catalogs);
        self.evidence.iter_mut().for_each(|evidence| redaction.evidence(evidence));
        for sample in self.first.iter_mut().chain([&mut self.last]) {
            sample.snapshot = redaction.snapshot(&sample.snapshot)?;
        }
        Ok(redaction.definitions.has_kept_text)
    }

    /// What `explain` would have read of these shards, as far as it was saved. A table that is asked about by its
    /// name is read more closely.
    pub fn evidence_of(&self, shards: &[&Table<'_>], is_named: bool) -> Vec<Evidence> {
        let saved =
            shards.iter().filter_map(|shard| self.evidence.iter().find(|evidence| evidence.is_of(shard)));
        let mut all: Vec<Evidence> = saved.cloned().collect();
        for evidence in all.iter_mut().filter(|evidence| evidence.blocks_are_extra && !is_named) {
            evidence.blocks = None;
        }
        all
    }
}
