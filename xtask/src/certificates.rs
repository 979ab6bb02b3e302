//! A private CA, with one server and one client certificate for loopback, as PEM files.

use std::path::{Path, PathBuf};

use rcgen::{
    BasicConstraints, CertificateParams, CertifiedIssuer, DnType, ExtendedKeyUsagePurpose, IsCa, KeyPair,
    KeyUsagePurpose, PKCS_ECDSA_P256_SHA256,
};
use reqwest::blocking::ClientBuilder;
use reqwest::{Certificate, Identity};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::files::{OrPanic, read_file, temp_dir, write_file};
use crate::http::client_builder;

#[derive(Clone, Debug)]
pub struct KeyFiles {
    pub cert: PathBuf,
    pub key: PathBuf,
}

pub struct Certificates {
    pub ca: PathBuf,
    /// Valid for `localhost` and `127.0.0.1`.
    pub server: KeyFiles,
    pub client: KeyFiles,
    _dir: TempDir,
}

impl Certificates {
    /// Each call makes a new CA, which trusts nothing from another.
    pub fn generate() -> Self {
        Self::try_generate().or_panic("generate certificates")
    }

    /// The `tls:` section of a replwatch config that trusts the CA and shows the client certificate.
    pub fn tls_config(&self) -> Value {
        json!({"ca_file": self.ca, "cert_file": self.client.cert, "key_file": self.client.key})
    }

    /// An HTTP client that trusts only the CA.
    pub fn trusting_client(&self) -> ClientBuilder {
        let ca = Certificate::from_pem(&read_file(&self.ca)).or_panic("parse the CA");
        client_builder().tls_certs_only([ca])
    }

    /// An HTTP client that trusts only the CA, and shows the client certificate.
    pub fn certified_client(&self) -> ClientBuilder {
        let pem = [read_file(&self.client.key), read_file(&self.client.cert)].concat();
        self.trusting_client().identity(Identity::from_pem(&pem).or_panic("parse the client certificate"))
    }

    fn try_generate() -> Result<Self, rcgen::Error> {
        let dir = temp_dir();
        let mut params = CertificateParams::default();
        params.distinguished_name.push(DnType::CommonName, "replwatch lab CA");
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        params.key_usages = vec![KeyUsagePurpose::KeyCertSign, KeyUsagePurpose::CrlSign];
        let ca = CertifiedIssuer::self_signed(params, new_key()?)?;
        Ok(Self {
            ca: write_file(dir.path().join("ca.pem"), ca.pem()),
            server: issue(&ca, dir.path(), "localhost", ExtendedKeyUsagePurpose::ServerAuth)?,
            client: issue(&ca, dir.path(), "replwatch", ExtendedKeyUsagePurpose::ClientAuth)?,
            _dir: dir,
        })
    }
}

fn new_key() -> Result<KeyPair, rcgen::Error> {
    KeyPair::generate_for(&PKCS_ECDSA_P256_SHA256)
}

fn issue(
    ca: &CertifiedIssuer<'_, KeyPair>,
    dir: &Path,
    name: &str,
    usage: ExtendedKeyUsagePurpose,
) -> Result<KeyFiles, rcgen::Error> {
    // ZooKeeper checks a client's certificate against its address too.
    let mut params = CertificateParams::new(["localhost".to_owned(), "127.0.0.1".to_owned()])?;
    params.distinguished_name.push(DnType::CommonName, name);
    params.extended_key_usages = vec![usage];
    params.use_authority_key_identifier_extension = true;
    let key = new_key()?;
    Ok(KeyFiles {
        cert: write_file(dir.join(format!("{name}.pem")), params.signed_by(&key, ca)?.pem()),
        key: write_file(dir.join(format!("{name}.key")), key.serialize_pem()),
    })
}
