//! The `alerts.rules` section.

use std::collections::BTreeMap;

use ::config::Value;
use anyhow::{Result, bail, ensure};
use serde::Deserialize;

use super::checks::{each, each_word, optional};
use super::cluster::table_pattern;
use super::scalars::{Flag, Number, SeverityName, Span, Text};
use super::shapes::{List, Section};
use crate::base::labels::{DOWN, HEARTBEAT};
use crate::config::mistake::{At, mistake, unknown};
use crate::config::{Overrides, RuleSettings, RuleSpec, TablePattern, Threshold};

const OWN_ALERTS: [&str; 2] = [HEARTBEAT, DOWN];

/// Also the keys of an entry of `tables`, because serde cannot both flatten a struct and deny unknown keys.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct RuleKeys {
    enabled: Option<Flag>,
    severity: Option<SeverityName>,
    #[serde(rename = "for")]
    hold: Option<Span>,
    /// Its kind depends on the rule.
    threshold: Option<Value>,
    tables: List<Section<RuleKeys>>,
    #[serde(rename = "match")]
    patterns: List<Text>,
}

pub fn validate(
    written: &BTreeMap<String, Section<RuleKeys>>,
    specs: &[RuleSpec],
) -> Result<BTreeMap<String, RuleSettings>> {
    let mut rules = BTreeMap::new();
    for (name, keys) in written {
        let settings = match specs.iter().find(|spec| spec.name == name.as_str()) {
            Some(spec) => keys.settings(spec),
            None if OWN_ALERTS.contains(&name.as_str()) => keys.only_a_switch(),
            None => {
                return Err(unknown(
                    "rule",
                    name,
                    true,
                    specs.iter().map(|spec| spec.name).chain(OWN_ALERTS),
                ));
            }
        };
        rules.insert(name.clone(), settings.at(name)?);
    }
    Ok(rules)
}

impl RuleKeys {
    fn only_a_switch(&self) -> Result<RuleSettings> {
        let Self { enabled, severity: None, hold: None, threshold: None, tables, patterns } = self else {
            bail!("takes only `enabled`");
        };
        ensure!(tables.0.is_empty() && patterns.0.is_empty(), "takes only `enabled`");
        let base = Overrides { enabled: enabled.map(|flag| flag.0), ..Overrides::default() };
        Ok(RuleSettings { base, tables: Vec::new() })
    }
    fn settings(&self, spec: &RuleSpec) -> Result<RuleSettings> {
        ensure!(self.patterns.0.is_empty(), mistake("match", "goes in an entry of `tables`"));
        let tables = each("tables", &self.tables, |entry| entry.table_overrides(spec))?.concat();
        Ok(RuleSettings { base: self.overrides(spec)?, tables })
    }

    fn table_overrides(&self, spec: &RuleSpec) -> Result<Vec<(TablePattern, Overrides)>> {
        ensure!(self.tables.0.is_empty(), mistake("tables", "goes directly under the rule"));
        let patterns = each_word("match", &self.patterns, table_pattern)?;
        ensure!(!patterns.is_empty(), mistake("match", "is required"));
        let overrides = self.overrides(spec)?;
        Ok(patterns.into_iter().map(|pattern| (pattern, overrides)).collect())
    }

    fn overrides(&self, spec: &RuleSpec) -> Result<Overrides> {
        Ok(Overrides {
            enabled: self.enabled.map(|flag| flag.0),
            severity: self.severity.map(|name| name.0),
            hold: self.hold.map(Span::duration),
            threshold: optional("threshold", self.threshold.clone(), |value| threshold(value, spec))?,
        })
    }
}

fn threshold(value: Value, spec: &RuleSpec) -> Result<Threshold> {
    match spec.threshold {
        Some(Threshold::Duration(_)) => Ok(Threshold::Duration(Span::try_from(value)?.duration())),
        Some(Threshold::Number(_)) => Ok(Threshold::Number(Number::try_from(value)?.0)),
        None => bail!("this rule has no threshold"),
    }
}
