//! What the routes share.

use std::sync::Arc;

use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use tokio::sync::watch::Receiver;

use super::limits;
use super::table_reads::TableReads;
use super::workers::Workers;
use crate::outputs::state::DaemonState;

pub(super) struct Site {
    state: Receiver<Arc<DaemonState>>,
    pub renderers: Workers,
    pub table_reads: TableReads,
}

impl Site {
    pub(super) fn new(state: Receiver<Arc<DaemonState>>) -> Self {
        Self { state, renderers: Workers::new(limits::RENDERS), table_reads: TableReads::default() }
    }

    pub(super) fn state(&self) -> Arc<DaemonState> {
        self.state.borrow().clone()
    }

    /// The state is taken when the work starts, so that a queue holds no old ones alive.
    pub(super) async fn render(
        &self,
        render: impl FnOnce(&DaemonState) -> Response + Send + 'static,
    ) -> Response {
        let states = self.state.clone();
        let rendering = self.renderers.run(move || {
            let state = states.borrow().clone();
            render(&state)
        });
        rendering.await.unwrap_or_else(internal_error)
    }
}

pub(super) fn internal_error() -> Response {
    (StatusCode::INTERNAL_SERVER_ERROR, "rendering failed; see the daemon's log\n").into_response()
}
