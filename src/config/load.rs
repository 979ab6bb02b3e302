//! The ways to get a `Config`. Loading connects to nothing, and reads only the files and variables it is told of.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, ensure};

use super::schema::{self, ConfigKeys, Surroundings, Variables};
use super::syntax::Syntax;
use super::{Cluster, Config, RuleSpec, Secret, file};

const DEFAULT_URL: &str = "http://localhost:8123";

pub fn load(path: &Path, rules: Vec<RuleSpec>) -> Result<Config> {
    load_with(path, &rules, &environment)
}

/// For running with no file: one cluster, with credentials from `CLICKHOUSE_USER` and `CLICKHOUSE_PASSWORD`.
pub fn from_urls(urls: &[String]) -> Result<Config> {
    from_urls_with(urls, &environment)
}

/// The variable `name`, or the content of the file that `name_FILE` names.
pub fn secret_from_environment(name: &str) -> Result<Option<Secret>> {
    let file_variable = format!("{name}_FILE");
    let text = match (environment(name), environment(&file_variable).filter(|path| !path.is_empty())) {
        (None, None) => return Ok(None),
        (Some(text), None) => text.into_string().map_err(|_| anyhow!("{name} is not UTF-8"))?,
        // The path is not shown: it may be the secret itself, in the wrong variable.
        (None, Some(path)) => file::read_text(Path::new(&path))
            .with_context(|| format!("cannot read the file that {file_variable} names"))?,
        (Some(_), Some(_)) => return Err(anyhow!("set only one of {name} and {file_variable}")),
    };
    Ok(Some(Secret::new(text.trim_end_matches(['\r', '\n']))))
}

pub(super) fn environment(name: &str) -> Option<OsString> {
    std::env::var_os(name)
}

pub(super) fn load_with(path: &Path, rules: &[RuleSpec], variable: Variables) -> Result<Config> {
    // One message rather than a chain, so that every way of printing it has the file, the key and the cause.
    read_file(path, rules, variable).map_err(|error| anyhow!("{}: {error:#}", path.display()))
}

fn read_file(path: &Path, rules: &[RuleSpec], variable: Variables) -> Result<Config> {
    let text = file::read_text(path).context("cannot read the configuration")?;
    let keys: ConfigKeys = Syntax::of(path).decode(&text)?;
    let directory = base_directory(path)?;
    let surroundings = Surroundings { directory: &directory, read_file: &file::read_regular, variable };
    let config = keys.validate(rules, surroundings)?;
    ensure!(!config.clusters.is_empty(), "clusters: needs at least one, with a name and clickhouse.urls");
    Ok(config)
}

/// Where relative paths start. A pipe has no directory of its own, so it takes the working one.
fn base_directory(path: &Path) -> Result<PathBuf> {
    if !path.is_file() || path == Path::new("/dev/stdin") {
        return Ok(PathBuf::from("."));
    }
    let mut directory = std::path::absolute(path)?;
    directory.pop();
    Ok(directory)
}

pub(super) fn from_urls_with(urls: &[String], variable: Variables) -> Result<Config> {
    let setting = |name: &str| {
        let value = variable(name).filter(|value| !value.is_empty());
        value.map(OsString::into_string).transpose().map_err(|_| anyhow!("{name} is not UTF-8"))
    };
    let default_urls = [DEFAULT_URL.to_owned()];
    let urls = if urls.is_empty() { default_urls.as_slice() } else { urls };
    let password =
        setting("CLICKHOUSE_PASSWORD")?.map(|text| Secret::new(text.trim_end_matches(['\r', '\n'])));
    let clickhouse = schema::servers_from_flags(urls, setting("CLICKHOUSE_USER")?, password)?;
    let cluster = Cluster { name: "default".to_owned(), clickhouse, ..Cluster::default() };
    Ok(Config { clusters: vec![cluster], ..Config::default() })
}
