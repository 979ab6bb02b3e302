//! Closes a connection whose next request is overdue. hyper's own timer does not run while a visitor leaves a reply
//! unread.

use std::sync::{Arc, Mutex};

use axum::extract::{Request, State};
use axum::middleware::{self, Next};
use axum::response::Response;
use axum::{Extension, Router};
use axum_server::ConnectionShutdown;
use tokio::task::JoinSet;

use super::limits;
use crate::base::mutex::lock;

/// A set aborts its task when it is replaced, or dropped with its connection.
type Countdown = Arc<Mutex<JoinSet<()>>>;

/// The routes for one connection.
pub fn limit_connection(routes: Router) -> Router {
    routes.layer(middleware::from_fn_with_state(Countdown::default(), restart))
}

async fn restart(
    State(countdown): State<Countdown>,
    Extension(connection): Extension<ConnectionShutdown>,
    request: Request,
    next: Next,
) -> Response {
    let mut restarted = JoinSet::new();
    restarted.spawn(async move {
        tokio::time::sleep(limits::NEXT_REQUEST_TIME).await;
        connection.shutdown();
    });
    *lock(&countdown) = restarted;
    next.run(request).await
}
