//! The clients that write, with the administrator's credentials.
//!
//! A step only names its server or ensemble. Where those are comes from the configuration and the command line, so
//! no journal can send the credentials elsewhere.

mod clickhouse;
mod login;
mod zookeeper;

use std::collections::BTreeMap;
use std::time::Duration;

use self::clickhouse::Server;
pub use self::login::Login;
use self::zookeeper::Ensemble;
use super::cluster::{Cluster, Written};
use crate::base::failure::{Cause, Failure};
use crate::base::text::literal;
use crate::config::{self, DEFAULT_ENSEMBLE};
use crate::model::server::Address;
use crate::plans::znode_change::ZnodeChange;

pub struct Admin {
    servers: BTreeMap<String, Server>,
    ensembles: BTreeMap<String, Ensemble>,
    /// From `--zookeeper`, for an ensemble that has no hosts in the configuration.
    other_ensemble: Option<Ensemble>,
}

impl Admin {
    /// Connects to nothing yet. `flag` is `--zookeeper`, which replaces the main ensemble's hosts.
    pub fn new(
        cluster: &config::Cluster,
        addresses: &[Address],
        flag: Option<&config::Ensemble>,
        login: &Login,
        timeout: Duration,
    ) -> Result<Self, Failure> {
        let mut servers = BTreeMap::new();
        for address in addresses {
            servers.insert(address.shown.clone(), Server::new(address, &cluster.clickhouse, login, timeout)?);
        }
        let open = |configured: &config::Ensemble, flag: Option<&config::Ensemble>| {
            let config = config::Ensemble {
                hosts: flag.unwrap_or(configured).hosts.clone(),
                chroot: flag.and_then(|flag| flag.chroot.clone()).or_else(|| configured.chroot.clone()),
                digest: login.zookeeper_digest.clone(),
                tls: configured.tls.clone(),
            };
            (!config.hosts.is_empty()).then(|| Ensemble::new(config, timeout))
        };
        let mut ensembles = BTreeMap::new();
        ensembles
            .extend(open(&cluster.zookeeper.default, flag).map(|main| (DEFAULT_ENSEMBLE.to_owned(), main)));
        for (name, configured) in &cluster.zookeeper.auxiliary {
            let flag = flag.filter(|_| configured.hosts.is_empty());
            ensembles.extend(open(configured, flag).map(|ensemble| (name.clone(), ensemble)));
        }
        Ok(Self { servers, ensembles, other_ensemble: open(&config::Ensemble::default(), flag) })
    }

    pub fn server(&self, node: &str) -> Result<&Server, Failure> {
        let unknown =
            || Failure::new(Cause::NotFound, format!("{node} is not a server of the watched cluster"));
        self.servers.get(node).ok_or_else(unknown)
    }

    pub fn ensemble(&self, name: &str) -> Result<&Ensemble, Failure> {
        self.ensembles.get(name).or(self.other_ensemble.as_ref()).ok_or_else(|| {
            let key = match name {
                DEFAULT_ENSEMBLE => "zookeeper.hosts".to_owned(),
                name => format!("zookeeper.auxiliary.{name}.hosts"),
            };
            Failure::new(
                Cause::NotFound,
                format!("it must change znodes: give --zookeeper HOSTS, or set {key}"),
            )
        })
    }
}

impl Cluster for Admin {
    async fn holds(&self, node: &str, query: &str) -> Result<bool, Failure> {
        Ok(["1", "true"].contains(&self.server(node)?.run(query, "").await?.as_str()))
    }

    async fn execute(&self, node: &str, sql: &str, query_id: &str) -> Result<(), Failure> {
        self.server(node)?.execute(sql, query_id).await
    }

    async fn is_running(&self, node: &str, query_id: &str) -> Result<bool, Failure> {
        let query = format!("SELECT count() FROM system.processes WHERE query_id = {}", literal(query_id));
        match self.server(node)?.ask(&query).await?.parse::<u64>() {
            Ok(running) => Ok(running > 0),
            Err(_) => Err(Failure::new(Cause::BadReply, "system.processes gave no count")),
        }
    }

    async fn zxid_before(&self, change: &ZnodeChange) -> Result<i64, Failure> {
        self.ensemble(&change.ensemble)?.zxid_before(change).await
    }

    async fn change(&self, change: &ZnodeChange, zxid_before: i64) -> Result<Written, Failure> {
        self.ensemble(&change.ensemble)?.change(change, zxid_before).await
    }

    async fn was_changed(&self, change: &ZnodeChange, zxid_before: i64) -> Result<bool, Failure> {
        self.ensemble(&change.ensemble)?.was_changed(change, zxid_before).await
    }
}
