//! A proxy that serves the daemon under a path, with or without the slash, as an ingress does.

use axum::Router;
use axum::http::{HeaderMap, StatusCode, Uri};
use axum::routing::get;
use xtask::WebServer;

const PREFIX: &str = "/replwatch";

/// Returns the daemon's address through the proxy, with no trailing slash.
pub fn serve(server: &WebServer, daemon_url: &str) -> String {
    let client = reqwest::Client::builder().no_proxy().tls_certs_only([]).build().unwrap();
    let daemon_url = daemon_url.to_owned();
    let forward = move |uri: Uri, headers: HeaderMap| async move {
        let uri = uri.to_string();
        let route = uri.strip_prefix(PREFIX).ok_or(StatusCode::NOT_FOUND)?.trim_start_matches('/');
        let request = client.get(format!("{daemon_url}/{route}")).headers(headers);
        let reply = request.send().await.map_err(|_| StatusCode::BAD_GATEWAY)?;
        let (status, headers) = (reply.status(), reply.headers().clone());
        reply.bytes().await.map(|body| (status, headers, body)).map_err(|_| StatusCode::BAD_GATEWAY)
    };
    server.serve(Router::new().fallback(get(forward))) + PREFIX
}
