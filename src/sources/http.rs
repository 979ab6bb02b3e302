//! The one HTTP client set-up, so that TLS, redirects and reply limits are the same for every peer.

use reqwest::{Client, ClientBuilder, Response, redirect};

use crate::config::Tls;
use crate::failure::{Cause, Failure};

/// Follows no redirect and uses no proxy from the environment: credentials go only where they are sent.
pub fn builder(tls: &Tls) -> Result<ClientBuilder, Failure> {
    let tls = tls.client_config().map_err(|error| Failure::new(Cause::Tls, format!("{error:#}")))?;
    Ok(Client::builder()
        .tls_backend_preconfigured(tls)
        .redirect(redirect::Policy::none())
        .no_proxy()
        // ClickHouse closes idle connections after 3 s in older versions; reusing one then fails a poll.
        .pool_idle_timeout(std::time::Duration::from_secs(2))
        .user_agent(concat!("replwatch/", env!("CARGO_PKG_VERSION"))))
}

pub fn client(tls: &Tls) -> Result<Client, Failure> {
    builder(tls)?.build().map_err(failure)
}

pub fn failure(error: reqwest::Error) -> Failure {
    let error = error.without_url();
    let root = std::iter::successors(Some(&error as &dyn std::error::Error), |error| error.source()).last();
    let message = root.map(ToString::to_string).unwrap_or_default();
    let tls = ["certificate", "fatal alert", "corrupt message", "peer is incompatible"];
    let cause = if error.is_timeout() {
        Cause::Timeout
    } else if tls.iter().any(|sign| message.contains(sign)) {
        Cause::Tls
    } else if message.contains("invalid") {
        Cause::BadReply
    } else {
        Cause::Unreachable
    };
    Failure::new(cause, message)
}

/// The whole body, refused once it passes `limit` bytes.
pub async fn body(mut response: Response, limit: usize) -> Result<Vec<u8>, Failure> {
    let mut body = Vec::new();
    while let Some(chunk) = response.chunk().await.map_err(failure)? {
        if body.len() + chunk.len() > limit {
            return Err(Failure::limit("bytes in one reply", limit));
        }
        body.extend_from_slice(&chunk);
    }
    Ok(body)
}
