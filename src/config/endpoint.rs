//! A ClickHouse server's address, kept as written too, since recovery plans name servers as the operator does.

use url::Url;

#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Endpoint {
    /// Has no credentials, query or fragment.
    pub url: Url,
    /// The text as written, less any secret.
    pub as_configured: String,
}

impl Endpoint {
    /// For a server that was discovered rather than written down.
    pub fn from_url(mut url: Url) -> Self {
        remove_credentials(&mut url);
        url.set_query(None);
        url.set_fragment(None);
        Self { as_configured: url.as_str().trim_end_matches('/').to_owned(), url }
    }

    /// `host:port`, the value of the `server` label.
    pub fn label(&self) -> String {
        let host = self.url.host_str().unwrap_or_default();
        format!("{host}:{}", self.url.port_or_known_default().unwrap_or_default())
    }
}

pub(super) fn remove_credentials(url: &mut Url) {
    // These fail only for a URL that cannot hold credentials.
    let _ = url.set_password(None);
    let _ = url.set_username("");
}
