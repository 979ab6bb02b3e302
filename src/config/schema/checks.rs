//! Running a check on a key's value, or on each of its items, so that an error has the key's path.

use std::collections::HashMap;

use anyhow::{Result, ensure};

use super::scalars::Text;
use super::shapes::List;
use crate::config::mistake::{At, mistake};

pub fn required<'a>(key: &str, value: &'a Option<Text>) -> Result<&'a str> {
    value.as_deref().ok_or_else(|| mistake(key, "is required"))
}

pub fn optional<T, U>(key: &str, value: Option<T>, check: impl FnOnce(T) -> Result<U>) -> Result<Option<U>> {
    value.map(check).transpose().at(key)
}

pub fn each<T, U>(key: &str, list: &List<T>, mut check: impl FnMut(&T) -> Result<U>) -> Result<Vec<U>> {
    list.0.iter().enumerate().map(|(index, item)| check(item).at(format!("{key}[{index}]"))).collect()
}

/// For a list whose items may each hold several words, with commas between.
pub fn each_word<U>(
    key: &str,
    list: &List<Text>,
    mut check: impl FnMut(&str) -> Result<U>,
) -> Result<Vec<U>> {
    let mut checked = Vec::new();
    for (index, item) in list.0.iter().enumerate() {
        let path = if list.0.len() == 1 { key.to_owned() } else { format!("{key}[{index}]") };
        for word in split_commas(item) {
            checked.push(check(word).at(&path)?);
        }
    }
    Ok(checked)
}

/// Text with an `@` is left whole, since the comma may be inside a URL's password.
pub fn split_commas(text: &str) -> Vec<&str> {
    if text.contains('@') {
        return vec![text];
    }
    text.split(',').map(str::trim).filter(|word| !word.is_empty()).collect()
}

/// Names become label values, and so must differ.
pub fn distinct_names<'a>(key: &str, names: impl Iterator<Item = &'a String>) -> Result<()> {
    let mut first_uses = HashMap::new();
    for (index, name) in names.enumerate() {
        let first = *first_uses.entry(name).or_insert(index);
        ensure!(
            first == index,
            mistake(format!("{key}[{index}]"), format!("duplicate name: entry [{first}] has it too"))
        );
    }
    Ok(())
}
