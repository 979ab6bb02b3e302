//! The files and variables that a configuration names. The caller supplies the reading, so validation does no I/O.

use std::ffi::OsString;
use std::path::Path;

use anyhow::{Context, Result, anyhow, bail, ensure};
use serde::Deserialize;

use super::scalars::Verbatim;
use crate::config::Secret;
use crate::config::mistake::{At, mistake};

pub type Variables<'a> = &'a dyn Fn(&str) -> Option<OsString>;

#[derive(Clone, Copy)]
pub struct Surroundings<'a> {
    /// Where relative paths start.
    pub directory: &'a Path,
    pub read_file: &'a dyn Fn(&Path) -> Result<String>,
    pub variable: Variables<'a>,
}

/// One of a secret's keys: `x`, `x_file` or `x_env`. Unlike an `Option`, it refuses a key with no value.
#[derive(Default, Deserialize)]
#[serde(from = "Verbatim")]
pub struct SecretKey(Option<String>);

impl From<Verbatim> for SecretKey {
    fn from(text: Verbatim) -> Self {
        Self(Some(text.0))
    }
}

impl Surroundings<'_> {
    pub fn secret(self, name: &str, [inline, file, variable]: [&SecretKey; 3]) -> Result<Option<Secret>> {
        let (key, text) = match (&inline.0, &file.0, &variable.0) {
            (None, None, None) => return Ok(None),
            (Some(text), None, None) => (name.to_owned(), Ok(text.clone())),
            (None, Some(path), None) => (format!("{name}_file"), self.file_text(path.trim())),
            (None, None, Some(variable)) => (format!("{name}_env"), self.variable_text(variable.trim())),
            _ => bail!("give only one of {name}, {name}_file and {name}_env"),
        };
        let text = text.at(&key)?;
        let text = text.trim_end_matches(['\r', '\n']);
        let is_one_line = !text.contains(char::is_control);
        ensure!(is_one_line, mistake(key, "the secret has several lines, or a control character"));
        Ok(Some(Secret::new(text)))
    }

    pub fn file_text(self, name: &str) -> Result<String> {
        (self.read_file)(&self.directory.join(name)).with_context(|| {
            if Path::new(name).is_absolute() {
                format!("cannot read {}", crate::base::text::printable(name))
            } else {
                // A relative name is not shown: it may be the secret itself, under the wrong key.
                format!("cannot read the file, relative to {}", self.directory.display())
            }
        })
    }

    fn variable_text(self, name: &str) -> Result<String> {
        let is_name = !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
        ensure!(is_name, "expected the name of an environment variable, with no `$`");
        // Anything but a conventional name may be the secret itself, under the wrong key.
        let shown =
            if name.contains('_') && !name.contains(char::is_lowercase) { name } else { "that it names" };
        (self.variable)(name)
            .ok_or_else(|| anyhow!("the environment variable {shown} is not set"))?
            .into_string()
            .map_err(|_| anyhow!("the environment variable {shown} is not UTF-8"))
    }
}
