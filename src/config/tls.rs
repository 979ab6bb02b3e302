//! The settings for TLS. Authorities are held as PEM bytes, so that a new one is a changed configuration.

use std::sync::Arc;

use anyhow::{Result, anyhow, ensure};
use rustls::crypto::aws_lc_rs::default_provider;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use rustls::{ClientConfig, RootCertStore};

use super::Identity;

/// TLS towards a server.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Tls {
    /// Replaces the system's roots.
    pub ca_pem: Option<Vec<u8>>,
    pub identity: Option<Identity>,
}

/// TLS on the daemon's own port.
#[derive(Clone, Debug, PartialEq)]
pub struct WebTls {
    pub identity: Identity,
    pub client_ca_pem: Option<Vec<u8>>,
    pub client_auth: ClientAuth,
    pub min_tls13: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum ClientAuth {
    #[default]
    None,
    VerifyIfGiven,
    Require,
}

impl Tls {
    pub fn client_config(&self) -> Result<ClientConfig> {
        let roots = match &self.ca_pem {
            Some(pem) => roots(pem)?,
            None => system_roots(),
        };
        let builder = ClientConfig::builder_with_provider(Arc::new(default_provider()))
            .with_safe_default_protocol_versions()?
            .with_root_certificates(roots);
        Ok(match &self.identity {
            Some(identity) => builder.with_client_cert_resolver(Arc::new(identity.clone())),
            None => builder.with_no_client_auth(),
        })
    }
}

impl WebTls {
    pub fn client_roots(&self) -> Result<RootCertStore> {
        roots(self.client_ca_pem.as_deref().unwrap_or_default())
    }
}

pub(super) fn roots(pem: &[u8]) -> Result<RootCertStore> {
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(certificates(pem)?);
    ensure!(!roots.is_empty(), "holds no valid certificate");
    Ok(roots)
}

/// A machine with no roots is no error here: plain HTTP still works, and HTTPS names the unknown issuer.
fn system_roots() -> RootCertStore {
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
    roots
}

pub(super) fn certificates(pem: &[u8]) -> Result<Vec<CertificateDer<'static>>> {
    // The parser's error is dropped because it quotes a line, and the file may hold a key as well.
    let chain = CertificateDer::pem_slice_iter(pem)
        .collect::<Result<Vec<_>, _>>()
        .map_err(|_| anyhow!("is not valid PEM"))?;
    ensure!(!chain.is_empty(), "holds no PEM certificate");
    Ok(chain)
}
