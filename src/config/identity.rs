//! A certificate and its key. Each handshake asks for the current pair, so a renewal restarts nothing.

use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use anyhow::{Context, Result, anyhow};
use rustls::SignatureScheme;
use rustls::client::ResolvesClientCert;
use rustls::crypto::aws_lc_rs::default_provider;
use rustls::pki_types::PrivateKeyDer;
use rustls::pki_types::pem::PemObject;
use rustls::server::{ClientHello, ResolvesServerCert};
use rustls::sign::CertifiedKey;

use super::tls::certificates;
use super::{Cluster, Config, Secret, StoreKind, Tls, file};
use crate::base::mutex::lock;

/// Links are not resolved, since a renewal may point them elsewhere.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct PairFiles {
    pub cert: PathBuf,
    pub key: PathBuf,
}

/// What the files hold, usable or not.
#[derive(Clone, Debug, PartialEq)]
pub struct Pair {
    pub cert_pem: Vec<u8>,
    pub key_pem: Secret,
}

/// Clones share their pair. Two are equal if they name the same files, so a renewal is no change of configuration.
#[derive(Clone, Debug)]
pub struct Identity {
    pub files: PairFiles,
    current: Arc<Mutex<UsablePair>>,
}

#[derive(Clone, Debug)]
struct UsablePair {
    pem: Pair,
    parsed: Arc<CertifiedKey>,
}

impl PairFiles {
    pub fn read(&self) -> Result<Pair> {
        Ok(Pair {
            cert_pem: file::read_regular(&self.cert).context("cannot read cert_file")?.into_bytes(),
            key_pem: file::read_regular(&self.key).context("cannot read key_file")?.into(),
        })
    }
}

impl UsablePair {
    fn parse(pem: Pair) -> Result<Self> {
        let chain = certificates(&pem.cert_pem).context("cert_file")?;
        let key = PrivateKeyDer::from_pem_slice(pem.key_pem.expose().as_bytes())
            .map_err(|_| anyhow!("key_file: holds no unencrypted PEM private key"))?;
        let parsed = CertifiedKey::from_der(chain, key, &default_provider())
            .context("cert_file and key_file are not a usable pair")?;
        Ok(Self { pem, parsed: Arc::new(parsed) })
    }
}

impl Identity {
    pub fn new(files: PairFiles, pair: Pair) -> Result<Self> {
        Ok(Self { files, current: Arc::new(Mutex::new(UsablePair::parse(pair)?)) })
    }

    pub fn pair(&self) -> Pair {
        lock(&self.current).pem.clone()
    }

    /// A pair that is not usable changes nothing.
    pub fn renew(&self, pair: Pair) -> Result<()> {
        let usable = UsablePair::parse(pair)?;
        *lock(&self.current) = usable;
        Ok(())
    }
}

impl PartialEq for Identity {
    fn eq(&self, other: &Self) -> bool {
        self.files == other.files
    }
}

impl ResolvesClientCert for Identity {
    fn resolve(&self, _: &[&[u8]], _: &[SignatureScheme]) -> Option<Arc<CertifiedKey>> {
        Some(lock(&self.current).parsed.clone())
    }

    fn has_certs(&self) -> bool {
        true
    }
}

impl ResolvesServerCert for Identity {
    fn resolve(&self, _: ClientHello<'_>) -> Option<Arc<CertifiedKey>> {
        Some(lock(&self.current).parsed.clone())
    }
}

impl Config {
    /// The port's certificate, and each client certificate.
    pub fn identities(&self) -> Vec<Identity> {
        self.clone().identities_mut().into_iter().map(|identity| identity.clone()).collect()
    }

    /// Leaves one shared pair for each set of files. The clients that outlive a reload hold those `in_use`, so
    /// these are kept, and take what was just read.
    pub fn sharing_identities(mut self, mut in_use: Vec<Identity>) -> Self {
        for identity in self.identities_mut() {
            match in_use.iter().find(|known| known.files == identity.files) {
                Some(known) => {
                    let just_read = lock(&identity.current).clone();
                    *lock(&known.current) = just_read;
                    identity.clone_from(known);
                }
                None => in_use.push(identity.clone()),
            }
        }
        self
    }

    fn identities_mut(&mut self) -> Vec<&mut Identity> {
        let alertmanagers = self.alerts.alertmanagers.iter_mut().map(|alertmanager| &mut alertmanager.tls);
        let clients = alertmanagers.chain(self.clusters.iter_mut().flat_map(Cluster::clients_mut));
        let own = self.web.tls.as_mut().map(|tls| &mut tls.identity);
        clients.filter_map(|tls| tls.identity.as_mut()).chain(own).collect()
    }
}

impl Cluster {
    fn clients_mut(&mut self) -> impl Iterator<Item = &mut Tls> {
        let ensembles = self.zookeeper.auxiliary.values_mut().chain([&mut self.zookeeper.default]);
        let stores = self.object_stores.iter_mut().map(|store| match &mut store.kind {
            StoreKind::S3(s3) => &mut s3.tls,
            StoreKind::Hdfs(hdfs) => &mut hdfs.tls,
        });
        ensembles.filter_map(|ensemble| ensemble.tls.as_mut()).chain(stores).chain([&mut self.clickhouse.tls])
    }
}

#[cfg(test)]
mod tests {
    use std::fs;

    use serde_json::json;
    use xtask::Certificates;

    use super::*;
    use crate::config::from_yaml;

    #[test]
    fn a_renewal_reaches_every_client_that_names_its_files_and_changes_no_configuration() {
        let [old, reloaded, renewed, other] = [(); 4].map(|()| Certificates::generate());
        let tls = old.tls_config();
        let text = json!({
            "clusters": [{
                "name": "prod",
                "clickhouse": {"urls": "https://ch1:8443", "tls": tls},
                "zookeeper": {"hosts": "zk1", "tls": tls, "auxiliary": {"other": {"hosts": "zk2", "tls": tls}}},
                "object_stores": [
                    {"name": "s3", "s3": {"bucket": "b", "ambient_credentials": true, "tls": tls}},
                    {"name": "hdfs", "hdfs": {"namenodes": "https://nn1:9871", "path": "/data", "tls": tls}},
                ],
            }],
            "alerts": {"alertmanagers": [
                {"url": "https://am1", "tls": tls},
                {"url": "https://am2", "tls": other.tls_config()},
            ]},
        })
        .to_string();
        let pair_of = |Certificates { client, .. }: &Certificates| {
            PairFiles { cert: client.cert.clone(), key: client.key.clone() }.read().unwrap()
        };
        let first = from_yaml(&text).sharing_identities(Vec::new());
        let first_clients_with =
            |pair: Pair| first.identities().iter().filter(|identity| identity.pair() == pair).count();

        fs::copy(&reloaded.client.cert, &old.client.cert).unwrap();
        fs::copy(&reloaded.client.key, &old.client.key).unwrap();
        let second = from_yaml(&text).sharing_identities(first.identities());
        assert_eq!(first_clients_with(pair_of(&reloaded)), 6);

        second.clusters[0].clickhouse.tls.identity.as_ref().unwrap().renew(pair_of(&renewed)).unwrap();
        assert_eq!([pair_of(&renewed), pair_of(&other)].map(first_clients_with), [6, 1]);
        assert_eq!(first, second);
    }
}
