//! The port's limits, TLS and basic auth, over loopback sockets.

use std::fs;
use std::time::Duration;

use axum::routing::get;
use base64::prelude::{BASE64_STANDARD, Engine};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::sync::watch::Sender;
use tokio::task::JoinHandle;
use xtask::Certificates;

use super::*;
use crate::config::{ClientAuth, Identity, PairFiles, Tls, WebTls};

/// More than the kernel buffers for a visitor who does not read.
const LARGE_BYTES: usize = 64 << 20;
const SECOND: Duration = Duration::from_secs(1);

struct Port {
    address: SocketAddr,
    config: Sender<Arc<Config>>,
    server: JoinHandle<()>,
}

impl Port {
    async fn open() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let (address, config) = (listener.local_addr().unwrap(), Sender::new(Arc::new(Config::default())));
        let routes = Router::new()
            .route("/", get(|| async { "page" }))
            .route("/large", get(|| async { vec![0_u8; LARGE_BYTES] }))
            .route(routes::HEALTHY, get(|| async {}));
        let current = config.subscribe();
        let server = tokio::spawn(serve_routes(listener, routes, Arc::new(move || current.borrow().clone())));
        Self { address, config, server }
    }

    async fn connect(&self) -> TcpStream {
        TcpStream::connect(self.address).await.unwrap()
    }

    fn set_tls(&self, certificates: &Certificates, client_auth: ClientAuth) {
        let mut config = Config::default();
        let files =
            PairFiles { cert: certificates.server.cert.clone(), key: certificates.server.key.clone() };
        let identity = Identity::new(files.clone(), files.read().unwrap()).unwrap();
        let client_ca_pem = Some(fs::read(&certificates.ca).unwrap());
        config.web.tls = Some(WebTls { identity, client_ca_pem, client_auth, min_tls13: false });
        self.config.send_replace(Arc::new(config));
    }

    async fn answers(&self, scheme: &str, trusted: &Certificates) -> bool {
        let tls = Tls { ca_pem: Some(fs::read(&trusted.ca).unwrap()), identity: None };
        let client = crate::sources::http::client(&tls, &Default::default()).unwrap();
        client.get(format!("{scheme}://{}", self.address)).send().await.is_ok()
    }

    fn set_password(&self, password: &str) {
        let mut config = Config::default();
        config.web.basic_auth_users.insert("ann".to_owned(), bcrypt::hash(password, 4).unwrap().into());
        self.config.send_replace(Arc::new(config));
    }

    async fn status(&self, path: &str, header: &str) -> u16 {
        status_on(&mut self.connect().await, path, header).await
    }

    async fn status_as(&self, credentials: &str) -> u16 {
        self.status("/", &format!("Authorization: Basic {}", BASE64_STANDARD.encode(credentials))).await
    }
}

async fn status_on(stream: &mut TcpStream, path: &str, header: &str) -> u16 {
    stream.write_all(format!("GET {path} HTTP/1.1\r\n{header}\r\n\r\n").as_bytes()).await.unwrap();
    let mut reply = [0; 4096];
    let length = stream.read(&mut reply).await.unwrap();
    String::from_utf8_lossy(&reply[..length]).split(' ').nth(1).expect("a status line").parse().unwrap()
}

/// The clock is paused only here, because a paused one also leaps while a socket is awaited.
async fn skip(time: Duration) {
    tokio::time::pause();
    tokio::time::sleep(time).await;
    tokio::time::resume();
}

async fn bytes_until_closed(mut stream: TcpStream) -> usize {
    let mut rest = Vec::new();
    // A reset is a close too.
    let _ = tokio::time::timeout(SECOND * 5, stream.read_to_end(&mut rest)).await.expect("it stays open");
    rest.len()
}

#[tokio::test]
async fn basic_auth_follows_a_reload_and_spares_the_probes() {
    let port = Port::open().await;
    assert_eq!(port.status("/", "Host: a").await, 200);
    port.set_password("o:ld");
    assert_eq!(port.status("/", "Host: a").await, 401);
    assert_eq!(port.status(routes::HEALTHY, "Host: a").await, 200);
    for (credentials, status) in
        [("ann:o:ld", 200), ("ann:o:ld", 200), ("bob:o:ld", 401), ("ann:", 401), ("ann", 401)]
    {
        assert_eq!(port.status_as(credentials).await, status, "{credentials}");
    }
    port.set_password("new");
    assert_eq!((port.status_as("ann:o:ld").await, port.status_as("ann:new").await), (401, 200));
}

#[tokio::test]
async fn large_requests_are_refused() {
    let port = Port::open().await;
    assert_eq!(port.status("/", &format!("Cookie: {}", "a".repeat(limits::HEAD_BYTES))).await, 431);
    assert_eq!(port.status("/", &format!("Content-Length: {}", limits::BODY_BYTES + 1)).await, 413);
}

#[tokio::test]
async fn an_undeclared_body_is_not_waited_for() {
    let port = Port::open().await;
    let mut stream = port.connect().await;
    assert_eq!(status_on(&mut stream, "/", "Transfer-Encoding: chunked").await, 200);
    bytes_until_closed(stream).await;
}

#[tokio::test]
async fn a_connection_too_many_is_told_so() {
    let (port, mut held) = (Port::open().await, Vec::new());
    for _ in 0..limits::CONNECTIONS {
        let mut stream = port.connect().await;
        assert_eq!(status_on(&mut stream, "/", "Host: a").await, 200);
        held.push(stream);
    }
    assert_eq!(port.status("/", "Host: a").await, 503);
}

#[tokio::test]
async fn a_silent_visitor_is_closed() {
    let port = Port::open().await;
    let silent = port.connect().await;
    // Connections are accepted in order, so this shows that the silent one has been.
    assert_eq!(port.status("/", "Host: a").await, 200);
    skip(limits::FIRST_REQUEST_TIME + SECOND).await;
    assert_eq!(bytes_until_closed(silent).await, 0);
}

#[tokio::test]
async fn a_visitor_who_does_not_read_is_closed() {
    let port = Port::open().await;
    let mut stream = port.connect().await;
    assert_eq!(status_on(&mut stream, "/large", "Host: a").await, 200);
    skip(limits::NEXT_REQUEST_TIME + SECOND).await;
    assert!(bytes_until_closed(stream).await < LARGE_BYTES / 2);
}

#[tokio::test]
async fn a_scraper_keeps_its_connection_until_it_stops() {
    let port = Port::open().await;
    let mut stream = port.connect().await;
    for _ in 0..3 {
        assert_eq!(status_on(&mut stream, "/", "Host: a").await, 200);
        skip(SECOND * 60).await;
    }
    skip(limits::NEXT_REQUEST_TIME).await;
    assert_eq!(bytes_until_closed(stream).await, 0);
}

#[tokio::test]
async fn dropping_the_server_closes_its_connections() {
    let port = Port::open().await;
    let mut stream = port.connect().await;
    assert_eq!(status_on(&mut stream, "/", "Host: a").await, 200);
    port.server.abort();
    assert_eq!(bytes_until_closed(stream).await, 0);
}

#[tokio::test]
async fn tls_follows_a_reload() {
    let (port, old, new) = (Port::open().await, Certificates::generate(), Certificates::generate());
    port.set_tls(&old, ClientAuth::None);
    assert!(port.answers("https", &old).await && !port.answers("http", &old).await);
    port.set_tls(&new, ClientAuth::None);
    assert!(port.answers("https", &new).await && !port.answers("https", &old).await);
    port.set_tls(&new, ClientAuth::Require);
    assert!(!port.answers("https", &new).await);
    port.config.send_replace(Arc::new(Config::default()));
    assert!(port.answers("http", &new).await);
}
