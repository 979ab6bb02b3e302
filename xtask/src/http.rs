//! A blocking HTTP client for which an error status is a reply like any other.

use std::sync::Arc;
use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::Value;
use ureq::Agent;
use ureq::http::{HeaderMap, Request};
use ureq::tls::{Certificate, ClientCert, PrivateKey, RootCerts, TlsConfig};

use crate::certificates::Certificates;
use crate::files::{OrPanic, read_file};
use crate::wait::PATIENCE;

/// Follows no redirect, uses no proxy and keeps no connection.
#[derive(Clone)]
pub struct Http {
    timeout: Duration,
    roots: RootCerts,
    identity: Option<ClientCert>,
    headers: Vec<(String, String)>,
}

#[derive(Debug)]
pub struct Reply {
    pub status: u16,
    pub headers: HeaderMap,
    pub body: Vec<u8>,
}

impl Default for Http {
    fn default() -> Self {
        Self { timeout: PATIENCE, roots: RootCerts::PlatformVerifier, identity: None, headers: Vec::new() }
    }
}

impl Http {
    pub fn new() -> Self {
        Self::default()
    }

    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.timeout = timeout;
        self
    }

    pub fn trusting(mut self, certificates: &Certificates) -> Self {
        let ca = Certificate::from_pem(&read_file(&certificates.ca)).or_panic("parse the CA");
        self.roots = RootCerts::new_with_certs(&[ca]);
        self
    }

    pub fn client_certificate(mut self, certificates: &Certificates) -> Self {
        let cert =
            Certificate::from_pem(&read_file(&certificates.client.cert)).or_panic("parse a certificate");
        let key = PrivateKey::from_pem(&read_file(&certificates.client.key)).or_panic("parse a key");
        self.identity = Some(ClientCert::new_with_certs(&[cert], key));
        self
    }

    pub fn header(mut self, name: &str, value: &str) -> Self {
        self.headers.push((name.to_owned(), value.to_owned()));
        self
    }

    pub fn basic_auth(self, user: &str, password: &str) -> Self {
        self.header("Authorization", &format!("Basic {}", STANDARD.encode(format!("{user}:{password}"))))
    }

    pub fn get(&self, url: &str) -> Result<Reply, String> {
        self.request("GET", url, b"")
    }

    pub fn request(&self, method: &str, url: &str, body: &[u8]) -> Result<Reply, String> {
        self.exchange(method, url, body).map_err(|error| format!("{method} {url}: {error}"))
    }

    /// The body of a 2xx reply; anything else is an error.
    pub fn get_text(&self, url: &str) -> Result<String, String> {
        self.get(url)?.success()
    }

    pub fn get_json(&self, url: &str) -> Result<Value, String> {
        let text = self.get_text(url)?;
        serde_json::from_str(&text).map_err(|error| format!("GET {url}: {error} in {text:.300}"))
    }

    fn exchange(&self, method: &str, url: &str, body: &[u8]) -> Result<Reply, ureq::Error> {
        let mut request = Request::builder().method(method).uri(url);
        for (name, value) in &self.headers {
            request = request.header(name, value);
        }
        let response = match method {
            "POST" | "PUT" => self.agent().run(request.body(body)?)?,
            _ => self.agent().run(request.body(())?)?,
        };
        let (head, body) = response.into_parts();
        let body = body.into_with_config().limit(u64::MAX).read_to_vec()?;
        Ok(Reply { status: head.status.as_u16(), headers: head.headers, body })
    }

    fn agent(&self) -> Agent {
        let tls = TlsConfig::builder()
            .unversioned_rustls_crypto_provider(Arc::new(rustls::crypto::aws_lc_rs::default_provider()))
            .root_certs(self.roots.clone())
            .client_cert(self.identity.clone())
            .build();
        Agent::config_builder()
            .http_status_as_error(false)
            .max_redirects(0)
            .proxy(None)
            .timeout_global(Some(self.timeout))
            .tls_config(tls)
            .build()
            .new_agent()
    }
}

impl Reply {
    pub fn text(&self) -> String {
        String::from_utf8_lossy(&self.body).into_owned()
    }

    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name)?.to_str().ok()
    }

    /// The body if the status is 2xx, else the status and the body as an error.
    pub fn success(&self) -> Result<String, String> {
        match self.status {
            200..300 => Ok(self.text()),
            status => Err(format!("HTTP {status}: {}", self.text().trim_end())),
        }
    }
}

/// Percent-encodes a value for a query string.
pub(crate) fn encode(value: &str) -> String {
    let escape = |byte: u8| {
        if byte.is_ascii_alphanumeric() { char::from(byte).to_string() } else { format!("%{byte:02X}") }
    };
    value.bytes().map(escape).collect()
}

pub(crate) fn loopback_url(tls: bool, port: u16) -> String {
    format!("{}://127.0.0.1:{port}", if tls { "https" } else { "http" })
}
