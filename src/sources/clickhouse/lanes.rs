//! The clients of one server. Each runs one query at a time, so what its tap sees belongs to that query.
//!
//! hyper follows no redirect and uses no proxy from the environment: credentials go only where they are sent.

use std::net::{IpAddr, SocketAddr};
use std::sync::{Arc, Mutex};

use clickhouse::error::Error;
use clickhouse::{Client, Compression};
use hyper::Uri;
use hyper_rustls::{HttpsConnector, MaybeHttpsStream};
use hyper_util::client::legacy::Client as HyperClient;
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use tokio::net::TcpStream;
use tower::util::{MapRequest, MapResponse};
use url::Url;

use super::credentials::Credentials;
use super::errors;
use super::tap::Tap;
use crate::base::failure::{Cause, Failure};
use crate::base::limits;
use crate::base::mutex::lock;
use crate::config::Tls;
use crate::sources::http;

pub struct Lanes {
    url: Url,
    /// Where to connect, in place of the URL's host.
    pinned: Option<Uri>,
    tls: Arc<rustls::ClientConfig>,
    idle: Mutex<Vec<Lane>>,
}

pub struct Lane {
    pub client: Client,
    pub tap: Tap,
}

impl Lane {
    pub fn failure(&self, error: Error, credentials: &Credentials) -> Failure {
        match error {
            _ if self.tap.is_over_allowance() => Failure::limit("bytes in one reply", limits::ROW_BYTES),
            Error::BadResponse(text) => errors::failure(self.tap.status(), &credentials.hide_in(&text)),
            Error::Network(source) => http::network_failure(&*source),
            other => Failure::new(Cause::BadReply, credentials.hide_in(&other.to_string())),
        }
    }
}

impl Lanes {
    pub fn new(url: &Url, pinned: Option<IpAddr>, tls: &Tls) -> Result<Self, Failure> {
        let pinned = pinned
            .zip(url.port_or_known_default())
            .map(|(ip, port)| format!("{}://{}", url.scheme(), SocketAddr::new(ip, port)).parse::<Uri>())
            .transpose()
            .map_err(|error| Failure::from_error(Cause::Other, &error))?;
        Ok(Self { url: url.clone(), pinned, tls: Arc::new(http::tls_config(tls)?), idle: Mutex::default() })
    }

    pub fn take(&self) -> Lane {
        let idle = lock(&self.idle).pop();
        let lane = idle.unwrap_or_else(|| self.open());
        lane.tap.reset();
        lane
    }

    /// Only after a reply was read to its end: the rest of one would be taken for the start of the next.
    pub fn put_back(&self, lane: Lane) {
        lock(&self.idle).push(lane);
    }

    fn open(&self) -> Lane {
        let mut tcp = HttpConnector::new();
        tcp.enforce_http(false);
        tcp.set_nodelay(true);
        // The address is swapped below TLS, which so checks the URL's name.
        let pinned = self.pinned.clone();
        let tcp = MapRequest::new(tcp, move |named: Uri| pinned.clone().unwrap_or(named));
        let tap = Tap::default();
        let connector = MapResponse::new(HttpsConnector::from((tcp, self.tls.clone())), {
            let tap = tap.clone();
            move |stream: MaybeHttpsStream<TokioIo<TcpStream>>| TokioIo::new(tap.attach(TokioIo::new(stream)))
        });
        let transport = HyperClient::builder(TokioExecutor::new())
            .pool_idle_timeout(http::POOL_IDLE_TIME)
            .pool_timer(TokioTimer::new())
            .build(connector);
        let client = Client::with_http_client(transport)
            .with_url(self.url.as_str())
            .with_compression(Compression::None)
            .with_product_info("replwatch", env!("CARGO_PKG_VERSION"));
        Lane { client, tap }
    }
}
