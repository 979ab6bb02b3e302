//! The `zookeeper` section. `hosts` also takes the connect string that other clients use, chroot included.

use std::collections::BTreeMap;

use anyhow::{Context, Result, ensure};
use serde::Deserialize;
use url::Url;

use super::certificates::TlsKeys;
use super::checks::{each, optional, split_commas};
use super::scalars::{Flag, Interval, Number, Text};
use super::shapes::{List, Section, ShortOrLong};
use super::surroundings::{SecretKey, Surroundings};
use crate::config::mistake::{At, mistake};
use crate::config::{DEFAULT_ENSEMBLE, Ensemble, Tls, ZooKeeper};

const DEFAULT_PORT: u16 = 2181;

/// Also an auxiliary ensemble's keys, because serde cannot both flatten a struct and deny unknown keys.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ZooKeeperKeys {
    hosts: List<Text>,
    chroot: Option<Text>,
    digest: SecretKey,
    digest_file: SecretKey,
    digest_env: SecretKey,
    /// There is no scheme to ask for TLS with, so `tls: true` does, with the system's roots.
    tls: Option<ShortOrLong<Flag, TlsKeys>>,
    auxiliary: Section<BTreeMap<String, Section<ZooKeeperKeys>>>,
    sweep_interval: Option<Interval>,
    max_reads_per_second: Option<Number>,
}

impl ZooKeeperKeys {
    pub fn validate(&self, surroundings: Surroundings) -> Result<ZooKeeper> {
        let mut auxiliary = BTreeMap::new();
        for (name, keys) in self.auxiliary.iter() {
            let ensemble = keys.auxiliary_ensemble(name, surroundings).at(format!("auxiliary.{name}"))?;
            auxiliary.insert(name.clone(), ensemble);
        }
        let rate = optional("max_reads_per_second", self.max_reads_per_second, |rate| rate.count(u32::MAX))?;
        let default = ZooKeeper::default();
        Ok(ZooKeeper {
            default: self.ensemble(surroundings)?,
            auxiliary,
            sweep_interval: self.sweep_interval.map_or(default.sweep_interval, Interval::duration),
            max_reads_per_second: rate.unwrap_or(default.max_reads_per_second),
        })
    }

    fn auxiliary_ensemble(&self, name: &str, surroundings: Surroundings) -> Result<Ensemble> {
        ensure!(name != DEFAULT_ENSEMBLE, "is the main ensemble: put its keys directly under `zookeeper`");
        ensure!(
            self.auxiliary.is_empty() && self.sweep_interval.is_none() && self.max_reads_per_second.is_none(),
            "auxiliary, sweep_interval and max_reads_per_second go directly under `zookeeper`"
        );
        self.ensemble(surroundings)
    }

    fn ensemble(&self, surroundings: Surroundings) -> Result<Ensemble> {
        let mut root = optional("chroot", self.chroot.as_deref(), chroot)?;
        let mut hosts = Vec::new();
        each("hosts", &self.hosts, |text| add_hosts(text, &mut hosts, &mut root))?;
        let digest = surroundings.secret("digest", [&self.digest, &self.digest_file, &self.digest_env])?;
        let has_user = digest.as_ref().is_none_or(|digest| digest.expose().contains(':'));
        ensure!(has_user, mistake("digest", "expected user:password"));
        let tls = match &self.tls {
            None => None,
            Some(ShortOrLong::Short(is_on)) => is_on.0.then(Tls::default),
            Some(ShortOrLong::Long(keys)) => Some(keys.validate(surroundings).at("tls")?),
        };
        Ok(Ensemble { hosts, chroot: root.filter(|root| !root.is_empty()), digest, tls })
    }
}

/// A connect string from the command line.
pub fn ensemble_from_flag(text: &str) -> Result<Ensemble> {
    let (mut hosts, mut root) = (Vec::new(), None);
    add_hosts(text, &mut hosts, &mut root)?;
    ensure!(!hosts.is_empty(), "expected host:port, such as zk1:2181");
    Ok(Ensemble { hosts, chroot: root, ..Ensemble::default() })
}

fn add_hosts(text: &str, hosts: &mut Vec<String>, root: &mut Option<String>) -> Result<()> {
    ensure!(!text.contains("://"), "expected host:port, with no scheme");
    ensure!(!text.contains('@'), "must not hold credentials: use `digest`");
    let (members, path) = text.split_at(text.find('/').unwrap_or(text.len()));
    ensure!(!members.is_empty(), "expected host:port before the chroot");
    if !path.is_empty() {
        let path = chroot(path)?;
        ensure!(root.as_ref().is_none_or(|root| *root == path), "names a second, different chroot");
        *root = Some(path);
    }
    for member in split_commas(members) {
        let address = address(member).context("expected host:port, such as zk1:2181")?;
        if !hosts.contains(&address) {
            hosts.push(address);
        }
    }
    Ok(())
}

fn address(member: &str) -> Option<String> {
    let url = Url::parse(&format!("zookeeper://{member}")).ok()?;
    let host = url.host_str().filter(|host| !host.is_empty() && !host.contains([';', '%']))?;
    let is_bare = url.query().is_none() && url.fragment().is_none();
    is_bare.then(|| format!("{host}:{}", url.port().unwrap_or(DEFAULT_PORT)))
}

/// `/` comes back empty, as it is no chroot at all.
fn chroot(text: &str) -> Result<String> {
    let path = text.trim_end_matches('/');
    let is_clean =
        path.split('/').skip(1).all(|name| !matches!(name, "" | "." | "..") && !name.contains(','));
    ensure!(
        text.starts_with('/') && is_clean,
        "expected one chroot such as /clickhouse; in a list of hosts it goes after the last"
    );
    Ok(path.to_owned())
}
