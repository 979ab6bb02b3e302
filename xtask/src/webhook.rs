//! Stands where a pager would: records what Alertmanager sends.

use std::sync::{Arc, Mutex};

use serde_json::Value;
use tokio::io::AsyncWriteExt;

use crate::http::loopback_url;
use crate::ports::free_port;
use crate::runtime::locked;
use crate::wire::{Acceptor, listen, read_request, response, split_message};

pub struct Webhook {
    pub url: String,
    received: Arc<Mutex<Vec<Value>>>,
    _acceptor: Acceptor,
}

impl Webhook {
    pub fn start() -> Self {
        let port = free_port();
        let received = Arc::new(Mutex::new(Vec::new()));
        let record = Arc::clone(&received);
        let acceptor = Acceptor::start(listen(port), move |mut client| {
            let record = Arc::clone(&record);
            async move {
                let request = read_request(&mut client).await?;
                let body =
                    split_message(&request).and_then(|(_, body)| serde_json::from_slice::<Value>(body).ok());
                let status = if body.is_some() { 200 } else { 400 };
                locked(&record).extend(body);
                client.write_all(&response(status, &[], b"")).await
            }
        });
        Self { url: format!("{}/", loopback_url(false, port)), received, _acceptor: acceptor }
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
