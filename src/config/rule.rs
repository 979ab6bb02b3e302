//! What an operator may change about a rule. The rules are passed in as `RuleSpec`s, so that the configuration
//! does not depend on them.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::TablePattern;

#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    Hash,
    PartialOrd,
    Ord,
    Serialize,
    Deserialize,
    strum::Display,
    strum::EnumString,
    strum::IntoStaticStr,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase", ascii_case_insensitive)]
pub enum Severity {
    Info,
    Warning,
    Critical,
}

impl Severity {
    pub fn as_str(self) -> &'static str {
        self.into()
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Threshold {
    Duration(Duration),
    Number(f64),
}

/// A known rule and its default threshold, whose kind a configured one must have.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct RuleSpec {
    pub name: &'static str,
    pub threshold: Option<Threshold>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Overrides {
    pub enabled: Option<bool>,
    pub severity: Option<Severity>,
    /// The key `for`.
    pub hold: Option<Duration>,
    pub threshold: Option<Threshold>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct RuleSettings {
    pub base: Overrides,
    /// The first match wins, and what it leaves unset comes from `base`.
    pub tables: Vec<(TablePattern, Overrides)>,
}
