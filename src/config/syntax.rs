//! YAML, JSON and TOML text as derived types. Syntax errors are reworded, since the parsers' own quote the input.

use std::path::Path;

use ::config::{Format, Map, Value, ValueKind};
use anyhow::{Result, anyhow, ensure};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_saphyr::budget::BudgetBreach;
use serde_saphyr::granit_parser::ErrorKind;
use serde_saphyr::{Error as YamlError, ExternalMessageSource, NonFiniteFloatPolicy};
use toml::de::{DeTable, DeValue};

use super::mistake;

pub const MAX_DEPTH: usize = 32;
/// These two count every copy that a YAML alias makes.
const MAX_VALUES: usize = 250_000;
const MAX_TEXT_BYTES: usize = 8 << 20;

const QUOTE_ADVICE: &str = "put quotes around a value that starts with a symbol or holds `: `, and retype any \
                            non-breaking space or curly quote that was pasted";
const TOML_ADVICE: &str = "if it is TOML, its name must end in .toml";

/// Not `config`'s own formats: its JSON drops a duplicate key, and its TOML respells a password that looks like
/// a date.
#[derive(Clone, Copy)]
pub enum Syntax {
    /// Includes JSON.
    Yaml,
    Toml,
}

impl Syntax {
    pub fn of(path: &Path) -> Self {
        let is_toml = path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("toml"));
        if is_toml { Self::Toml } else { Self::Yaml }
    }

    pub fn decode<T: DeserializeOwned>(self, text: &str) -> Result<T> {
        // Not through `config`'s builder, which would take a top-level key such as `a.b[9]` for a path.
        let root = Value::from(self.parse(None, text).map_err(|error| anyhow!("{error}"))?);
        root.clone().try_deserialize().map_err(|error| mistake::from_decoding(error, &root))
    }
}

impl Format for Syntax {
    fn parse(
        &self,
        _uri: Option<&String>,
        text: &str,
    ) -> Result<Map<String, Value>, Box<dyn std::error::Error + Send + Sync>> {
        let root = match self {
            Self::Yaml => parse_yaml(text)?,
            Self::Toml => parse_toml(text)?,
        };
        match root.kind {
            ValueKind::Table(keys) => Ok(keys),
            ValueKind::Nil => Ok(Map::new()),
            _ => Err(format!("expected keys and values, each as `key: value`; {TOML_ADVICE}").into()),
        }
    }
}

fn parse_yaml(text: &str) -> Result<Value> {
    let options = serde_saphyr::options! {
        budget: serde_saphyr::budget! {
            max_depth: MAX_DEPTH,
            max_total_scalar_bytes: MAX_TEXT_BYTES,
            max_nodes: MAX_VALUES,
            max_aliases: MAX_VALUES,
            max_anchors: MAX_VALUES,
            max_merge_keys: MAX_VALUES,
            enforce_alias_anchor_ratio: false,
        },
        with_snippet: false,
        // Otherwise `password: !a b` would lose its first word.
        reject_unsupported_tags: true,
        // These keep `no`, `007`, `1_000` and `0X1F` as text.
        strict_booleans: true,
        leading_zero_numbers_as_strings: true,
        allow_numeric_underscores: false,
        lowercase_radix_prefixes_only: true,
        // Refused later, with its key.
        non_finite_float_policy: NonFiniteFloatPolicy::PassThrough,
    };
    serde_saphyr::from_str_with_options(text, options).map_err(|error| {
        let line = error.location().map_or(1, |location| location.line());
        anyhow!("invalid YAML at line {line}: {}", yaml_cause(error.original_error()))
    })
}

fn yaml_cause(error: &YamlError) -> String {
    match error {
        YamlError::ExternalMessage { source, .. } => match &**source {
            ExternalMessageSource::Parser(error) => scanner_cause(error.kind()),
            _ => QUOTE_ADVICE.to_owned(),
        },
        YamlError::DuplicateMappingKey { key, .. } => duplicate_key(key.as_deref()),
        YamlError::MultipleDocuments { .. } => {
            format!("more than one YAML document: remove the `---` between them; {TOML_ADVICE}")
        }
        YamlError::MergeValueNotMapOrSeqOfMaps { .. } => "`<<` takes a map or a list of maps".to_owned(),
        YamlError::Budget { breach: BudgetBreach::Depth { .. }, .. } => too_deep(),
        YamlError::Budget { .. } | YamlError::AliasReplayLimitExceeded { .. } => {
            format!(
                "with aliases expanded, over the limit of {MAX_VALUES} values or {} MiB",
                MAX_TEXT_BYTES >> 20
            )
        }
        _ => format!("a tag, alias, key or number cannot be read; {QUOTE_ADVICE}"),
    }
}

fn scanner_cause(kind: &ErrorKind) -> String {
    match kind {
        ErrorKind::RecursionLimitExceeded => too_deep(),
        ErrorKind::ExpectedDocumentStart => format!("text follows the end of the document; {TOML_ADVICE}"),
        ErrorKind::TabInBlockIndentation | ErrorKind::TabInIndentation | ErrorKind::TabInPlainScalar => {
            "indented with a tab: YAML needs spaces".to_owned()
        }
        ErrorKind::UnexpectedCharacter { character: '\0' } => "binary or UTF-16: save it as UTF-8".to_owned(),
        ErrorKind::UnexpectedCharacter { .. } => format!("unexpected character; {QUOTE_ADVICE}"),
        // The rest are fixed text.
        _ => format!("{kind}; {QUOTE_ADVICE}"),
    }
}

fn parse_toml(text: &str) -> Result<Value> {
    let table = DeTable::parse(text).map_err(|error| {
        let span = error.span().unwrap_or_default();
        let line = text.bytes().take(span.start).filter(|&byte| byte == b'\n').count() + 1;
        let cause = match error.message() {
            "duplicate key" => duplicate_key(text.get(span)),
            message if message.contains("recurs") => too_deep(),
            message => format!("{message}; text needs quotes, and single ones if it has a backslash"),
        };
        anyhow!("invalid TOML at line {line}: {cause}")
    })?;
    // The parser limits dotted keys and brackets apart, and together they can overflow the stack.
    ensure!(table.get_ref().values().all(|value| nests_within(value.get_ref(), MAX_DEPTH - 1)), too_deep());
    Value::deserialize(toml::de::Deserializer::from(table))
        .map_err(|_| anyhow!("invalid TOML: a number is out of range; put it in quotes"))
}

fn nests_within(value: &DeValue<'_>, levels: usize) -> bool {
    match value {
        DeValue::Table(_) | DeValue::Array(_) if levels == 0 => false,
        DeValue::Table(table) => table.values().all(|inner| nests_within(inner.get_ref(), levels - 1)),
        DeValue::Array(items) => items.iter().all(|inner| nests_within(inner.get_ref(), levels - 1)),
        _ => true,
    }
}

fn duplicate_key(key: Option<&str>) -> String {
    match key {
        Some(key) if mistake::is_plain_name(key) => format!("duplicate key `{key}`"),
        _ => "duplicate key".to_owned(),
    }
}

fn too_deep() -> String {
    format!("nested deeper than the limit of {MAX_DEPTH} levels")
}
