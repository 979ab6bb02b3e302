//! Errors that name the key's path and what was expected there, never the value.

use std::fmt::{self, Display};

use ::config::{ConfigError, Value, ValueKind};
use anyhow::{Error, Result, anyhow};

const MAX_NAME_CHARS: usize = 64;

#[derive(Debug)]
struct Mistake {
    path: String,
    message: String,
}

impl std::error::Error for Mistake {}

impl Display for Mistake {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        // The operator names labels, users and ensembles, and a key with odd characters may be a stray value.
        let is_shown = |key: &&str| key.chars().all(|c| is_name_character(c) || "[]".contains(c));
        let shown: Vec<&str> = self.path.split('.').take_while(is_shown).collect();
        let path = shown.join(".");
        let hidden = if path == self.path { "" } else { ".(a key)" };
        write!(f, "{path}{hidden}: {}", self.message)
    }
}

pub fn mistake(key: impl Display, message: impl Display) -> Error {
    Error::new(Mistake { path: key.to_string(), message: message.to_string() })
}

/// Builds an error's path on its way out, one key for each level.
pub trait At<T> {
    fn at(self, key: impl Display) -> Result<T>;
}

impl<T> At<T> for Result<T> {
    fn at(self, key: impl Display) -> Result<T> {
        self.map_err(|error| under(key, error))
    }
}

fn under(key: impl Display, error: Error) -> Error {
    match error.downcast::<Mistake>() {
        Ok(inner) => mistake(format!("{key}.{}", inner.path), inner.message),
        Err(error) => mistake(key, format!("{error:#}")),
    }
}

/// `config`'s and serde's errors, less the value that they quote.
pub fn from_decoding(error: ConfigError, root: &Value) -> Error {
    let (key, cause) = match error {
        ConfigError::At { key, error, .. } => (key, from_decoding(*error, root)),
        ConfigError::Type { key, expected, .. } => (key, anyhow!("expected {expected}")),
        ConfigError::Message(message) => (None, from_serde(&message, root)),
        _ => (None, anyhow!("cannot be read")),
    };
    match key {
        // `config` writes `clusters[0]name`.
        Some(key) => under(key.replace(']', "].").replace(".[", "[").trim_end_matches('.'), cause),
        None => cause,
    }
}

/// `config` keeps serde's errors only as text, in which the input comes before the last ", expected".
fn from_serde(message: &str, root: &Value) -> Error {
    let Some((found, expected)) = message.rsplit_once(", expected ") else { return anyhow!("{message}") };
    match found.strip_prefix("unknown field `").and_then(|rest| rest.strip_suffix('`')) {
        Some(key) => unknown("key", key, has_value(root, key), expected.split('`').skip(1).step_by(2)),
        None => anyhow!("expected {expected}"),
    }
}

fn has_value(tree: &Value, wanted: &str) -> bool {
    match &tree.kind {
        ValueKind::Table(entries) => entries
            .iter()
            .any(|(key, value)| (key == wanted && value.kind != ValueKind::Nil) || has_value(value, wanted)),
        ValueKind::Array(items) => items.iter().any(|item| has_value(item, wanted)),
        _ => false,
    }
}

/// For a key or a rule's name that is not among `valid`.
pub fn unknown<'a>(kind: &str, name: &str, has_value: bool, valid: impl Iterator<Item = &'a str>) -> Error {
    let start = name.chars().take(MAX_NAME_CHARS).collect::<String>().to_lowercase();
    let likeness = |candidate: &str| strsim::jaro_winkler(&start, &candidate.to_lowercase());
    let nearest = valid.max_by(|one, other| likeness(one).total_cmp(&likeness(other))).unwrap_or_default();
    let is_typo = strsim::damerau_levenshtein(&start, &nearest.to_lowercase()) <= 2;
    // `{password: a,b}` and `{password:ab}` both make a key with no value out of a secret.
    if (is_typo && name.chars().all(is_name_character)) || (has_value && is_plain_name(name)) {
        mistake(name, format!("unknown {kind}; the nearest is `{nearest}`"))
    } else {
        anyhow!(
            "unknown {kind}, not shown as it may be part of a secret; the nearest is `{nearest}`. \
             Check for a space after each colon, and quotes around a value with a comma"
        )
    }
}

/// Whether this looks like a key rather than a stray piece of some value.
pub fn is_plain_name(text: &str) -> bool {
    (1..=MAX_NAME_CHARS).contains(&text.len())
        && text.chars().all(|c| is_name_character(c) && !c.is_numeric())
}

fn is_name_character(character: char) -> bool {
    character.is_alphanumeric() || "_-.".contains(character)
}
