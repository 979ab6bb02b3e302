//! Describes a cluster, and starts it.

use std::collections::BTreeMap;
use std::sync::atomic::AtomicU64;
use std::time::Duration;

use super::Cluster;
use super::server::{Server, ServerPlan, Version};
use crate::certificates::Certificates;
use crate::minio::Minio;
use crate::ports::free_port;
use crate::zookeeper::{Ensemble, EnsembleOptions};

#[must_use]
pub struct ClusterBuilder {
    servers: Vec<ServerPlan>,
    ensemble: EnsembleOptions,
    session: Duration,
    zookeeper_tls: bool,
    auxiliary: Option<String>,
    on_second_ensemble: Option<usize>,
    minio: bool,
    minio_tls: bool,
    client_certificates: bool,
}

impl ClusterBuilder {
    pub(super) fn new(versions: &[Version]) -> Self {
        let servers = versions.iter().enumerate().map(|(index, &version)| ServerPlan {
            version,
            shard: 1,
            replica: format!("r{}", index + 1),
            tcp_port: free_port(),
            https_port: None,
            extra_config: Vec::new(),
            extra_users: Vec::new(),
        });
        Self {
            servers: servers.collect(),
            ensemble: EnsembleOptions::default(),
            session: Duration::from_secs(10),
            zookeeper_tls: false,
            auxiliary: None,
            on_second_ensemble: None,
            minio: false,
            minio_tls: false,
            client_certificates: false,
        }
    }

    /// Each server's shard, as in `&[1, 1, 2, 2]`: its `{shard}` macro and its place in the cluster `lab`.
    pub fn shards(mut self, shards: &[u32]) -> Self {
        assert_eq!(shards.len(), self.servers.len(), "give one shard for each server");
        self.servers.iter_mut().zip(shards).for_each(|(server, &shard)| server.shard = shard);
        self
    }

    /// Each server's `{replica}` macro.
    pub fn replica_names(mut self, names: &[&str]) -> Self {
        assert_eq!(names.len(), self.servers.len(), "give one name for each server");
        self.servers.iter_mut().zip(names).for_each(|(server, &name)| server.replica = name.to_owned());
        self
    }

    pub fn zookeeper_members(mut self, members: usize) -> Self {
        self.ensemble.members = members;
        self
    }

    /// The whitelist, comma-separated. All are allowed by default.
    pub fn four_letter_words(mut self, words: &str) -> Self {
        self.ensemble.four_letter_words = words.to_owned();
        self
    }

    pub fn chroot(mut self, path: &str) -> Self {
        self.ensemble.chroot = Some(path.to_owned());
        self
    }

    /// `user:password`.
    pub fn digest(mut self, identity: &str) -> Self {
        self.ensemble.digest = Some(identity.to_owned());
        self
    }

    /// Adds a TLS port to each member. ClickHouse keeps to the plain ones.
    pub fn zookeeper_tls(mut self) -> Self {
        self.zookeeper_tls = true;
        self
    }

    /// Of ClickHouse's ZooKeeper sessions; 10 s by default.
    pub fn session_timeout(mut self, timeout: Duration) -> Self {
        self.session = timeout;
        self
    }

    /// Starts a second ensemble, which every server knows as the auxiliary `name`.
    pub fn auxiliary_ensemble(mut self, name: &str) -> Self {
        self.auxiliary = Some(name.to_owned());
        self
    }

    /// Starts a second ensemble, which this server uses in place of the first.
    pub fn own_ensemble(mut self, server: usize) -> Self {
        self.on_second_ensemble = Some(server);
        self
    }

    /// Starts MinIO, and gives each server the disk `s3` and the policies `s3` and `tiered`.
    pub fn minio(mut self) -> Self {
        self.minio = true;
        self
    }

    pub fn minio_tls(mut self) -> Self {
        self.minio_tls = true;
        self.minio()
    }

    /// Adds an HTTPS port to each server.
    pub fn https(mut self) -> Self {
        self.servers.iter_mut().for_each(|server| server.https_port = Some(free_port()));
        self
    }

    /// Like `https`, and the port demands a client certificate.
    pub fn client_certificates(mut self) -> Self {
        self.client_certificates = true;
        self.https()
    }

    /// Elements that are merged into every server's config, as from `config.d`. No root element.
    pub fn xml(self, xml: &str) -> Self {
        (0..self.servers.len()).fold(self, |builder, server| builder.server_xml(server, xml))
    }

    pub fn server_xml(mut self, server: usize, xml: &str) -> Self {
        self.servers[server].extra_config.push(xml.to_owned());
        self
    }

    /// Elements that are merged into every server's users, as from `users.d`. No root element.
    pub fn users_xml(mut self, xml: &str) -> Self {
        self.servers.iter_mut().for_each(|server| server.extra_users.push(xml.to_owned()));
        self
    }

    pub fn start(self) -> Cluster {
        let certificates = Certificates::generate();
        let ensemble = Ensemble::start(self.ensemble.clone(), self.zookeeper_tls.then_some(&certificates));
        let second_ensemble = (self.auxiliary.is_some() || self.on_second_ensemble.is_some())
            .then(|| Ensemble::start(EnsembleOptions::default(), None));
        let minio = self.minio.then(|| Minio::launch(self.minio_tls.then_some(&certificates)));

        let mut shared = self.tls_xml(&certificates);
        shared.extend(minio.as_ref().map(|minio| Minio::disk_xml(&minio.url)));
        if let (Some(name), Some(second)) = (&self.auxiliary, &second_ensemble) {
            let nodes = second.clickhouse_xml(self.session);
            shared += &format!("<auxiliary_zookeepers><{name}>{nodes}</{name}></auxiliary_zookeepers>");
        }
        let shards = self.shards_xml();
        let spawn = |(index, plan): (usize, &ServerPlan)| {
            let own = second_ensemble.as_ref().filter(|_| self.on_second_ensemble == Some(index));
            let nodes = own.unwrap_or(&ensemble).clickhouse_xml(self.session);
            Server::spawn(plan, &shards, &format!("<zookeeper>{nodes}</zookeeper>{shared}"))
        };
        let servers: Vec<Server> = self.servers.iter().enumerate().map(spawn).collect();
        for server in &servers {
            server.wait_first_start(|| server.ping());
            server.sql("CREATE DATABASE d");
        }
        Cluster { servers, ensemble, certificates, second_ensemble, minio, last_key: AtomicU64::new(0) }
    }

    fn tls_xml(&self, certificates: &Certificates) -> String {
        format!(
            include_str!("tls.xml"),
            cert = certificates.server.cert.display(),
            key = certificates.server.key.display(),
            ca = certificates.ca.display(),
            client_verification = if self.client_certificates { "strict" } else { "none" },
        )
    }

    fn shards_xml(&self) -> String {
        let mut shards = BTreeMap::<u32, String>::new();
        for server in &self.servers {
            let replica =
                format!("<replica><host>127.0.0.1</host><port>{}</port></replica>", server.tcp_port);
            shards.entry(server.shard).or_default().push_str(&replica);
        }
        let start = "<shard><internal_replication>true</internal_replication>";
        shards.values().flat_map(|replicas| [start, replicas.as_str(), "</shard>"]).collect()
    }
}
