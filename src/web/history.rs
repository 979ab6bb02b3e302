//! `/history`, which reads only the record.

use std::sync::Arc;

use axum::Router;
use axum::extract::{Query, State};
use axum::http::StatusCode;
use axum::response::{Html, IntoResponse, Response};
use axum::routing::get;

use super::site::Site;
use crate::outputs::page;
use crate::outputs::page::history::Wanted;

pub(super) fn routes() -> Router<Arc<Site>> {
    Router::new().route("/history", get(history))
}

async fn history(State(site): State<Arc<Site>>, Query(wanted): Query<Wanted>) -> Response {
    site.render(move |state| match page::history::history(state, &wanted) {
        Ok(page) => Html(page).into_response(),
        Err(why) => (StatusCode::BAD_REQUEST, Html(page::not_found(state, "History", &why))).into_response(),
    })
    .await
}
