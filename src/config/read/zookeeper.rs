//! The `zookeeper` section. `hosts` also takes the connect string that other clients use, chroot included.

use std::collections::BTreeMap;

use anyhow::Result;
use url::Url;

use crate::config::node::{Node, split_commas};
use crate::config::section::{Section, client_tls};
use crate::config::tree::Value;
use crate::config::{DEFAULT_ENSEMBLE, Ensemble, Tls, ZooKeeper};

const DEFAULT_PORT: u16 = 2181;
const ENSEMBLE_KEYS: &[&str] = &["hosts", "chroot", "tls"];
const ENSEMBLE_SECRETS: &[&str] = &["digest"];

pub fn read(node: &Node) -> Result<ZooKeeper> {
    let own_keys: &[&str] = &["auxiliary", "sweep_interval", "max_reads_per_second"];
    let section = Section::with_secrets(node, &[ENSEMBLE_KEYS, own_keys].concat(), ENSEMBLE_SECRETS)?;
    let default = ZooKeeper::default();
    Ok(ZooKeeper {
        default: ensemble(&section)?,
        auxiliary: auxiliary(&section.get("auxiliary"))?,
        sweep_interval: section.get("sweep_interval").or(default.sweep_interval, Node::interval)?,
        max_reads_per_second: section
            .get("max_reads_per_second")
            .or(default.max_reads_per_second, |rate| rate.count(u32::MAX))?,
    })
}

fn auxiliary(node: &Node) -> Result<BTreeMap<String, Ensemble>> {
    let mut ensembles = BTreeMap::new();
    for (name, entry) in node.entries()? {
        entry.ensure(
            name != DEFAULT_ENSEMBLE,
            "is the main ensemble: put its keys directly under `zookeeper`",
        )?;
        let section = Section::with_secrets(&entry, ENSEMBLE_KEYS, ENSEMBLE_SECRETS)?;
        ensembles.insert(name.to_owned(), ensemble(&section)?);
    }
    Ok(ensembles)
}

fn ensemble(section: &Section) -> Result<Ensemble> {
    let mut root = section.get("chroot").optional(|node| chroot(node.text()?, node))?;
    let mut hosts = Vec::new();
    for item in section.get("hosts").items() {
        let text = item.text()?;
        item.ensure(!text.contains("://"), "expected host:port, with no scheme")?;
        item.ensure(!text.contains('@'), "must not hold credentials: use `digest`")?;
        let (members, path) = text.split_at(text.find('/').unwrap_or(text.len()));
        item.ensure(!members.is_empty(), "expected host:port before the chroot")?;
        if !path.is_empty() {
            let path = chroot(path, &item)?;
            item.ensure(root.as_ref().is_none_or(|root| *root == path), "names a second, different chroot")?;
            root = Some(path);
        }
        for member in split_commas(members) {
            let address =
                address(member).ok_or_else(|| item.mistake("expected host:port, such as zk1:2181"))?;
            if !hosts.contains(&address) {
                hosts.push(address);
            }
        }
    }
    let digest = section.secret("digest")?;
    let has_user = digest.as_ref().is_none_or(|digest| digest.expose().contains(':'));
    section.get("digest").ensure(has_user, "expected user:password")?;
    Ok(Ensemble {
        hosts,
        chroot: root.filter(|root| !root.is_empty()),
        digest,
        tls: tls(&section.get("tls"))?,
    })
}

fn address(member: &str) -> Option<String> {
    let url = Url::parse(&format!("zookeeper://{member}")).ok()?;
    let host = url.host_str().filter(|host| !host.is_empty() && !host.contains([';', '%']))?;
    let is_bare = url.query().is_none() && url.fragment().is_none();
    is_bare.then(|| format!("{host}:{}", url.port().unwrap_or(DEFAULT_PORT)))
}

/// `/` comes back empty, as it is no chroot at all.
fn chroot(text: &str, node: &Node) -> Result<String> {
    let path = text.trim_end_matches('/');
    let is_clean =
        path.split('/').skip(1).all(|name| !matches!(name, "" | "." | "..") && !name.contains(','));
    node.ensure(
        text.starts_with('/') && is_clean,
        "expected one chroot such as /clickhouse; in a list of hosts it goes after the last",
    )?;
    Ok(path.to_owned())
}

/// There is no scheme to ask for TLS with, so `tls: true` does, with the system's roots.
fn tls(node: &Node) -> Result<Option<Tls>> {
    match node.value {
        Value::Bool(_) | Value::Text(_) => Ok(node.flag()?.then(Tls::default)),
        _ => node.optional(client_tls),
    }
}
