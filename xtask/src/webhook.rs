//! Stands where a pager would: records what Alertmanager sends.

use std::sync::{Arc, Mutex};

use axum::extract::{DefaultBodyLimit, State};
use axum::routing::post;
use axum::{Json, Router};
use serde_json::Value;

use crate::runtime::locked;
use crate::web_server::WebServer;

type Received = Arc<Mutex<Vec<Value>>>;

pub struct Webhook {
    pub url: String,
    received: Received,
    _server: WebServer,
}

impl Webhook {
    pub fn start() -> Self {
        let (server, received) = (WebServer::start(), Received::default());
        // A page about many tables must be recorded however large it is.
        let router = Router::new().route("/", post(record)).layer(DefaultBodyLimit::disable());
        let url = server.serve(router.with_state(Arc::clone(&received)));
        Self { url, received, _server: server }
    }

    /// Every payload so far, oldest first: `status`, `groupLabels`, `alerts` and so on.
    pub fn notifications(&self) -> Vec<Value> {
        locked(&self.received).clone()
    }

    /// The payloads of this `status` (`firing` or `resolved`) that hold the alert.
    pub fn notifications_of(&self, alert: &str, status: &str) -> Vec<Value> {
        let mut notifications = self.notifications();
        notifications.retain(|notification| {
            let mut alerts = notification["alerts"].as_array().into_iter().flatten();
            notification["status"] == status && alerts.any(|sent| sent["labels"]["alertname"] == alert)
        });
        notifications
    }
}

async fn record(State(received): State<Received>, Json(notification): Json<Value>) {
    locked(&received).push(notification);
}
