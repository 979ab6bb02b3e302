//! The ways to get a `Config`. Loading connects to nothing, and reads only the files and variables it is told of.

use std::ffi::OsString;
use std::path::Path;

use anyhow::{Context, Result, anyhow, bail, ensure};

use super::node::{Node, Surroundings};
use super::tree::{self, Value};
use super::{Cluster, Config, RuleSpec, Secret, file, read};

const DEFAULT_URL: &str = "http://localhost:8123";

type Variables<'a> = &'a dyn Fn(&str) -> Option<OsString>;

pub fn load(path: &Path, rules: &[RuleSpec]) -> Result<Config> {
    load_with(path, rules, &environment)
}

/// For running with no file: one cluster, with credentials from `CLICKHOUSE_USER` and `CLICKHOUSE_PASSWORD`.
pub fn from_urls(urls: &[String]) -> Result<Config> {
    from_urls_with(urls, &environment)
}

/// For other modules' tests, which may leave out `clusters`.
#[cfg(test)]
pub fn from_yaml(text: &str) -> Config {
    let surroundings = Surroundings { directory: Path::new("."), variable: &environment };
    let value = tree::from_yaml(text).unwrap();
    read::config(&Node::root(&value, surroundings), &crate::rules::specs()).unwrap()
}

fn environment(name: &str) -> Option<OsString> {
    std::env::var_os(name)
}

pub(super) fn load_with(path: &Path, rules: &[RuleSpec], variable: Variables) -> Result<Config> {
    // One message rather than a chain, so that every way of printing it has the file, the key and the cause.
    read_file(path, rules, variable).map_err(|error| anyhow!("{}: {error:#}", path.display()))
}

fn read_file(path: &Path, rules: &[RuleSpec], variable: Variables) -> Result<Config> {
    let text = file::read_text(path).context("cannot read the configuration")?;
    let value = match path.extension().unwrap_or_default().to_ascii_lowercase().to_str() {
        Some("yaml" | "yml") => tree::from_yaml(&text)?,
        Some("toml") => tree::from_toml(&text)?,
        _ => bail!("the name must end in .yaml, .yml or .toml"),
    };
    let directory = path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."));
    let config = read::config(&Node::root(&value, Surroundings { directory, variable }), rules)?;
    ensure!(!config.clusters.is_empty(), "clusters: needs at least one, with a name and clickhouse.urls");
    Ok(config)
}

pub(super) fn from_urls_with(urls: &[String], variable: Variables) -> Result<Config> {
    let setting = |name: &str| {
        let value = variable(name).filter(|value| !value.is_empty());
        value.map(OsString::into_string).transpose().map_err(|_| anyhow!("{name} is not UTF-8"))
    };
    let value = match urls {
        [] => Value::Text(DEFAULT_URL.to_owned()),
        [url] => Value::Text(url.clone()),
        _ => Value::List(urls.iter().cloned().map(Value::Text).collect()),
    };
    let surroundings = Surroundings { directory: Path::new("."), variable };
    let node = Node::root(&value, surroundings).child("--clickhouse", &value);
    let password =
        setting("CLICKHOUSE_PASSWORD")?.map(|text| Secret::new(text.trim_end_matches(['\r', '\n'])));
    let clickhouse = read::servers(&node, setting("CLICKHOUSE_USER")?, password)?;
    let cluster = Cluster { name: "default".to_owned(), clickhouse, ..Cluster::default() };
    Ok(Config { clusters: vec![cluster], ..Config::default() })
}
