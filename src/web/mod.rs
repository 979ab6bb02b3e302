//! The daemon's own port. It has its own accept loop, because axum's limits neither connections nor time, and
//! cannot change its certificate on a reload.

mod auth;
mod connection;
mod explanations;
mod guard;
mod limits;
mod pace;
mod routes;
#[cfg(test)]
mod tests;
mod tls;
mod workers;

use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use tokio::net::TcpListener;
use tokio::sync::Semaphore;
use tokio::sync::watch::Receiver;
use tokio::task::JoinSet;

use self::connection::Service;
use crate::config::Config;
use crate::outputs::state::DaemonState;

/// The configuration in force, which a reload replaces.
type CurrentConfig = Arc<dyn Fn() -> Arc<Config> + Send + Sync>;

/// Runs until it is dropped, which also closes every connection.
pub async fn serve(listener: TcpListener, state: Receiver<Arc<DaemonState>>) {
    let routes = routes::router(state.clone());
    accept(listener, routes, Arc::new(move || state.borrow().config.clone())).await;
}

async fn accept(listener: TcpListener, routes: Router, config: CurrentConfig) {
    let routes = guard::protect(routes, config.clone());
    let admitted = Arc::new(Semaphore::new(limits::CONNECTIONS));
    let refused = Arc::new(Semaphore::new(limits::REFUSALS));
    let (mut acceptors, mut connections) = (tls::Acceptors::default(), JoinSet::new());
    loop {
        let accepted = tokio::select! {
            accepted = listener.accept() => accepted,
            Some(_) = connections.join_next() => continue,
        };
        let Ok((stream, _)) =
            accepted.inspect_err(|error| tracing::warn!(%error, "cannot accept a connection"))
        else {
            // The usual cause is a lack of descriptors, which lasts.
            tokio::time::sleep(Duration::from_secs(1)).await;
            continue;
        };
        let (slot, service) = if let Ok(slot) = admitted.clone().try_acquire_owned() {
            (slot, Service::Routes(routes.clone()))
        } else if let Ok(slot) = refused.clone().try_acquire_owned() {
            (slot, Service::Refusal)
        } else {
            continue;
        };
        let current = config();
        let tls = current.web.tls.as_ref();
        // Unusable TLS settings close the port; they never open it to plain HTTP.
        let Ok(acceptor) = tls.map(|tls| acceptors.get(tls)).transpose() else { continue };
        connections.spawn(async move {
            connection::serve(stream, acceptor, service).await;
            drop(slot);
        });
    }
}
