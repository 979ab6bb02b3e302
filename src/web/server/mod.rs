//! A server's page, and the gates over HTTP. Both touch the cluster only through `queue`.

mod api;
mod evaluator;
mod page;
mod queue;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use axum::routing::get;
use axum::{Extension, Router};

use self::queue::GateQueue;
use super::site::Site;

pub(super) fn routes() -> Router<Arc<Site>> {
    Router::new()
        .route("/server", get(page::show))
        .route("/api/v1/ok-to-stop", get(api::ok_to_stop))
        .route("/api/v1/caught-up", get(api::caught_up))
        .layer(Extension(GateQueue::default()))
}
