//! YAML and TOML text as one bounded tree. Syntax errors are reworded here, since the parsers' own quote the input.

use std::cell::Cell;
use std::collections::HashSet;
use std::fmt;

use anyhow::{Result, anyhow, ensure};
use serde::de::{self, DeserializeSeed, Deserializer, IgnoredAny, MapAccess, SeqAccess, Visitor};

pub const MAX_DEPTH: usize = 32;
/// The tree's size once every YAML alias is copied out. No file within the size limit reaches it without aliases.
pub const MAX_EXPANDED_BYTES: usize = 8 << 20;
/// What a value counts towards that, besides its text.
const VALUE_BYTES: usize = 8;
/// Generous, because brackets inside strings and comments count too.
const MAX_OPEN_BRACKETS: usize = 8 * MAX_DEPTH;

const QUOTE_ADVICE: &str = "put quotes around a value that starts with a symbol or holds `: `";

/// Not `Debug`, because it holds secrets as plain text.
pub enum Value {
    Empty,
    Bool(bool),
    Number(f64),
    Text(String),
    List(Vec<Value>),
    /// Repeated keys are kept, to be reported with their path.
    Map(Vec<(String, Value)>),
}

pub fn from_yaml(text: &str) -> Result<Value> {
    let budget = Budget::default();
    // JSON is YAML but for corners, such as the surrogate pairs that JSON writers emit.
    if serde_json::from_str::<IgnoredAny>(text).is_ok() {
        return budget.build(&mut serde_json::Deserializer::from_str(text), |error| {
            format!("invalid JSON at line {}", error.line())
        });
    }
    // The YAML scanner is quadratic in open brackets, and runs to the end before the first value is visited.
    ensure!(open_brackets(text) <= MAX_OPEN_BRACKETS, Limit::Depth);
    budget.build(serde_yaml_ng::Deserializer::from_str(text), |error| yaml_mistake(text, &error))
}

pub fn from_toml(text: &str) -> Result<Value> {
    let parsed = toml::de::Deserializer::parse(text).map_err(|error| {
        let span = error.span().unwrap_or_default();
        let line = text.bytes().take(span.start).filter(|&byte| byte == b'\n').count() + 1;
        match (error.message(), text.get(span)) {
            ("duplicate key", Some(key)) if is_word(key) => anyhow!("line {line}: duplicate key `{key}`"),
            (message, _) if message.contains("recurs") => anyhow!(Limit::Depth),
            (message, _) => anyhow!("invalid TOML at line {line}: {message}; text needs quotes, and single ones if it has a backslash"),
        }
    })?;
    Budget::default().build(parsed, |_| "invalid TOML: a number is out of range; put it in quotes".to_owned())
}

/// Whether this looks like a name rather than a stray piece of some value.
pub fn is_word(text: &str) -> bool {
    (1..=64).contains(&text.len()) && text.chars().all(|c| c.is_alphanumeric() || "_-.".contains(c))
}

fn open_brackets(text: &str) -> usize {
    let depths = text.bytes().scan(0_usize, |depth, byte| {
        match byte {
            b'[' | b'{' => *depth += 1,
            b']' | b'}' => *depth = depth.saturating_sub(1),
            _ => {}
        }
        Some(*depth)
    });
    depths.max().unwrap_or(0)
}

fn yaml_mistake(text: &str, error: &serde_yaml_ng::Error) -> String {
    let message = error.to_string();
    let line = error.location().map_or(1, |location| location.line());
    let mut indent = text.lines().nth(line.saturating_sub(1)).unwrap_or_default().chars();
    if indent.find(|&c| c != ' ') == Some('\t') {
        format!("line {line} is indented with a tab: YAML needs spaces")
    } else if message.contains("invalid type") || message.contains("invalid value") {
        // These come from serde and quote the input. The scanner's own messages are fixed text.
        format!("invalid YAML at line {line}: tags and nested keys are not supported; {QUOTE_ADVICE}")
    } else if message.starts_with("repetition limit") {
        Limit::Expansion.to_string()
    } else if message.contains("more than one document") {
        match text.lines().any(|line| line.starts_with("---") || line.starts_with("...")) {
            true => "holds more than one YAML document: remove the `---` between them".to_owned(),
            false => "is not YAML; if it is TOML, its name must end in .toml".to_owned(),
        }
    } else {
        format!("invalid YAML: {message}; {QUOTE_ADVICE}")
    }
}

#[derive(Clone, Copy, Debug)]
enum Limit {
    Depth,
    Expansion,
}

impl fmt::Display for Limit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Depth => write!(f, "nested deeper than the limit of {MAX_DEPTH} levels"),
            Self::Expansion => write!(
                f,
                "YAML aliases expand past the limit of {} MiB, or of 100 copies for each value",
                MAX_EXPANDED_BYTES >> 20
            ),
        }
    }
}

#[derive(Default)]
struct Budget {
    spent: Cell<usize>,
    /// Kept here because a parser adds pieces of the input to any error that passes through it.
    exceeded: Cell<Option<Limit>>,
}

impl Budget {
    fn build<'de, D: Deserializer<'de>>(
        &self,
        parser: D,
        describe: impl FnOnce(D::Error) -> String,
    ) -> Result<Value> {
        Builder { budget: self, depth: 0 }.deserialize(parser).map_err(|error| match self.exceeded.get() {
            Some(limit) => anyhow!(limit),
            None => anyhow!(describe(error)),
        })
    }

    fn spend<E: de::Error>(&self, bytes: usize) -> Result<(), E> {
        self.spent.set(self.spent.get() + bytes);
        if self.spent.get() > MAX_EXPANDED_BYTES { Err(self.refuse(Limit::Expansion)) } else { Ok(()) }
    }

    fn refuse<E: de::Error>(&self, limit: Limit) -> E {
        self.exceeded.set(Some(limit));
        E::custom(limit)
    }
}

#[derive(Clone, Copy)]
struct Builder<'a> {
    budget: &'a Budget,
    depth: usize,
}

impl<'de> DeserializeSeed<'de> for Builder<'_> {
    type Value = Value;

    fn deserialize<D: Deserializer<'de>>(self, parser: D) -> Result<Value, D::Error> {
        if self.depth > MAX_DEPTH {
            return Err(self.budget.refuse(Limit::Depth));
        }
        self.budget.spend::<D::Error>(VALUE_BYTES)?;
        parser.deserialize_any(Self { depth: self.depth + 1, ..self })
    }
}

macro_rules! visit_numbers {
    ($($method:ident: $integer:ty),*) => {$(
        fn $method<E: de::Error>(self, number: $integer) -> Result<Value, E> {
            Ok(Value::Number(number as f64))
        }
    )*};
}

impl<'de> Visitor<'de> for Builder<'_> {
    type Value = Value;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a plain value")
    }

    visit_numbers!(visit_i64: i64, visit_u64: u64, visit_i128: i128, visit_u128: u128);

    fn visit_f64<E: de::Error>(self, number: f64) -> Result<Value, E> {
        Ok(Value::Number(number))
    }

    fn visit_bool<E: de::Error>(self, flag: bool) -> Result<Value, E> {
        Ok(Value::Bool(flag))
    }

    fn visit_unit<E: de::Error>(self) -> Result<Value, E> {
        Ok(Value::Empty)
    }

    fn visit_none<E: de::Error>(self) -> Result<Value, E> {
        Ok(Value::Empty)
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<Value, E> {
        self.budget.spend::<E>(text.len())?;
        Ok(Value::Text(text.to_owned()))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut access: A) -> Result<Value, A::Error> {
        let mut items = Vec::new();
        while let Some(item) = access.next_element_seed(self)? {
            items.push(item);
        }
        Ok(Value::List(items))
    }

    fn visit_map<A: MapAccess<'de>>(self, mut access: A) -> Result<Value, A::Error> {
        let (mut entries, mut merged) = (Vec::new(), Vec::new());
        while let Some(key) = access.next_key::<String>()? {
            self.budget.spend::<A::Error>(key.len())?;
            match (key == "<<", access.next_value_seed(self)?) {
                (true, Value::List(sources)) => merged.extend(sources),
                (true, source) => merged.push(source),
                (false, value) => entries.push((key, value)),
            }
        }
        merge(&mut entries, merged);
        Ok(Value::Map(entries))
    }
}

/// YAML's `<<`: a map's own keys win, then those of the earlier source.
fn merge(entries: &mut Vec<(String, Value)>, sources: Vec<Value>) {
    let mut present: HashSet<String> = entries.iter().map(|(key, _)| key.clone()).collect();
    for source in sources {
        match source {
            Value::Map(more) => {
                entries.extend(more.into_iter().filter(|(key, _)| present.insert(key.clone())))
            }
            // Left in, to be refused as an unknown key.
            other => entries.push(("<<".to_owned(), other)),
        }
    }
}
