//! What axum-server leaves to us for each new connection: a cap on their number, and whether it speaks TLS, which
//! a reload can change.

use std::io;
use std::sync::{Arc, Mutex};

use axum::Router;
use axum::http::{StatusCode, header};
use axum_server::Control;
use axum_server::accept::Accept;
use futures::future::BoxFuture;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;

use super::{CurrentConfig, deadline, limits, tls};
use crate::base::mutex::lock;

/// A connection, with or without TLS.
pub trait Stream: AsyncRead + AsyncWrite + Unpin + Send {}

impl<S: AsyncRead + AsyncWrite + Unpin + Send> Stream for S {}

#[derive(Clone)]
pub struct Acceptor {
    config: CurrentConfig,
    connections: Control,
    tls: Arc<Mutex<tls::Acceptors>>,
}

impl Acceptor {
    pub fn new(config: CurrentConfig, connections: Control) -> Self {
        Self { config, connections, tls: Arc::default() }
    }

    async fn admit(self, stream: TcpStream, routes: Router) -> io::Result<(Box<dyn Stream>, Router)> {
        let routes = match self.connections.connection_count().saturating_sub(limits::CONNECTIONS) {
            0 => deadline::limit_connection(routes),
            1..=limits::REFUSALS => refusal(),
            _ => return Err(io::Error::other("too many connections")),
        };
        stream.set_nodelay(true)?;
        let config = (self.config)();
        let stream: Box<dyn Stream> = match &config.web.tls {
            None => Box::new(stream),
            Some(settings) => {
                // Unusable settings close the port; they never open it to plain HTTP.
                let acceptor = lock(&self.tls).get(settings).ok_or(io::ErrorKind::InvalidInput)?;
                let (encrypted, _) = acceptor.accept(stream, ()).await?;
                Box::new(encrypted)
            }
        };
        Ok((stream, routes))
    }
}

impl Accept<TcpStream, Router> for Acceptor {
    type Stream = Box<dyn Stream>;
    type Service = Router;
    type Future = BoxFuture<'static, io::Result<(Self::Stream, Router)>>;

    fn accept(&self, stream: TcpStream, routes: Router) -> Self::Future {
        Box::pin(self.clone().admit(stream, routes))
    }
}

fn refusal() -> Router {
    Router::new().fallback(|| async {
        let message = format!("more than {} connections\n", limits::CONNECTIONS);
        (StatusCode::SERVICE_UNAVAILABLE, [(header::CONNECTION, "close")], message)
    })
}
