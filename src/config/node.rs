//! A value of the tree with the path that leads to it. Errors name the path and what was expected, never the
//! value: a password can land under any key.

use std::collections::HashSet;
use std::ffi::OsString;
use std::fmt::Display;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Error, Result, anyhow};

use super::file;
use super::look_alikes::CURLY_QUOTES;
use super::tree::{Value, is_word};

/// Keeps every sum of a time and a duration far from overflow.
const MAX_DAYS: u64 = 3650;

/// Where the files and variables that a configuration names are looked up.
#[derive(Clone, Copy)]
pub struct Surroundings<'a> {
    pub directory: &'a Path,
    pub variable: &'a dyn Fn(&str) -> Option<OsString>,
}

#[derive(Clone)]
pub struct Node<'a> {
    pub value: &'a Value,
    pub surroundings: Surroundings<'a>,
    path: String,
}

impl<'a> Node<'a> {
    pub fn root(value: &'a Value, surroundings: Surroundings<'a>) -> Self {
        Self { value, surroundings, path: String::new() }
    }

    pub fn child(&self, key: &str, value: &'a Value) -> Self {
        let dot = if self.path.is_empty() { "" } else { "." };
        Self { value, surroundings: self.surroundings, path: format!("{}{dot}{key}", self.path) }
    }

    pub fn mistake(&self, message: impl Display) -> Error {
        if self.path.is_empty() { anyhow!("{message}") } else { anyhow!("{}: {message}", self.path) }
    }

    pub fn ensure(&self, holds: bool, message: impl Display) -> Result<()> {
        if holds { Ok(()) } else { Err(self.mistake(message)) }
    }

    /// Puts this node's path before an error from elsewhere.
    pub fn locate<T>(&self, result: Result<T>) -> Result<T> {
        result.map_err(|error| self.mistake(format!("{error:#}")))
    }

    pub fn is_empty(&self) -> bool {
        matches!(self.value, Value::Empty)
    }

    /// Reads a value that may be left out.
    pub fn optional<T>(&self, read: impl FnOnce(&Self) -> Result<T>) -> Result<Option<T>> {
        if self.is_empty() { Ok(None) } else { read(self).map(Some) }
    }

    pub fn or<T>(&self, default: T, read: impl FnOnce(&Self) -> Result<T>) -> Result<T> {
        Ok(self.optional(read)?.unwrap_or(default))
    }

    /// A map's entries, in the order written.
    pub fn entries(&self) -> Result<Vec<(&'a str, Self)>> {
        let entries = match self.value {
            Value::Empty => return Ok(Vec::new()),
            Value::Map(entries) => entries,
            Value::List(_) => return Err(self.mistake("expected keys and values, not a list")),
            Value::Bool(_) => return Err(self.mistake("expected keys and values, not true or false")),
            _ => return Err(self.mistake("expected keys and values, each as `key: value` with the space")),
        };
        let mut seen = HashSet::new();
        let mut nodes = Vec::new();
        for (position, (key, value)) in entries.iter().enumerate() {
            let shown = if is_word(key) { key.clone() } else { format!("(key {})", position + 1) };
            let node = self.child(&shown, value);
            node.ensure(seen.insert(key), "duplicate key")?;
            nodes.push((key.as_str(), node));
        }
        Ok(nodes)
    }

    /// A list's items. One value stands for a list of one.
    pub fn items(&self) -> Vec<Self> {
        match self.value {
            Value::Empty => Vec::new(),
            Value::List(items) => items
                .iter()
                .enumerate()
                .map(|(index, value)| Self {
                    value,
                    surroundings: self.surroundings,
                    path: format!("{}[{index}]", self.path),
                })
                .collect(),
            _ => vec![self.clone()],
        }
    }

    /// A list of strings, each of which may hold several with commas between.
    pub fn words(&self) -> Result<Vec<(&'a str, Self)>> {
        let mut words = Vec::new();
        for item in self.items() {
            item.refuse_curly_quotes()?;
            words.extend(split_commas(item.text()?).into_iter().map(|word| (word, item.clone())));
        }
        Ok(words)
    }

    /// For text that selects something. With the quotes in it, it would silently select nothing.
    pub fn refuse_curly_quotes(&self) -> Result<()> {
        self.ensure(!self.verbatim()?.starts_with(CURLY_QUOTES), "is in curly quotes: use straight ones")
    }

    /// Text exactly as written, even if empty.
    pub fn verbatim(&self) -> Result<&'a str> {
        match self.value {
            Value::Text(text) => Ok(text.as_str()),
            Value::Empty => Err(self.mistake("is required")),
            // The parser has already turned `1e3` into 1000, so the spelling cannot be recovered.
            Value::Number(_) | Value::Bool(_) => {
                Err(self.mistake("was read as a number or a boolean: put it in quotes"))
            }
            Value::List(_) | Value::Map(_) => {
                Err(self.mistake("expected one string; if it is one, put it in quotes"))
            }
        }
    }

    pub fn text(&self) -> Result<&'a str> {
        let text = self.verbatim()?.trim();
        self.ensure(!text.is_empty(), "is empty")?;
        self.ensure(!text.contains(char::is_control), "holds a line break or another control character")?;
        Ok(text)
    }

    pub fn string(&self) -> Result<String> {
        self.text().map(str::to_owned)
    }

    pub fn flag(&self) -> Result<bool> {
        match self.value {
            Value::Bool(flag) => Some(*flag),
            Value::Text(text) => match text.to_ascii_lowercase().as_str() {
                "true" | "yes" | "on" => Some(true),
                "false" | "no" | "off" => Some(false),
                _ => None,
            },
            _ => None,
        }
        .ok_or_else(|| self.mistake("expected true or false"))
    }

    pub fn number(&self) -> Result<f64> {
        match self.value {
            Value::Number(number) => Some(*number),
            Value::Text(text) => text.trim().parse::<f64>().ok(),
            _ => None,
        }
        .filter(|number| number.is_finite() && *number >= 0.0)
        .ok_or_else(|| self.mistake("expected a number of 0 or more with no unit, such as 100 or 0.5"))
    }

    pub fn count(&self, max: u32) -> Result<u32> {
        self.number()
            .ok()
            .filter(|number| number.fract() == 0.0 && (1.0..=f64::from(max)).contains(number))
            .map(|number| number as u32)
            .ok_or_else(|| self.mistake(format!("expected a whole number from 1 to {max}")))
    }

    pub fn duration(&self) -> Result<Duration> {
        if let Ok(number) = self.number() {
            self.ensure(number == 0.0, "has no unit: write it as in 15s, 15m or 15h")?;
            return Ok(Duration::ZERO);
        }
        let expected = || self.mistake("expected a duration such as 500ms, 15s, 10m or 1h30m");
        let text = self.text().map_err(|_| expected())?;
        // The parser would take `5M` for five months.
        self.ensure(
            !text.contains(char::is_uppercase),
            "expected a duration with a lower-case unit, such as 5m",
        )?;
        let duration = humantime::parse_duration(text).map_err(|_| expected())?;
        self.ensure(
            duration <= Duration::from_hours(24 * MAX_DAYS),
            format!("is over the limit of {MAX_DAYS}d"),
        )?;
        Ok(duration)
    }

    /// A duration that paces a loop or bounds a request.
    pub fn interval(&self) -> Result<Duration> {
        let duration = self.duration()?;
        self.ensure(duration >= Duration::from_millis(1), "must be longer than 0s, and at least 1ms")?;
        Ok(duration)
    }

    pub fn file_path(&self) -> Result<PathBuf> {
        Ok(self.surroundings.directory.join(self.text()?))
    }

    /// The content of the file that this value names.
    pub fn file_text(&self) -> Result<String> {
        let path = self.file_path()?;
        // A relative name is not shown: it may be the secret itself, under the wrong key.
        let shown = if Path::new(self.text()?).is_absolute() {
            path.display().to_string()
        } else {
            let directory = self.surroundings.directory;
            format!(
                "the file, relative to {}",
                std::path::absolute(directory).as_deref().unwrap_or(directory).display()
            )
        };
        file::read_text(&path).map_err(|error| self.mistake(format!("cannot read {shown}: {error:#}")))
    }
}

/// Text with an `@` is left whole, since the comma may be inside a URL's password.
pub fn split_commas(text: &str) -> Vec<&str> {
    if text.contains('@') {
        return vec![text];
    }
    text.split(',').map(str::trim).filter(|word| !word.is_empty()).collect()
}
