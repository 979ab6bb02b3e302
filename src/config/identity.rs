//! Takes a renewed certificate into a configuration, and changes nothing else in it.

use std::path::PathBuf;

use anyhow::{Context, Result};

use super::{Cluster, Config, Identity, StoreKind, Tls, file};

/// Where a certificate and its key were read from. Links are not resolved, since a renewal may point them elsewhere.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct PairFiles {
    pub cert: PathBuf,
    pub key: PathBuf,
}

impl PairFiles {
    /// What they hold now, usable or not.
    pub fn read(&self) -> Result<Identity> {
        Ok(Identity {
            cert_pem: file::read_regular(&self.cert).context("cannot read cert_file")?.into_bytes(),
            key_pem: file::read_regular(&self.key).context("cannot read key_file")?.into(),
            files: Some(self.clone()),
        })
    }
}

impl Config {
    /// The port's certificate, and each client certificate.
    pub fn identities(&self) -> Vec<Identity> {
        self.clone().identities_mut().into_iter().map(|identity| identity.clone()).collect()
    }

    pub fn with_renewed(&self, renewed: &Identity) -> Self {
        let mut config = self.clone();
        for identity in config.identities_mut().into_iter().filter(|identity| identity.files == renewed.files)
        {
            identity.clone_from(renewed);
        }
        config
    }

    fn identities_mut(&mut self) -> Vec<&mut Identity> {
        let alertmanagers = self.alerts.alertmanagers.iter_mut().map(|alertmanager| &mut alertmanager.tls);
        let clients = alertmanagers.chain(self.clusters.iter_mut().flat_map(Cluster::clients_mut));
        let own = self.web.tls.as_mut().map(|tls| &mut tls.identity);
        clients.filter_map(|tls| tls.identity.as_mut()).chain(own).collect()
    }
}

impl Cluster {
    /// What a renewal leaves as it was.
    pub fn without_identities(&self) -> Self {
        let mut cluster = self.clone();
        cluster.clients_mut().for_each(|tls| tls.identity = None);
        cluster
    }

    fn clients_mut(&mut self) -> impl Iterator<Item = &mut Tls> {
        let ensembles = self.zookeeper.auxiliary.values_mut().chain([&mut self.zookeeper.default]);
        let stores = self.object_stores.iter_mut().map(|store| match &mut store.kind {
            StoreKind::S3(s3) => &mut s3.tls,
            StoreKind::Hdfs(hdfs) => &mut hdfs.tls,
        });
        ensembles.filter_map(|ensemble| ensemble.tls.as_mut()).chain(stores).chain([&mut self.clickhouse.tls])
    }
}
