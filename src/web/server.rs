//! TODO

use std::sync::Arc;

use axum::Router;

use super::routes::Site;

pub(super) fn routes() -> Router<Arc<Site>> {
    Router::new()
}
