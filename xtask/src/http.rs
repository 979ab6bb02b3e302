//! The lab's HTTP clients. They block, so async code calls them in `spawn_blocking` or `block_in_place`.

use std::sync::LazyLock;

use reqwest::blocking::{Client, ClientBuilder, RequestBuilder};
use reqwest::redirect::Policy;
use serde_json::Value;

use crate::files::OrPanic;
use crate::wait::PATIENCE;

/// For plain HTTP. It is shared because each client starts a thread.
pub static HTTP: LazyLock<Client> = LazyLock::new(|| client_builder().build().or_panic("build a client"));

pub(crate) fn client_builder() -> ClientBuilder {
    Client::builder()
        .no_proxy()
        .redirect(Policy::none())
        .timeout(PATIENCE)
        // Tests kill servers, so a kept connection could be dead by the next request.
        .pool_max_idle_per_host(0)
        // Only the lab's own CA is ever trusted, so the system's need not be loaded.
        .tls_certs_only([])
}

/// Sends a request that should get a 2xx reply. The error of any other quotes its body, which says why.
pub trait Fetch: Sized {
    fn fetch_text(self) -> Result<String, String>;

    fn fetch_json(self) -> Result<Value, String> {
        let text = self.fetch_text()?;
        serde_json::from_str(&text).map_err(|error| format!("{error} in {text:.300}"))
    }
}

impl Fetch for RequestBuilder {
    fn fetch_text(self) -> Result<String, String> {
        let reply = self.send().map_err(with_causes)?;
        let status = reply.status();
        let text = reply.text().map_err(with_causes)?;
        if status.is_success() {
            Ok(text)
        } else {
            Err(format!("HTTP {}: {}", status.as_u16(), text.trim_end()))
        }
    }
}

/// By itself, the error says only "error sending request".
fn with_causes(error: reqwest::Error) -> String {
    format!("{:#}", anyhow::Error::new(error))
}

pub(crate) fn loopback_url(tls: bool, port: u16) -> String {
    format!("{}://127.0.0.1:{port}", if tls { "https" } else { "http" })
}
