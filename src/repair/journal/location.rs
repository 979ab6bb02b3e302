//! Where the journal is, if the command does not say.

use std::os::unix::fs::DirBuilderExt;
use std::path::PathBuf;

use anyhow::{Context, Result};

use crate::config::Cluster;

/// The same for the same cluster and scope, in every build. Creates its folder.
pub fn default_path(cluster: &Cluster, scope: &str) -> Result<PathBuf> {
    let absolute = |name| std::env::var_os(name).map(PathBuf::from).filter(|path| path.is_absolute());
    let state = absolute("XDG_STATE_HOME").or_else(|| Some(absolute("HOME")?.join(".local/state")));
    let folder =
        state.context("neither XDG_STATE_HOME nor HOME is set: give --journal FILE")?.join("replwatch");
    let created = std::fs::DirBuilder::new().recursive(true).mode(0o700).create(&folder);
    created.with_context(|| format!("cannot create {}; give --journal FILE", folder.display()))?;
    Ok(folder.join(file_name(cluster, scope)))
}

/// The URLs count too, since every cluster without a configuration file has the same name.
fn file_name(cluster: &Cluster, scope: &str) -> String {
    let mut words: Vec<_> = cluster.clickhouse.urls.iter().map(|endpoint| endpoint.url.as_str()).collect();
    words.sort_unstable();
    words.extend([cluster.name.as_str(), scope]);
    let mut checksum = flate2::Crc::new();
    checksum.update(words.join("\n").as_bytes());
    let name: String = cluster.name.chars().filter(char::is_ascii_alphanumeric).take(40).collect();
    format!("repair-{name}-{:08x}.jsonl", checksum.sum())
}

#[test]
fn each_cluster_and_scope_has_a_file_of_its_own() {
    let cluster = |name: &str| Cluster { name: name.to_owned(), ..Cluster::default() };
    assert!(file_name(&cluster("../prod"), "d.t").starts_with("repair-prod-"));
    assert_ne!(file_name(&cluster("prod"), "d.t"), file_name(&cluster("prod"), "d.u"));
    assert_ne!(file_name(&cluster("pro-d"), "d.t"), file_name(&cluster("prod"), "d.t"));
}
