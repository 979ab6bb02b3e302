//! TLS on the daemon's port. The acceptor is rebuilt only when a reload changes its settings.

use std::sync::Arc;

use anyhow::Result;
use axum_server::tls_rustls::{RustlsAcceptor, RustlsConfig};
use rustls::ServerConfig;
use rustls::crypto::aws_lc_rs::default_provider;
use rustls::server::WebPkiClientVerifier;

use super::limits;
use crate::config::{ClientAuth, WebTls};

#[derive(Default)]
pub struct Acceptors {
    latest: Option<(WebTls, Option<RustlsAcceptor>)>,
}

impl Acceptors {
    /// `None` if the settings are unusable. The reason is logged once.
    pub fn get(&mut self, tls: &WebTls) -> Option<RustlsAcceptor> {
        self.latest.take_if(|(settings, _)| *settings != *tls);
        let (_, acceptor) = self.latest.get_or_insert_with(|| {
            let built = build(tls).inspect_err(|error| tracing::error!("web_config_file: {error:#}"));
            (tls.clone(), built.ok())
        });
        acceptor.clone()
    }
}

fn build(tls: &WebTls) -> Result<RustlsAcceptor> {
    let provider = Arc::new(default_provider());
    let mut versions = vec![&rustls::version::TLS13];
    if !tls.min_tls13 {
        versions.push(&rustls::version::TLS12);
    }
    let verifier = if tls.client_auth == ClientAuth::None {
        WebPkiClientVerifier::no_client_auth()
    } else {
        let verifier =
            WebPkiClientVerifier::builder_with_provider(Arc::new(tls.client_roots()?), provider.clone());
        match tls.client_auth {
            ClientAuth::VerifyIfGiven => verifier.allow_unauthenticated().build()?,
            _ => verifier.build()?,
        }
    };
    let mut config = ServerConfig::builder_with_provider(provider)
        .with_protocol_versions(&versions)?
        .with_client_cert_verifier(verifier)
        .with_cert_resolver(Arc::new(tls.identity.clone()));
    config.alpn_protocols = vec![b"http/1.1".to_vec()];
    Ok(RustlsAcceptor::new(RustlsConfig::from_config(Arc::new(config)))
        .handshake_timeout(limits::HANDSHAKE_TIME))
}
