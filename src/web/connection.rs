//! One connection, from its handshake to its end.

use axum::Router;
use axum::http::StatusCode;
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::{Service as _, service_fn};
use hyper_util::rt::TokioIo;
use hyper_util::service::TowerToHyperService;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;
use tokio::time::timeout;
use tokio_rustls::TlsAcceptor;

use super::limits;
use super::pace::{Pace, Phase};

pub enum Service {
    Routes(Router),
    /// There are too many connections: say so, and close.
    Refusal,
}

pub async fn serve(stream: TcpStream, tls: Option<TlsAcceptor>, service: Service) {
    match service {
        Service::Routes(routes) => open(stream, tls, routes, true).await,
        Service::Refusal => {
            let refuse = || async {
                (StatusCode::SERVICE_UNAVAILABLE, format!("more than {} connections\n", limits::CONNECTIONS))
            };
            let _ =
                timeout(limits::REFUSAL_TIME, open(stream, tls, Router::new().fallback(refuse), false)).await;
        }
    }
}

async fn open(stream: TcpStream, tls: Option<TlsAcceptor>, routes: Router, keep_alive: bool) {
    let _ = stream.set_nodelay(true);
    let Some(tls) = tls else { return exchange(stream, routes, keep_alive).await };
    match timeout(limits::HANDSHAKE_TIME, tls.accept(stream)).await {
        Ok(Ok(stream)) => exchange(stream, routes, keep_alive).await,
        Ok(Err(error)) => tracing::debug!(%error, "a visitor's TLS handshake failed"),
        Err(_) => tracing::debug!("a visitor's TLS handshake took too long"),
    }
}

async fn exchange<S>(stream: S, routes: Router, keep_alive: bool)
where
    S: AsyncRead + AsyncWrite + Unpin + Send + 'static,
{
    let pace = Pace::default();
    let (routes, service_pace) = (TowerToHyperService::new(routes), pace.clone());
    let service = service_fn(move |request: http::Request<Incoming>| {
        let (pace, reply) = (service_pace.clone(), routes.call(request));
        pace.enter(Phase::Handling);
        async move {
            let reply = reply.await;
            pace.enter(Phase::Sending);
            reply
        }
    });
    let connection = http1::Builder::new()
        .keep_alive(keep_alive)
        .max_header_size(limits::HEAD_BYTES)
        .header_read_timeout(None)
        .serve_connection(TokioIo::new(pace.observe(stream)), service);
    tokio::select! {
        _ = connection => {}
        phase = pace.overdue() => tracing::debug!(?phase, "closed a slow connection"),
    }
}
