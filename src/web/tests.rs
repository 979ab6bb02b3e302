//! The port's limits and basic auth, over loopback sockets.

use std::net::SocketAddr;

use axum::routing::get;
use base64::prelude::{BASE64_STANDARD, Engine};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::sync::watch::Sender;

use super::*;

struct Port {
    address: SocketAddr,
    config: Sender<Arc<Config>>,
}

impl Port {
    async fn open() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let (address, config) = (listener.local_addr().unwrap(), Sender::new(Arc::new(Config::default())));
        let routes =
            Router::new().route("/", get(|| async { "page" })).route(routes::HEALTHY, get(|| async {}));
        let current = config.subscribe();
        tokio::spawn(accept(listener, routes, Arc::new(move || current.borrow().clone())));
        Self { address, config }
    }

    fn set_password(&self, password: &str) {
        let mut config = Config::default();
        config.web.basic_auth_users.insert("ann".to_owned(), bcrypt::hash(password, 4).unwrap().into());
        self.config.send_replace(Arc::new(config));
    }

    async fn status(&self, path: &str, header: &str) -> u16 {
        status_on(&mut TcpStream::connect(self.address).await.unwrap(), path, header).await
    }

    async fn status_as(&self, credentials: &str) -> u16 {
        self.status("/", &format!("Authorization: Basic {}", BASE64_STANDARD.encode(credentials))).await
    }
}

async fn status_on(stream: &mut TcpStream, path: &str, header: &str) -> u16 {
    stream.write_all(format!("GET {path} HTTP/1.1\r\n{header}\r\n\r\n").as_bytes()).await.unwrap();
    let mut start = [0; "HTTP/1.1 200".len()];
    stream.read_exact(&mut start).await.unwrap();
    String::from_utf8_lossy(&start[9..]).parse().unwrap()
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
    assert_eq!(port.status("/", "Transfer-Encoding: chunked").await, 413);
}

#[tokio::test]
async fn a_connection_too_many_is_told_so() {
    let (port, mut held) = (Port::open().await, Vec::new());
    for _ in 0..limits::CONNECTIONS {
        let mut stream = TcpStream::connect(port.address).await.unwrap();
        assert_eq!(status_on(&mut stream, "/", "Host: a").await, 200);
        held.push(stream);
    }
    assert_eq!(port.status("/", "Host: a").await, 503);
}
