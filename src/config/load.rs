//! The ways to get a `Config`. Loading connects to nothing, and reads only the files and variables it is told of.

use std::ffi::OsString;
use std::path::Path;
use std::sync::mpsc;
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};

use super::node::{Node, Surroundings};
use super::tree::{self, Value};
use super::{Cluster, Config, RuleSpec, Secret, file, look_alikes, read};
use crate::text;

const DEFAULT_URL: &str = "http://localhost:8123";
/// A file within every other limit can still take the YAML scanner minutes, and a mount can hang.
const LOAD_TIME: Duration = Duration::from_secs(10);

type Variables<'a> = &'a dyn Fn(&str) -> Option<OsString>;

pub fn load(path: &Path, rules: Vec<RuleSpec>) -> Result<Config> {
    let own_path = path.to_owned();
    let loaded = within(LOAD_TIME, move || load_with(&own_path, &rules, &environment));
    loaded.with_context(|| path.display().to_string())?
}

/// Work that overruns is left to end by itself, since a parser cannot be interrupted.
pub(super) fn within<T: Send + 'static>(
    limit: Duration,
    work: impl FnOnce() -> T + Send + 'static,
) -> Result<T> {
    let (sender, result) = mpsc::channel();
    thread::Builder::new().spawn(move || sender.send(work()).ok())?;
    result
        .recv_timeout(limit)
        .map_err(|_| anyhow!("cannot be read within the limit of {}", text::span(limit)))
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
    read_text(&text, path, rules, variable).map_err(|error| match look_alikes::first_in(&text) {
        Some((line, name)) => anyhow!("{error:#} (line {line} has {name})"),
        None => error,
    })
}

fn read_text(text: &str, path: &Path, rules: &[RuleSpec], variable: Variables) -> Result<Config> {
    let value = match path.extension().unwrap_or_default().to_ascii_lowercase().to_str() {
        Some("yaml" | "yml" | "json") => tree::from_yaml(text)?,
        Some("toml") => tree::from_toml(text)?,
        _ => bail!("the name must end in .yaml, .yml, .json or .toml"),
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
