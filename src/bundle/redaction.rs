//! Finds every place in a capture that may hold a secret or a row's value, and filters it.

use std::collections::BTreeSet;

use anyhow::Result;
use serde_json::{Map, Value};

use super::definitions::DefinitionFilter;
use super::errors::ErrorFilter;
use crate::base::parse::log_entry::{made_part, part_name};
use crate::model::catalog::Catalogs;
use crate::model::evidence::{Evidence, Local};
use crate::model::snapshot::Snapshot;

pub struct Redaction<'a> {
    pub errors: ErrorFilter<'a>,
    pub definitions: DefinitionFilter,
}

impl Redaction<'_> {
    pub fn catalogs(&mut self, catalogs: &mut Catalogs) {
        self.gaps(&mut catalogs.gaps);
        for catalog in catalogs.servers.values_mut() {
            for database in catalog.databases.values_mut() {
                let statement = format!("ENGINE = {}", database.engine_full);
                database.engine_full = self.definitions.filter(&database.engine_full, &statement);
            }
            for object in catalog.objects.values_mut() {
                object.statement =
                    object.statement.take().map(|statement| self.definitions.filter(&statement, &statement));
                object.digest = self.digest(object.digest);
            }
        }
    }

    pub fn evidence(&mut self, evidence: &mut Evidence) {
        self.gaps(&mut evidence.gaps);
        for local in evidence.local.values_mut() {
            if let Local::Table { definition: Some(definition), .. } = local {
                let statement = std::mem::take(&mut definition.create_table_query);
                definition.engine_full = self.definitions.filter(&definition.engine_full, &statement);
                definition.create_table_query = self.definitions.filter(&statement, &statement);
            }
        }
        for entry in evidence.of_faults.entries.iter_mut().flatten() {
            entry.text = without_columns(&entry.text);
        }
    }

    /// After the definitions, which tell the macros that are needed. Fields are found by name, since every
    /// collector has failures of its own.
    pub fn snapshot(&mut self, snapshot: &Snapshot) -> Result<Snapshot> {
        let mut json = serde_json::to_value(snapshot)?;
        self.walk(&mut json, "");
        Ok(serde_json::from_value(json)?)
    }

    /// `own_name` is the key under which `json` is.
    fn walk(&mut self, json: &mut Value, own_name: &str) {
        match json {
            Value::Array(items) => items.iter_mut().for_each(|item| self.walk(item, "")),
            Value::Object(fields) => {
                for (name, value) in fields {
                    self.field(own_name, name, value);
                }
            }
            _ => {}
        }
    }

    fn field(&mut self, parent: &str, name: &str, value: &mut Value) {
        match (name, value) {
            ("exception" | "queue_exception" | "fail_reason" | "error" | "damage", Value::String(text)) => {
                *text = self.errors.exception(text);
            }
            ("postponed_because", Value::String(text)) => *text = self.errors.postponement(text),
            ("last_message", Value::String(text)) => *text = self.errors.counted(parent, text),
            ("message" | "detail" | "reason" | "NotChecked", Value::String(text)) if text.contains(' ') => {
                *text = self.errors.failure(text);
            }
            ("digest", Value::Number(digest)) => {
                *digest = self.digest(digest.as_u64().unwrap_or_default()).into()
            }
            ("macros", Value::Object(macros)) if parent == "last_good" => self.macros(macros),
            (_, value) => self.walk(value, name),
        }
    }

    /// Macros can hold credentials, as for Kafka. Only those that name a replica or its znodes keep their values.
    fn macros(&mut self, macros: &mut Map<String, Value>) {
        let mut texts: Vec<&str> =
            self.definitions.places.iter().map(String::as_str).chain(["{replica}{shard}"]).collect();
        let mut needed = BTreeSet::new();
        while let Some(text) = texts.pop() {
            for (name, _) in text.split('{').skip(1).filter_map(|rest| rest.split_once('}')) {
                if needed.insert(name.to_owned()) {
                    texts.extend(macros.get(name).and_then(Value::as_str));
                }
            }
        }
        for (_, value) in macros.iter_mut().filter(|(name, _)| !needed.contains(*name)) {
            *value = self.definitions.stand_in(&value.to_string()).into();
        }
    }

    /// The hash of a definition would let somebody test guesses at a password in it.
    fn digest(&mut self, digest: u64) -> u64 {
        self.definitions.number_of(&format!("digest {digest}")) as u64
    }

    fn gaps(&self, gaps: &mut [String]) {
        for gap in gaps {
            *gap = self.errors.failure(gap);
        }
    }
}

/// Entries that alter a table or replace a partition have its columns, with their defaults.
pub(super) fn without_columns(entry: &str) -> String {
    if made_part(entry).and_then(|(_, name)| part_name(name)).is_some() {
        return entry.to_owned();
    }
    let is_of_parts = |line: &&str| {
        ["REPLACE_RANGE", "drop_range_name: ", "new_parts: "].iter().any(|start| line.starts_with(start))
    };
    entry.lines().filter(is_of_parts).map(|line| format!("{line}\n")).collect()
}
