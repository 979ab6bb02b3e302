//! Field decoders for rows, for `#[serde(deserialize_with)]`.

use serde::de::Error;
use serde::{Deserialize, Deserializer};
use serde_json::Value;

/// An integer. Servers quote 64-bit ones or not, by version and profile.
pub fn number<'de, D: Deserializer<'de>, T: TryFrom<i128>>(deserializer: D) -> Result<T, D::Error> {
    let number = match Value::deserialize(deserializer)? {
        Value::Number(number) => number.as_i128(),
        Value::String(text) => text.parse().ok(),
        Value::Bool(flag) => Some(flag.into()),
        _ => None,
    };
    number.and_then(|number| number.try_into().ok()).ok_or_else(|| D::Error::custom("expected an integer"))
}

/// 0 or 1.
pub fn flag<'de, D: Deserializer<'de>>(deserializer: D) -> Result<bool, D::Error> {
    number::<D, i128>(deserializer).map(|number| number != 0)
}
