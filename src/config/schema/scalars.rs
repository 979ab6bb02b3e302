//! Single values. They convert from `config`'s `Value` themselves, because its own conversions would turn the
//! password `1e3` into `1000`, `2` into `true`, and the port `1.5` into `2`.

use std::net::SocketAddr;
use std::ops::Deref;
use std::time::Duration;

use ::config::{Value, ValueKind};
use anyhow::{Context, Error, Result, anyhow, bail, ensure};
use serde::Deserialize;

use crate::config::Severity;

/// Keeps every sum of a time and a duration far from overflow.
const MAX_DAYS: u64 = 3650;

/// Text exactly as written, even if empty.
#[derive(Deserialize)]
#[serde(try_from = "Value")]
pub struct Verbatim(pub String);

impl TryFrom<Value> for Verbatim {
    type Error = Error;

    fn try_from(value: Value) -> Result<Self> {
        match value.kind {
            ValueKind::String(text) => Ok(Self(text)),
            // YAML reads `password: #x` and `password: &x` as nothing at all.
            ValueKind::Nil => bail!("has no value: put it in quotes, or remove the key"),
            ValueKind::Table(_) | ValueKind::Array(_) => {
                bail!("expected one string; if it is one, put it in quotes")
            }
            // The parser has already lost the spelling.
            _ => bail!("was read as a number or a boolean: put it in quotes"),
        }
    }
}

/// One line, trimmed and not empty.
#[derive(Deserialize)]
#[serde(try_from = "Value")]
pub struct Text(String);

impl Text {
    pub fn new(text: &str) -> Result<Self> {
        let text = text.trim();
        ensure!(!text.is_empty(), "is empty");
        ensure!(!text.contains(char::is_control), "holds a line break or another control character");
        Ok(Self(text.to_owned()))
    }
}

impl TryFrom<Value> for Text {
    type Error = Error;

    fn try_from(value: Value) -> Result<Self> {
        Self::new(&Verbatim::try_from(value)?.0)
    }
}

impl Deref for Text {
    type Target = str;

    fn deref(&self) -> &str {
        &self.0
    }
}

#[derive(Clone, Copy, Default, Deserialize)]
#[serde(try_from = "Value")]
pub struct Flag(pub bool);

impl TryFrom<Value> for Flag {
    type Error = Error;

    fn try_from(value: Value) -> Result<Self> {
        let flag = match value.kind {
            ValueKind::Nil => Some(false),
            ValueKind::Boolean(_) | ValueKind::String(_) => value.into_bool().ok(),
            _ => None,
        };
        flag.map(Self).context("expected true or false")
    }
}

/// Finite, and 0 or more.
#[derive(Clone, Copy, Deserialize)]
#[serde(try_from = "Value")]
pub struct Number(pub f64);

impl Number {
    pub fn count(self, max: u32) -> Result<u32> {
        let is_count = self.0.fract() == 0.0 && (1.0..=f64::from(max)).contains(&self.0);
        ensure!(is_count, "expected a whole number from 1 to {max}");
        Ok(self.0 as u32)
    }
}

impl TryFrom<Value> for Number {
    type Error = Error;

    fn try_from(value: Value) -> Result<Self> {
        let number = match value.kind {
            ValueKind::I64(number) => Some(number as f64),
            ValueKind::Float(number) => Some(number),
            ValueKind::String(text) => text.trim().parse::<f64>().ok(),
            _ => None,
        };
        number
            .filter(|number| number.is_finite() && *number >= 0.0)
            .map(Self)
            .context("expected a number of 0 or more with no unit, such as 100 or 0.5")
    }
}

/// A duration, which may be zero.
#[derive(Clone, Copy, Deserialize)]
#[serde(try_from = "Value")]
pub struct Span(Duration);

impl Span {
    pub fn duration(self) -> Duration {
        self.0
    }
}

impl TryFrom<Value> for Span {
    type Error = Error;

    fn try_from(value: Value) -> Result<Self> {
        if let Ok(Number(number)) = Number::try_from(value.clone()) {
            ensure!(number == 0.0, "has no unit: write it as in 15s, 15m or 15h");
            return Ok(Self(Duration::ZERO));
        }
        let text = text_or_empty(&value);
        // The parser would take `5M` for five months.
        ensure!(!text.contains(char::is_uppercase), "expected a duration with a lower-case unit, such as 5m");
        let duration = humantime::parse_duration(text)
            .map_err(|_| anyhow!("expected a duration such as 500ms, 15s, 10m or 1h30m"))?;
        ensure!(duration <= Duration::from_hours(24 * MAX_DAYS), "is over the limit of {MAX_DAYS}d");
        Ok(Self(duration))
    }
}

/// A duration that paces a loop or bounds a request.
#[derive(Clone, Copy, Deserialize)]
#[serde(try_from = "Span")]
pub struct Interval(Duration);

impl Interval {
    pub fn duration(self) -> Duration {
        self.0
    }
}

impl TryFrom<Span> for Interval {
    type Error = Error;

    fn try_from(span: Span) -> Result<Self> {
        ensure!(span.0 >= Duration::from_millis(1), "must be longer than 0s, and at least 1ms");
        Ok(Self(span.0))
    }
}

#[derive(Clone, Copy, Deserialize)]
#[serde(try_from = "Value")]
pub struct ListenAddress(pub SocketAddr);

impl TryFrom<Value> for ListenAddress {
    type Error = Error;

    fn try_from(value: Value) -> Result<Self> {
        let text = text_or_empty(&value);
        let address = match text.rsplit_once(':') {
            // As Prometheus and its exporters read it.
            Some(("", port)) => format!("0.0.0.0:{port}"),
            Some(("localhost", port)) => format!("127.0.0.1:{port}"),
            _ => text.to_owned(),
        };
        address.parse().ok().map(Self).context("expected an IP address and a port, such as 127.0.0.1:9917")
    }
}

#[derive(Clone, Copy, Deserialize)]
#[serde(try_from = "Value")]
pub struct SeverityName(pub Severity);

impl TryFrom<Value> for SeverityName {
    type Error = Error;

    fn try_from(value: Value) -> Result<Self> {
        text_or_empty(&value).parse().ok().map(Self).context("expected info, warning or critical")
    }
}

/// For a kind of value that says better what it expects than "put it in quotes" would.
fn text_or_empty(value: &Value) -> &str {
    match &value.kind {
        ValueKind::String(text) => text.trim(),
        _ => "",
    }
}
